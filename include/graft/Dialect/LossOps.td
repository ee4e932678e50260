// What objectives are built from: each token's loss, means over sequences, and metrics.
// Included by Ops.td.

defvar Graft_Regularizers = (ins OptionalAttr<Graft_ProbabilityAttr>:$label_smoothing,
  OptionalAttr<Graft_NonNegativeAttr>:$z_loss);

def Graft_CrossEntropyOp : Graft_PureOp<"cross_entropy", [Graft_Differentiable, Graft_Shardable,
    Graft_TokenLossOpInterface, Graft_FullPrecision, Graft_NoFlops]> {
  let summary = "Each token's logsumexp(logits) - logits[label]";
  let description = [{
    That is minus the label's log-probability. Labels are already shifted, and a token with a
    negative one gets 0. Each other token also gets
    `label_smoothing * (logits[label] - mean(logits))`, as in PyTorch, and
    `z_loss * logsumexp(logits)²`. `correct` is 1 where the label is the first of the largest
    logits, and otherwise 0.

    A front end asks for a scalar instead, which stands for the sum over the tokens.
    `graft-sft-objective` spells that out.

    ```mlir
    %losses, %correct = graft.cross_entropy %logits, %labels
        : (tensor<?x100xf32>, tensor<?xi32>) -> (tensor<?xf32>, tensor<?xf32>)
    ```
  }];
  let arguments = !con((ins Graft_Features:$logits, Graft_Indices:$labels), Graft_Regularizers);
  let results = (outs Graft_F32Tensor:$losses, Optional<Graft_TokenValues>:$correct);
  let assemblyFormat = Graft_Typed<"$logits `,` $labels">.format;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    bool isSummed() { return getLosses().getType().getRank() == 0; }
  }];
}

def Graft_CrossEntropyGradOp : Graft_PureOp<"cross_entropy_grad", [Graft_Shardable, Graft_NoFlops,
    Graft_Overwrites<[["logits"]]>, AllTypesMatch<["logits", "result"]>]> {
  let summary = "gradient * (softmax(logits) - onehot(label)), or zero for an ignored token";
  let description = [{
    With `label_smoothing` or `z_loss`, it has the derivatives of those terms too.

    ```mlir
    %dlogits = graft.cross_entropy_grad %dlosses, %logits, %labels
        : (tensor<?xf32>, tensor<?x100xf32>, tensor<?xi32>) -> tensor<?x100xf32>
    ```
  }];
  let arguments = !con(
    (ins Graft_TokenValues:$gradient, Graft_Features:$logits, Graft_Indices:$labels),
    Graft_Regularizers);
  let results = (outs Graft_Features:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
}

def Graft_LinearCrossEntropyOp : Graft_PureOp<"linear_cross_entropy", [
    Graft_ShardableWithOffset, Graft_ComputeTyped, Graft_FullPrecision, AttrSizedOperandSegments,
    Graft_TokenLossOpInterface, Graft_HasCost, Graft_Communicates,
    DeclareOpInterfaceMethods<Graft_DifferentiableOpInterface, ["augmentForward"]>,
    Graft_Dims<[["input", "f"], ["weight", "vf"], ["bias", "v"], ["gain", "v"], ["bypass", "f"],
                ["adapter_input", "r"], ["adapter_weight", "vr"]]>,
    Graft_Gradients<["input", "weight", "bias", "gain", "adapter_input", "adapter_weight",
                     "bypass"]>]> {
  let summary = "`cross_entropy` of a `linear`, without the logits";
  let description = [{
    With `z` as below, the logits are `scale * z`, or `softcap * tanh(scale * z / softcap)`.

    ```text
    z = gain * (input · weightᵀ + adapter_input · adapter_weightᵀ) + bypass · weightᵀ + bias
    ```

    The second matmul is the last of a low-rank adapter. `gain` is DoRA's, and `bypass` is what
    dropout keeps from DoRA. All three activations have one type.

    Ignored tokens are dropped before the matmul. No more logits exist at once than `chunk` tokens
    have, and their gradient is formed over them and multiplied out. `wrt` names the fp32 gradients
    that end the results: those of some operands, in their order. They are the gradients of the sum
    of the losses, each times its token's `weighted` value if that is given.

    Any objective may follow, and autodiff picks the cheapest way to its gradient:

    | the objective | the gradients |
    |---|---|
    | Sums the losses, with weights that are known beforehand or none | Are all formed in the forward pass. |
    | Is any other, with a frozen head | Are formed in the forward pass, and scaled for each token in the backward pass. |
    | Is any other, with a trained head | Are formed by a second op in the backward pass, which computes the logits again. |

    With `entries`, the static operands are the rows from `first_index` of a vocabulary of so many:
    vocabulary parallelism. The ranks then trade five numbers a token. Each has the whole losses,
    and a partial sum of the activations' gradients.

    ```mlir
    %losses, %correct, %dx = graft.linear_cross_entropy %x, %w, %labels {chunk = 256, wrt = ["input"]}
        : (tensor<?x8xbf16>, tensor<100x8xbf16>, tensor<?xi32>)
        -> (tensor<?xf32>, tensor<?xf32>, tensor<?x8xf32>)
    ```
  }];
  let arguments = !con((ins Graft_Features:$input, Graft_Weight:$weight, Graft_Indices:$labels,
    Optional<Graft_Vector>:$bias, Optional<Graft_Vector>:$gain,
    Optional<Graft_Features>:$adapter_input, Optional<Graft_Matrix>:$adapter_weight,
    Optional<Graft_Features>:$bypass, Optional<Graft_TokenValues>:$token_weights,
    Graft_IntAttr<1>:$chunk, DefaultValuedAttr<StrArrayAttr, "{}">:$wrt,
    OptionalAttr<StrAttr>:$module, OptionalAttr<Graft_FiniteAttr>:$scale,
    OptionalAttr<Graft_NonNegativeAttr>:$softcap), Graft_Regularizers, Graft_TablePart);
  let results = (outs Graft_TokenValues:$losses, Graft_TokenValues:$correct,
    Variadic<Graft_F32Tensor>:$gradients);
  let assemblyFormat = Graft_Typed<[{
    $input `,` $weight `,` $labels (`bias` $bias^)? (`gain` $gain^)?
    (`adapter` $adapter_input^ `,` $adapter_weight)? (`bypass` $bypass^)?
    (`weighted` $token_weights^)?
  }]>.format;
  let hasVerifier = 1;
}

// It is no block's mixer, so it lacks that interface. Its sharding rule says that it mixes tokens.
def Graft_SequenceMeanOp : Graft_PureOp<"sequence_mean", [Graft_Differentiable, Graft_Shardable,
    Graft_FullPrecision, Graft_NoFlops, AllShapesMatch<["input", "result"]>]> {
  let summary = "Gives each token the mean over its sequence";
  let description = [{
    It is its own derivative.

    ```mlir
    %y = graft.sequence_mean %x, %rows : (tensor<?x8xf32>, !graft.rows) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Features:$input, Graft_RowsType:$rows);
  let results = (outs Graft_Features:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
}

// It declares no effects, so that no pass drops or merges one.
def Graft_MetricOp : Graft_Op<"metric", [Graft_Shardable, Graft_NoFlops]> {
  let summary = "Adds to a figure that the step reports";
  let description = [{
    The runtime adds up the values of one name, over the step's micro-batches and ranks, and divides
    the sum by the step's count of `supervised_tokens`, `tokens` or `sequences`. A step has at most
    32 names. Held-out figures are reported with `eval_` before theirs.

    ```mlir
    graft.metric "mean_token_accuracy" %correct per supervised_tokens : tensor<f32>
    ```
  }];
  let arguments = (ins StrAttr:$name, Graft_Sum:$value, Graft_Normalizer:$normalizer);
  let assemblyFormat = "$name $value `per` custom<Normalizer>($normalizer) attr-dict `:` type($value)";
  let hasKernel = false;
  let hasVerifier = 1;
}
