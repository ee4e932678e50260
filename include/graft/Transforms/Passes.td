#ifndef GRAFT_TRANSFORMS_PASSES_TD
#define GRAFT_TRANSFORMS_PASSES_TD

include "graft/Transforms/PassBase.td"

def Graft_BucketBytes : Graft_Option<"bucketBytes", "bucket-bytes", "int64_t", "4194304",
    "Smaller tensors share a collective, up to about this size">;

def RaisePass : Graft_Pass<"graft-raise", before=[Differentiated]> {
  let summary = "Recognises attention, norms, rotary embeddings, activations and linears";
  let details = [{
    | primitives | become |
    |---|---|
    | `x * rsqrt(mean(x²) + c) * w`, or with a division by `sqrt` | `rms_norm` |
    | `rms_norm(x - mean(x)) * w + b`, also with the variance as `mean(x²) - mean(x)²` | `layer_norm` |
    | `exp(x - max(x)) / sum(exp(x - max(x)))` | `softmax` |
    | `scores`, then scales, a soft cap and masks, `softmax`, perhaps `dropout`, and `mix` | `attention` |
    | Pairs (a, b) of a head's features that become (a cos - b sin, b cos + a sin), however they are sliced and joined, with angles of positions times frozen frequencies or a constant's rows | `rotary_table`, `rope` |
    | `rope` of a part of `x`, joined with the rest of `x` | `rope` of `x` |
    | `attention` whose keys and values are repeated for each query head | `attention` with fewer key-value heads |
    | `1 / (1 + exp(-x))`, `x * sigmoid(x)`, `log1p(exp(x))`, and both formulas of GELU | `unary` |
    | `activation(gate) * up` | `gated` |
    | `matmul` of a module with its parameter, as in GPT-2's Conv1D | `linear` with the parameter `transposed` |
    | `matmul` with a transpose | `linear` |
    | `linear + vector` | `linear` with a bias |

    What no pattern claims is left as it is, and still runs, except for attention that is written
    out. That must be causal, may have a window and a term for each key, and counts a score of
    -10,000 or less as masked.
    The weight and bias of a `layer_norm` that the front end wrote are marked `no_decay`.
  }];
}

def ReportPrimitivesPass : Graft_Pass<"graft-report-primitives"> {
  let summary = "Remarks on the primitives that will run on plain kernels";
  let details = [{
    Gives one remark for each kind of primitive that works on tokens. It changes nothing.
  }];
}

def DrawPass : Graft_Pass<"graft-draw"> {
  let summary = "Writes a picture of the graph for Graphviz, grouped by module and coloured by stage";
  let details = [{
    Each function and each module is a box, and each pipeline stage has a colour. Dashed arrows pass
    between stages. Constants, and the values that `@forward` saves for `@backward`, are left out.
    Of tensor-parallel ranks, it shows the first. It changes nothing, and runs anywhere.

    Modules' paths come from locations, which IR keeps only if it is written as bytecode or with
    `--mlir-print-debuginfo`.
  }];
  let options = [
    Option<"output", "output", "std::string", [{"graph.dot"}], "The file, or - for standard output">,
    Option<"depth", "depth", "int64_t", "0",
           "Show each module at this depth as one node; at 0, every op is one">,
    Option<"only", "only", "std::string", "", "The path of the one module to show">,
    ListOption<"functions", "functions", "std::string",
               "The functions to show, in place of forward and backward">,
  ];
}

def ResizeVocabularyPass : Graft_Pass<"graft-resize-vocabulary", before=[Adapted]> {
  let summary = "Changes the number of tokens that the embedding and the head have";
  let details = [{
    Only types change. The parameters are marked `resized`, so the runtime drops rows as it loads
    them, or adds rows that are the mean of the others.
  }];
  let options = [
    Graft_Option<"size", "size", "int64_t", "0", "The new size of the vocabulary",
                 flag="vocabulary">,
  ];
}

def LoraPass : Graft_Pass<"graft-lora", before=[Differentiated]> {
  let summary = "Adds low-rank adapters to linears and embeddings, and freezes the model";
  let details = [{
    A target's `y = linear(x, W)` becomes `y + linear(alpha / rank * linear(dropout(x), A), B)`, and
    an embedding looks its indices up in A. Parameters have PEFT's names and initial values.

    `targets` is a comma list of names, each of which is a module's path, or follows a dot at its
    end, or is `all-linear` (every linear but the head); or an ECMAScript regex over the whole path.
    A value of only letters, digits, spaces and `_.,-` is a list. Matching nothing is an error. So
    is a head that is already fused into the loss.

    `target-parameters` is such a list of the names of weights, as PEFT's `target_parameters` is.
    That is how experts are adapted, with two factors for each. `targets` may then be empty.

    A pattern is `REGEX=VALUE` entries joined by `;`. The first regex that covers the end of a
    module's path, from a dot or the start, gives the module its value.

    In place of any regex may stand what it matches, as `+paths:LABEL|PATH|PATH`, where `%XX` is a
    byte. `graft train` passes every regex so, having matched it with Python's `re`, as PEFT does.

    DoRA multiplies the sum, before any bias, by a trained magnitude over the norms of `W + B A`.
    `@prepare` computes those once a step. What dropout leaves out takes a matmul of its own.

    The parameters of `modules-to-save`, and the chosen biases, become trainable copies that belong
    to the adapter. A tied module that is saved is no longer tied.
  }];
  let options = [
    Graft_Option<"rank", "r", "int64_t", "16", "The adapters' rank",
                 flag="lora-r", member="loraRank">,
    Graft_Option<"alpha", "alpha", "double", "32", "An adapter's output is scaled by alpha / r",
                 flag="lora-alpha">,
    Graft_Option<"dropout", "dropout", "double", "0",
                 "The probability of dropping an adapter's input", flag="lora-dropout">,
    Graft_Option<"targets", "targets", "std::string", [{"all-linear"}], "The modules to adapt",
                 flag="lora-targets">,
    Graft_Option<"targetParameters", "target-parameters", "std::string", "",
                 "The weights to adapt, such as those of experts", flag="lora-target-parameters">,
    Graft_Option<"exclude", "exclude", "std::string", "",
                 "The modules that get no adapter, even if they are targets",
                 flag="lora-exclude", member="loraExclude">,
    Graft_Option<"allowUnmatchedTargets", "allow-unmatched-targets", "bool", "false",
                 "Go on when some names in a list, or some patterns, match nothing">,
    Graft_Option<"useDora", "use-dora", "bool", "false", "Also train a magnitude for each output">,
    Graft_Option<"useRslora", "use-rslora", "bool", "false", "Scale by alpha over the root of r">,
    Graft_Option<"rankPattern", "rank-pattern", "std::string", [{""}],
                 "Other ranks for some modules">,
    Graft_Option<"alphaPattern", "alpha-pattern", "std::string", [{""}],
                 "Other alphas for some modules">,
    Graft_Option<"modulesToSave", "modules-to-save", "std::string", [{""}],
                 "A comma list of modules to train in full">,
    Graft_Option<"bias", "bias", "std::string", [{"none"}],
                 "The biases to train: none, lora_only or all">,
  ];
}

def TrainTokensPass : Graft_Pass<"graft-train-tokens", before=[LossFused]> {
  let summary = "Trains the rows of some tokens in a frozen embedding or head";
  let details = [{
    This is PEFT's `trainable_token_indices`, under its names. A trainable matrix T replaces some rows
    T₀ of a table W. With the one-hot matrix S that selects them, the table is `W + S (T - T₀)`, which
    is computed as a low-rank adapter is. So W may be quantized, and the loss still fuses.

    `tokens` is a comma list of the embedding's ids, or `MODULE=IDS` entries joined by `;`. A head
    that is tied to the embedding shares its rows, unless it is given other ids. A module cannot also
    have an adapter, or be trained in full.

    With `graft-lora`, which freezes the model, run that first.
  }];
  let options = [
    Graft_Option<"tokens", "tokens", "std::string", [{""}], "The token ids whose rows are trained",
                 flag="trainable-token-indices", member="trainableTokens">,
  ];
}

def QuantizePass : Graft_Pass<"graft-quantize", before=[Differentiated]> {
  let summary = "Stores the weights of linears in fewer bits, and freezes them";
  let details = [{
    Only types change; the runtime quantizes as it loads. As in Transformers, the head and the
    embeddings are left alone unless they are asked for. So are adapters, and weights with any other
    use than in a linear or an embedding.

    `pattern` is `REGEX=FORMAT` entries joined by `;`, where a format may be `none`. The first regex
    that covers the end of a module's path, or that of a module above it, gives its weight's format,
    even for the head or an embedding.

    `stored` has such entries for weights that files already hold quantized, with a scale for each
    tile of a matrix. They come before all other options, pass over embeddings and routers, and match
    the keys that files hold a weight under. `none` leaves a weight to the other options. Each block
    lies inside a tile, so that the runtime can keep the codes and the scales.
  }];
  let options = [
    Graft_Option<"format", "format", "std::string", [{"nf4"}],
                 "nf4, fp4, fp6, fp8, fp8_e5m2, fp12, mxfp4, or none for all that no pattern names",
                 flag="quant", initial=[{"none"}]>,
    Graft_Option<"groupSize", "group-size", "int64_t", "0",
                 "The elements that share a scale, except in mxfp4; 0 is 64 in nf4 and fp4, and otherwise 128",
                 flag="quant-group-size">,
    Graft_Option<"doubleQuant", "double-quant", "bool", "true",
                 "Store the scales of nf4 and fp4 in 8 bits">,
    Graft_Option<"pattern", "pattern", "std::string", [{""}],
                 "Other quantization formats for some modules", flag="quant-pattern">,
    Graft_Option<"allowUnmatched", "allow-unmatched", "bool", "false",
                 "Go on when some quantization patterns match nothing",
                 flag="quant-allow-unmatched">,
    Graft_Option<"embeddings", "embeddings", "bool", "false",
                 "Quantize embedding tables too, and a head that is tied to one",
                 flag="quant-embeddings">,
    Graft_Option<"head", "head", "bool", "false", "Quantize a head that has a weight of its own",
                 flag="quant-head">,
    Graft_Option<"seed", "seed", "int64_t", "-1", "Round stochastically, unless this is negative",
                 flag="quant-seed">,
    Graft_Option<"stored", "stored", "std::string", [{""}],
                 "The formats of weights that files hold quantized", flag="quant-stored">,
    Graft_Option<"tileColumns", "tile-columns", "int64_t", "0",
                 "The columns that share a scale in those; 0 is all", flag="quant-tile-columns">,
  ];
}

def SftObjectivePass : Graft_Pass<"graft-sft-objective", before=[Differentiated]> {
  let summary = "Spells out supervised fine-tuning: the sum of the tokens' losses, and the accuracy";
  let details = [{
    A front end ends `@forward` with a `cross_entropy` that gives a scalar. That becomes one that
    gives each token's loss, a `sum`, and the `metric` `mean_token_accuracy`.

    The passes that need a loss for each token do this first, so a pass for another objective only
    has to run before them.
  }];
}

def FuseLinearCrossEntropyPass : Graft_Pass<"graft-fuse-linear-cross-entropy",
    before=[Differentiated]> {
  let summary = "Joins the head and the loss, so that no tokens-by-vocabulary tensor exists";
  let details = [{
    The head's adapter, a bias, constant factors and a soft cap go into the fused op. It declines,
    with a warning, when anything else stands between the linear and the loss, or the logits have
    another use. The result is then right, but larger.
  }];
  let options = [
    Graft_Option<"chunk", "chunk", "int64_t", "256",
                 "Hold no more logits than so many tokens have", flag="loss-chunk">,
  ];
}

def RegularizeLossPass : Graft_Pass<"graft-regularize-loss", before=[Differentiated]> {
  let summary = "Adds label smoothing and a z-loss to the cross-entropy of @forward";
  let details = [{
    The loss may be fused or not. `@evaluate` is left as it is.
  }];
  let options = [
    Graft_Option<"labelSmoothing", "label-smoothing", "double", "0",
                 "The share of a label that is spread over the vocabulary">,
    Graft_Option<"zLoss", "z-loss", "double", "0", "The weight of the squared logsumexp">,
  ];
}

def BalanceExpertsPass : Graft_Pass<"graft-balance-experts", before=[Differentiated]> {
  let summary = "Adds the routers' balancing loss to that of @forward";
  let details = [{
    It is Transformers' `load_balancing_loss_func`, of one sequence at a time: the number of experts,
    times the sum over them of an expert's mean probability and the share of the tokens that chose
    it. Both are means over the sequence and over all layers, so a running sum passes from block to
    block. Each supervised token adds its sequence's loss, and the metric `aux_loss` reports it
    without the coefficient.

    Every router must choose the largest of its logits, or of their softmax. `@evaluate` is left as
    it is.
  }];
  let options = [
    Graft_Option<"routerAuxLossCoef", "router-aux-loss-coef", "double", "0",
                 "The weight of the balancing loss">,
  ];
}

def DisableDropoutPass : Graft_Pass<"graft-disable-dropout", before=[Differentiated]> {
  let summary = "Turns off all dropout, attention's included";
}

def AddEvaluatePass : Graft_Pass<"graft-add-evaluate", before=[Evaluating]> {
  let summary = "Adds @evaluate, a copy of @forward without dropout";
  let options = [
    Option<"only", "only", "bool", "false", "Remove @forward, and freeze every parameter">,
  ];
}

def PrecisionPass : Graft_Pass<"graft-precision", before=[Differentiated]> {
  let summary = "Chooses the types of activations and frozen weights";
  let details = [{
    With `bfloat16`, matmuls, attention and embeddings work in bf16, and so does what is computed
    from their results. Reductions, losses, trainable parameters, vectors, and all that follows
    from positions alone (rotary angles) stay fp32. A trainable matrix is cast for its matmul.

    Frozen matrices are held in bf16 under `bfloat16`. Under `float32` they keep `stored-dtype`,
    which loses nothing.
  }];
  let options = [
    Graft_Option<"dtype", "dtype", "std::string", [{"float32"}],
                 "The compute type: float32 or bfloat16">,
    Graft_Option<"storedDtype", "stored-dtype", "std::string", [{"float32"}],
                 "The checkpoint's type: float32, float16 or bfloat16">,
  ];
}

def RoundAttentionPass : Graft_Pass<"graft-round-attention"> {
  let summary = "Lets bf16 attention take all of its matmuls in bf16";
  let details = [{
    Sets `round_weights` on each bf16 `attention` and `attention_grad`. A CPU with bf16 instructions
    then uses them for all of attention's matmuls, which are otherwise in fp32. That moves a weighted
    sum by at most 2⁻⁸ of the sum of its terms' magnitudes.

    Run it after `graft-precision`.
  }];
}

def AutodiffPass : Graft_Pass<"graft-autodiff", before=[Differentiated]> {
  let summary = "Adds @backward, which accumulates the gradients of trainable parameters";
  let details = [{
    `@forward` must return one fp32 scalar, the loss. It now also returns the values that
    `@backward` needs, and `@backward` takes them after the loss's scale. A gradient is built only
    for a value that lies between a trainable parameter and the loss, and only what those gradients
    use is saved. What follows from parameters and constants alone is computed again instead.

    An op on that path without a derivative rule is an error.
  }];
}

def AdamWPass : Graft_Pass<"graft-adamw", needs=[Differentiated], before=[Updating, Planned]> {
  let summary = "Adds @update, which clips the gradients and takes a step of AdamW";
  let details = [{
    `@update` takes the learning rate and the step, and returns the gradient norm before clipping.
    As in Transformers' Trainer, a parameter decays unless it is marked `no_decay`, or its name has
    `bias`, `layernorm` or `rmsnorm` in it, or a part that is `norm` or ends in `_norm`.

    On a mesh it also adds `@reduce`, which sums each gradient over the ranks that have terms of it.
    The norm counts every element once, however many ranks hold it.
  }];
  let options = [
    Option<"beta1", "beta1", "double", "0.9", "The decay of the gradient's average">,
    Option<"beta2", "beta2", "double", "0.999", "The decay of its square's average">,
    Option<"epsilon", "epsilon", "double", "1e-8", "Added to the denominator">,
    Graft_Option<"weightDecay", "weight-decay", "double", "0", "Decoupled weight decay">,
    Graft_Option<"maxGradNorm", "max-grad-norm", "double", "1",
                 "The norm to clip to, or 0 for none">,
    Graft_BucketBytes,
  ];
}

def RecomputePass : Graft_Pass<"graft-recompute",
    needs=[Differentiated], before=[Staged, Localized, SequencesSplit, DataParallel, Tiled]> {
  let summary = "Saves one activation a block, and computes the rest again in @backward";
  let details = [{
    A block starts at the last point before an attention at which a single activation is live.
    Values that several blocks share, such as keys and values, do not count, and stay saved. Module
    names play no part. The last block stays saved too, since `@backward` starts with it.
  }];
  let options = [
    Graft_Option<"share", "share", "double", "1",
                 "The share of the blocks to recompute, evenly spread", flag="recompute-share">,
    Option<"lastFeedForward", "last-feed-forward", "bool", "false",
           "Also recompute what follows the last attention, so that it can be tiled">,
  ];
}

def PartitionPass : Graft_Pass<"graft-partition", before=[Partitioned]> {
  let summary = "Shards every tensor over the tensor-parallel ranks";
  let details = [{
    Shapes stay whole. Types get a `#graft.sharding`, and a `reshard` stands wherever an op needs
    another. It works from each op's sharding rule, in two steps.

    1. Splits spread through the rules in both directions: first from annotations, and then from
       attention's heads, an activation's features and the vocabulary. That splits the linears on
       either side, with their adapters and biases.
    2. Every other op works on a share of the tokens, on partial sums or on whole tensors, whichever
       needs the least communication, and then the least work.

    To annotate, give a parameter or an op (for its first result) the attribute `graft.sharding`.
  }];
  let options = [
    Graft_Option<"tp", "tp", "int64_t", "2",
                 "Tensor-parallel ranks, up to the number of query heads", initial="1">,
  ];
}

def SplitAdaptersPass : Graft_Pass<"graft-split-adapters", before=[Staged]> {
  let summary = "Runs the adapters' skinny matmuls on each rank's share of the tokens";
  let details = [{
    One matrix of an adapter is split with its layer. The other stays whole, and after
    `graft-partition` every rank multiplies all tokens by it. This moves those matmuls, their dropout
    and their weight gradients to the sequence-parallel side of the layer's collective.

    Only a tensor as wide as the adapter's rank then has to be gathered or scattered for them. Its
    `reshard` is `bucketed`, so that it travels with the layer's own. A matrix counts as skinny if one
    side is at most a quarter of the other.

    Run it after `graft-partition`, and before `graft-recompute`.
  }];
}

def PipelinePass : Graft_Pass<"graft-pipeline", before=[Staged]> {
  let summary = "Cuts the step into a module for each pipeline stage";
  let details = [{
    It can cut between blocks and before the head, and balances the FLOPs of the forward and backward
    passes together. Virtual stage `chunk * pp + stage` becomes that stage's functions with the suffix
    `.chunk`. One activation passes between virtual stages, and one gradient if an earlier virtual stage trains.
    Values that later blocks share are packed into those, as far as they are still needed.
    What follows from the inputs alone, such as rotary tables, is computed in each. A tied parameter
    is in every stage that uses it.
  }];
  let options = [
    Graft_Option<"pp", "pp", "int64_t", "2", "Pipeline stages", initial="1">,
    Graft_Option<"chunks", "chunks", "int64_t", "1",
                 "The virtual stages on each rank; several interleave", flag="pp-chunks">,
  ];
}

def LocalizePass : Graft_Pass<"graft-localize"> {
  let summary = "Makes a module for each tensor-parallel rank, with the shapes of its parts";
  let details = [{
    A `reshard` becomes slices and at most one collective, as a `start` followed by its `wait`.
    One that is `bucketed` shares the collective before or after it, where it can.
    Shardings that an op's rule does not allow are an error. The passes that work on ranks do this
    first if it has not been done.
  }];
}

def SplitSequencesPass : Graft_Pass<"graft-split-sequences",
    needs=[Differentiated], before=[SequencesSplit]> {
  let summary = "Makes a module for each context-parallel rank, which takes a part of the tokens";
  let details = [{
    The extent `tokens` then stands for the rank's consecutive part of the micro-batch, so only
    token mixers change. Each runs on the extent `context`, the whole micro-batch, and on the rank's
    part of its heads, as its sharding rule divides them. An `all_to_all` trades tokens for heads
    before it, and another trades them back. Ranks beyond a mixer's heads repeat one in vain.

    A saved value that only mixers need is saved as they take it, unless several ranks would then
    hold the same head. A result without tokens becomes a partial sum, as any sum over tokens does.
  }];
  let options = [
    Graft_Option<"cp", "cp", "int64_t", "2", "Context-parallel ranks", initial="1">,
  ];
}

def ZeroPass : Graft_Pass<"graft-zero",
    needs=[Differentiated], before=[DataParallel, Updating, Tiled]> {
  let summary = "Adds the data-parallel axis, and shards slots over it";
  let details = [{
    | level | each rank holds a share of | collectives |
    |---|---|---|
    | 0 | Nothing | `@reduce` sums gradients. |
    | 1 | Master weights and optimizer state | `@reduce` scatters gradients; `@prepare` gathers weights. |
    | 2 | Gradients too | `@backward` scatters them instead. |
    | 3 | All weights too, even frozen and quantized ones | Each block gathers its weights in one collective, packed. |

    `patterns` sets other levels, as `PATTERN=LEVEL;...`. A pattern is read as the `targets` of
    `graft-lora` are, and covers all below the modules that it matches. Later ones win. A scalar, and
    a trainable parameter whose tensor-parallel parts overlap, stay at level 0.

    With a `shard-size` below `dp`, each group of so many neighbours shares out a copy of its own,
    as in hybrid-sharded FSDP. Those collectives stay inside a group, and `@reduce` sums each shard's
    gradient over the groups. Context-parallel ranks always share out a copy too.

    With `ep`, so many neighbours share out the experts. An all-to-all
    takes each routed row to its expert's rank, and another brings the result back. ZeRO then shards
    the experts over the ranks that hold the same ones.
  }];
  let options = [
    Graft_Option<"dp", "dp", "int64_t", "2", "Data-parallel ranks", initial="1">,
    Graft_Option<"level", "level", "int64_t", "1", "The ZeRO level, from 0 to 3",
                 flag="zero", initial="0">,
    Graft_Option<"patterns", "patterns", "std::string", "", "Other ZeRO levels for some modules",
                 flag="zero-pattern">,
    Graft_Option<"shardSize", "shard-size", "int64_t", "0",
                 "The ranks that share out a copy, or 0 for all", flag="dp-shard-size">,
    Graft_Option<"ep", "ep", "int64_t", "1", "The data-parallel ranks that share out the experts">,
    Graft_BucketBytes,
  ];
}

def SchedulePass : Graft_Pass<"graft-schedule", before=[Tiled, Offloaded]> {
  let summary = "Moves starts early and waits late, so that communication runs under other work";
  let details = [{
    What a tensor-parallel collective does not need, such as the gradients of weights, is put off
    until it has started. A scatter of gradients is awaited when the next one is ready. Weights are
    gathered one block ahead.

    In a forward pass, nearly all that follows a tensor-parallel collective needs it. `dual-batch`
    marks the mesh so that the runtime fills those waits with a second micro-batch, which takes
    activations of its own.

    Run it after the other passes that use a mesh, and after the fusions.
  }];
  let options = [
    Graft_Option<"dualBatch", "dual-batch", "bool", "false",
                 "Run micro-batches in pairs, if there are tensor-parallel ranks">,
  ];
}

def HoistCastsPass : Graft_Pass<"graft-hoist-casts",
    needs=[Differentiated], before=[DataParallel, Tiled]> {
  let summary = "Casts each parameter once a step, in @prepare, instead of at each use";
  let details = [{
    The copy is a state with the role `compute_copy`.
  }];
}

def FuseAdditionsPass : Graft_Pass<"graft-fuse-additions", before=[Planned]> {
  let summary = "Folds additions into the ops that produce their operands";
  let details = [{
    `matmul + x` becomes a matmul with the addend `x`, which saves a sweep and a buffer. Adapters,
    residuals and sums of gradients all have this form. A sum of adjacent `pad`s, which is the
    gradient of a split, becomes a `concat`. Sums may be reassociated.
  }];
}

def FuseProductsPass : Graft_Pass<"graft-fuse-products", before=[Tiled, Offloaded]> {
  let summary = "Joins the matmuls that share a result or an input";
  let details = [{
    Three rewrites make a `joint_matmul`, in `@forward`, `@backward` and `@evaluate`:

    - A matmul that is only another's addend becomes a term of it. So an adapter is a few more
      steps of its layer's matmul, and the gradients of query, key and value are summed in one.
    - A constant factor of a matmul becomes its scale.
    - Matmuls of one input become one op with several results: query, key and value, gate and up,
      and their adapters' first matmuls. No collective moves for that.

    Run `graft-fuse-additions` first, which makes the addends.
  }];
}

def RebuildInputsPass : Graft_Pass<"graft-rebuild-inputs",
    needs=[Differentiated], before=[Staged]> {
  let summary = "Computes the inputs of quantized linears again in @backward";
  let details = [{
    Of a norm and the quantized linears after it, only the norm's input stays saved. Its result, and
    the gather, dropout and first adapter matmuls of that, are computed again where `@backward`
    needs them. So is a gated activation before a quantized linear, if its operands are saved.
    Of experts, the copies of the tokens that `dispatch` makes are never saved.
  }];
  let options = [
    Graft_Option<"allLinears", "all-linears", "bool", "false",
                 "Rebuild the inputs of linears that are not quantized too",
                 flag="rebuild-all-inputs">,
  ];
}

def PruneTokensPass : Graft_Pass<"graft-prune-tokens", before=[Differentiated]> {
  let summary = "Takes only the supervised tokens from the last attention to the head";
  let details = [{
    After the last op that takes `!graft.rows`, a token without a label cannot affect the loss. The
    ops from there to the head get `select_tokens` of their operands, and so the extent `selected`,
    and the head gets `spread_tokens` of their result. Autodiff then prunes their gradients too, and
    tensor-parallel ranks share out the selected tokens as they do all tokens. Nothing changes if
    there is no matmul among those ops, or if anything but a cross-entropy sees their result.
  }];
}

def TileFeedForwardPass : Graft_Pass<"graft-tile-feed-forward", before=[Tiled]> {
  let summary = "Runs feed-forward blocks on a tile of the tokens at a time";
  let details = [{
    The wide values around an activation, with the matmuls on either side and their gradients, go
    into a `for_tiles`. They then need room for one tile. A block is left alone if those values are
    saved, as they are without `graft-recompute`, or if a collective stands between its two passes.
  }];
  let options = [
    Graft_Option<"tokens", "tokens", "int64_t", "1024",
                 "The tokens that pass a feed-forward block at once",
                 flag="feed-forward-tile", initial="0">,
  ];
}

def FuseAccumulationPass : Graft_Pass<"graft-fuse-accumulation",
    needs=[Differentiated, Updating], before=[Planned]> {
  let summary = "Lets matmuls add weights' gradients straight to their states";
  let details = [{
    A `weight_grad` that is only accumulated becomes an `accumulate_weight_grad`. That saves a buffer
    of the weight's size, and the sweeps over it, in every micro-batch. Terms of one state may be
    added in another order.
  }];
}

def OffloadPass : Graft_Pass<"graft-offload", before=[Offloaded]> {
  let summary = "Keeps saved values and frozen weights off the device while they are idle";
  let details = [{
    A saved value leaves if a whole block passes before its next use, and is fetched one attention
    ahead. After `graft-recompute`, those values are the blocks' inputs. Every frozen matrix is
    fetched while the one before it is in use.
  }];
  let options = [
    Graft_Option<"activations", "activations", "bool", "true",
                 "Offload the values that @forward saves",
                 flag="offload-activations", initial="false">,
    Graft_Option<"weights", "weights", "bool", "true", "Offload frozen matrices",
                 flag="offload-weights", initial="false">,
  ];
}

def PlanMemoryPass : Graft_Pass<"graft-plan-memory"> {
  let summary = "Gives every buffer an offset";
  let details = [{
    Slots and constants get a `graft.offset` in the state arena. Results get `graft.offsets` in the
    activation arena, where buffers with disjoint lifetimes share bytes, a `reshape` is a view, and
    a result takes the place of an operand that dies at its op if the kernel allows it. `@forward`
    and `@backward` are planned as one. What is offloaded has two such arenas of its own. The module
    records the capacity and the sizes.

    On a mesh each rank has its own plan. Its capacity is that of the option over `cp`, rounded up
    to a multiple of `tp`. The pass then proves that the ranks' collectives and ports match, and
    that they cannot deadlock.

    It must be the last pass. `graft-translate` proves the plan again.
  }];
  let options = [
    Graft_Option<"tokenCapacity", "token-capacity", "int64_t", "1024",
                 "The most tokens in a micro-batch">,
  ];
}

#endif // GRAFT_TRANSFORMS_PASSES_TD
