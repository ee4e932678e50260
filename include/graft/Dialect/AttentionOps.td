// Attention. Included by Ops.td.

defvar Graft_AttentionTraits = [Graft_MixesTokens, Graft_HasCost, Graft_ShardableWithOffset,
  AllElementTypesMatch<["query", "key", "value"]>];
defvar Graft_AttentionDims = [["query", "hd"], ["key", "gd"], ["value", "ge"], ["logsumexp", "h"],
  ["bias", "h"]];

defvar Graft_AttentionSettings = (ins Graft_FiniteAttr:$scale,
  DefaultValuedAttr<Graft_IntAttr<0>, "0">:$window,
  DefaultValuedAttr<Graft_ProbabilityAttr, "0.0">:$probability,
  DefaultValuedAttr<Graft_IntAttr<0>, "0">:$site,
  OptionalAttr<Graft_IntAttr<0>>:$first_head, OptionalAttr<Graft_IntAttr<1>>:$group,
  OptionalAttr<Graft_NonNegativeAttr>:$softcap, UnitAttr:$round_weights,
  OptionalAttr<Graft_IntAttr<1>>:$chunk);

def Graft_AttentionOp : Graft_PureOp<"attention", [Graft_Differentiable, Graft_RandomOpInterface,
    Graft_ComputeTyped, AttrSizedOperandSegments, AllElementTypesMatch<["query", "result"]>,
    Graft_Dims<Graft_AttentionDims # [["result", "he"], ["sinks", "h"]]>] # Graft_AttentionTraits> {
  let summary = "Causal, grouped-query attention within each sequence";
  let description = [{
    softmax(scale * query · keyᵀ) · value. Token i sees the tokens j ≤ i of its sequence, and with a
    `window` only those with i - j < window. With a `chunk`, each sequence is cut after every so many
    tokens, and a token sees only its own piece. Consecutive query heads share a key-value head.
    Values may have another size than queries and keys.

    A `softcap` other than 0 turns each scaled score into softcap * tanh(score / softcap). Without
    one, `bias[j, h]` may be added to head h's scaled scores of key j, as in ALiBi. It gets no
    gradient. `sinks[h]` is one more score in each softmax of head h, for a value of zeros.

    `probability` is that of dropout on the softmax. `logsumexp` is that of each query's scores and
    sink, in natural units; with it the backward pass needs no tokens-by-tokens matrix.

    `round_weights` lets a bf16 kernel round the probabilities, and the scores' gradient, to bf16
    before it multiplies by them. A GPU's tensor cores do so in any case.

    On a rank's part, the query heads are those from `first_head` of a whole in which `group` of
    them share a key-value head, and the key-value heads are the ones that they need.

    ```mlir
    %y, %lse = graft.attention %q, %k, %v, %rows {scale = 0.125}
        : (tensor<?x9x64xf32>, tensor<?x3x64xf32>, tensor<?x3x64xf32>, !graft.rows)
        -> (tensor<?x9x64xf32>, tensor<?x9xf32>)
    ```
  }];
  let arguments = !con(
    (ins Graft_Heads:$query, Graft_Heads:$key, Graft_Heads:$value, Graft_RowsType:$rows,
         Optional<Graft_F32Features>:$bias, Optional<Graft_Vector>:$sinks),
    Graft_AttentionSettings);
  let results = (outs Graft_Heads:$result, Graft_F32Features:$logsumexp);
  let assemblyFormat = Graft_Typed<
      "$query `,` $key `,` $value `,` $rows (`bias` $bias^)? (`sinks` $sinks^)?">.format;
  let hasVerifier = 1;
}

def Graft_AttentionGradOp : Graft_PureOp<"attention_grad",
    [AllTypesMatch<["gradient", "output"]>, AllElementTypesMatch<["query", "output"]>,
     Graft_Dims<Graft_AttentionDims # [["output", "he"]]>,
     Graft_Gradients<["query", "key", "value"]>] # Graft_AttentionTraits> {
  let summary = "The gradients of `attention`";
  let description = [{
    `wrt` names the results: some of `query`, `key` and `value`, in that order. Sinks have left
    all that matters here in `output` and `logsumexp`, and their own gradient is made of plain ops.

    ```mlir
    %dv = graft.attention_grad %dy, %q, %k, %v, %y, %lse, %rows wrt ["value"] {scale = 0.125}
        : (tensor<?x9x64xf32>, tensor<?x9x64xf32>, tensor<?x3x64xf32>, tensor<?x3x64xf32>,
           tensor<?x9x64xf32>, tensor<?x9xf32>, !graft.rows) -> tensor<?x3x64xf32>
    ```
  }];
  let arguments = !con(
    (ins Graft_Heads:$gradient, Graft_Heads:$query, Graft_Heads:$key, Graft_Heads:$value,
         Graft_Heads:$output, Graft_F32Features:$logsumexp, Graft_RowsType:$rows,
         Optional<Graft_F32Features>:$bias, StrArrayAttr:$wrt),
    Graft_AttentionSettings);
  let results = (outs Variadic<Graft_Heads>:$gradients);
  let assemblyFormat = Graft_Typed<"$gradient `,` $query `,` $key `,` $value `,` $output `,` " #
      "$logsumexp `,` $rows (`bias` $bias^)? `wrt` $wrt">.format;
  let hasVerifier = 1;
}

// Attention as a model writes it out. These ops have no kernel and no rule but a verifier.
class Graft_WrittenOutOp<string mnemonic, list<Trait> traits = []>
    : Graft_PureOp<mnemonic, traits> {
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasKernel = false;
  let hasVerifier = 1;
}

def Graft_ScoresOp : Graft_WrittenOutOp<"scores",
    [Graft_Dims<[["query", "hd"], ["key", "d"], ["result", "hl"]]>]> {
  let summary = "Each query's dot product with every key of its sequence";
  let description = [{
    A front end translates attention that is written out to `scores`, `by_distance`, `by_key`, `mix`
    and plain ops. `--graft-raise` turns them into an `attention`, or refuses them. No other pass
    takes them.

    The result's last dim stands for the keys of the query's sequence, so that plain ops such as
    `softmax` apply to it. Its size is nominal: it must be at least 2, and limits no sequence.
    Consecutive query heads share a key head.

    ```mlir
    %s = graft.scores %q, %k, %rows
        : (tensor<?x9x64xf32>, tensor<?x3x64xf32>, !graft.rows) -> tensor<?x9x1024xf32>
    ```
  }];
  let arguments = (ins Graft_Heads:$query, Graft_Heads:$key, Graft_RowsType:$rows);
  let results = (outs Graft_Heads:$result);
}

def Graft_ByDistanceOp : Graft_WrittenOutOp<"by_distance"> {
  let summary = "A mask for `scores`: a step function of query position - key position";
  let description = [{
    `starts` ascend strictly, and `values` has one entry more. `values[0]` holds at distances below
    `starts[0]`, and `values[i]` from `starts[i - 1]` on. Values may be infinite, but not NaN. The
    last dim stands for the keys, as in `scores`. This is 1 in a causal window of 256 tokens:

    ```mlir
    %keep = graft.by_distance %rows {starts = array<i64: 0, 256>, values = array<f32: 0.0, 1.0, 0.0>}
        : (!graft.rows) -> tensor<?x1024xf32>
    ```
  }];
  let arguments = (ins Graft_RowsType:$rows, DenseI64ArrayAttr:$starts, DenseF32ArrayAttr:$values);
  let results = (outs Graft_Features:$result);
}

def Graft_ByKeyOp : Graft_WrittenOutOp<"by_key", [Graft_Dims<[["input", "h"], ["result", "hl"]]>]> {
  let summary = "A term for `scores` that depends on the key and the head, and not on the query";
  let description = [{
    Every query of a sequence gets the `input` of all its tokens along the last dim, which stands
    for the keys as in `scores`.

    ```mlir
    %term = graft.by_key %alibi, %rows : (tensor<?x9xf32>, !graft.rows) -> tensor<?x9x1024xf32>
    ```
  }];
  let arguments = (ins Graft_F32Features:$input, Graft_RowsType:$rows);
  let results = (outs Graft_Heads:$result);
}

def Graft_MixOp : Graft_WrittenOutOp<"mix",
    [Graft_Dims<[["weights", "hl"], ["value", "d"], ["result", "hd"]]>]> {
  let summary = "For each query, the weighted sum of the values of its sequence";
  let description = [{
    The last dim of `weights` stands for the keys, as in `scores`. Consecutive heads share a value
    head.

    ```mlir
    %y = graft.mix %p, %v, %rows
        : (tensor<?x9x1024xf32>, tensor<?x3x64xf32>, !graft.rows) -> tensor<?x9x64xf32>
    ```
  }];
  let arguments = (ins Graft_Heads:$weights, Graft_Heads:$value, Graft_RowsType:$rows);
  let results = (outs Graft_Heads:$result);
}
