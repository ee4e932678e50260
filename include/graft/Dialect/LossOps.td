// Losses. Included by Ops.td.

defvar Graft_Regularizers = (ins OptionalAttr<Graft_ProbabilityAttr>:$label_smoothing,
  OptionalAttr<Graft_NonNegativeAttr>:$z_loss);

def Graft_CrossEntropyOp : Graft_PureOp<"cross_entropy",
    [Graft_Differentiable, Graft_Shardable, Graft_FullPrecision]> {
  let summary = "The sum over tokens of logsumexp(logits) - logits[label]";
  let description = [{
    Labels are already shifted. A token with a negative label is ignored. Each other token also adds
    `label_smoothing * (logits[label] - mean(logits))`, as in PyTorch, and
    `z_loss * logsumexp(logits)²`.

    ```mlir
    %loss = graft.cross_entropy %logits, %labels : (tensor<?x100xf32>, tensor<?xi32>) -> tensor<f32>
    ```
  }];
  let arguments = !con((ins Graft_Features:$logits, Graft_Indices:$labels), Graft_Regularizers);
  let results = (outs Graft_Loss:$loss);
  let assemblyFormat = Graft_Typed<"$logits `,` $labels">.format;
}

def Graft_CrossEntropyGradOp : Graft_PureOp<"cross_entropy_grad",
    [Graft_Shardable, Graft_OverwritesAny, AllTypesMatch<["logits", "result"]>]> {
  let summary = "gradient * (softmax(logits) - onehot(label)), or zero for an ignored token";
  let description = [{
    With `label_smoothing` or `z_loss`, it has the derivatives of those terms too.

    ```mlir
    %dlogits = graft.cross_entropy_grad %dloss, %logits, %labels
        : (tensor<f32>, tensor<?x100xf32>, tensor<?xi32>) -> tensor<?x100xf32>
    ```
  }];
  let arguments = !con((ins Graft_Scalar:$gradient, Graft_Features:$logits, Graft_Indices:$labels),
    Graft_Regularizers);
  let results = (outs Graft_Features:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
}

def Graft_LinearCrossEntropyOp : Graft_PureOp<"linear_cross_entropy", [
    Graft_ShardableWithOffset, Graft_ComputeTyped, Graft_FullPrecision, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<Graft_DifferentiableOpInterface, ["augmentForward"]>]> {
  let summary = "`cross_entropy` of a `linear`, without the logits";
  let description = [{
    With `z` as below, the logits are `scale * z`, or `softcap * tanh(scale * z / softcap)`.

    ```text
    z = gain * (input · weightᵀ + adapter_input · adapter_weightᵀ) + bypass · weightᵀ + bias
    ```

    The second product is the last of a low-rank adapter. `gain` is DoRA's, and `bypass` is what
    dropout keeps from DoRA. All three activations have one type.

    Ignored tokens are dropped before the product. No more logits exist at once than `chunk` tokens
    have, and their gradient is formed over them and multiplied out. `wrt` names the fp32 gradients
    of the loss that follow it in the results: those of some operands, in their order.

    With `entries`, the static operands are the rows from `first_index` of a vocabulary of so many.
    The tensor-parallel ranks then trade five numbers a token. Each has the whole loss, and a term
    of the activations' gradients.

    ```mlir
    %loss, %dx = graft.linear_cross_entropy %x, %w, %labels {chunk = 256, wrt = ["input"]}
        : (tensor<?x8xbf16>, tensor<100x8xbf16>, tensor<?xi32>) -> (tensor<f32>, tensor<?x8xf32>)
    ```
  }];
  let arguments = !con((ins Graft_Features:$input, Graft_Weight:$weight, Graft_Indices:$labels,
    Optional<Graft_Vector>:$bias, Optional<Graft_Vector>:$gain,
    Optional<Graft_Features>:$adapter_input, Optional<Graft_Matrix>:$adapter_weight,
    Optional<Graft_Features>:$bypass, Graft_IntAttr<1>:$chunk,
    DefaultValuedAttr<StrArrayAttr, "{}">:$wrt, OptionalAttr<StrAttr>:$module,
    OptionalAttr<Graft_FiniteAttr>:$scale, OptionalAttr<Graft_NonNegativeAttr>:$softcap),
    Graft_Regularizers, Graft_TablePart);
  let results = (outs Graft_Loss:$loss, Variadic<Graft_FloatTensor>:$gradients);
  let assemblyFormat = Graft_Typed<[{
    $input `,` $weight `,` $labels (`bias` $bias^)? (`gain` $gain^)?
    (`adapter` $adapter_input^ `,` $adapter_weight)? (`bypass` $bypass^)?
  }]>.format;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Those that are present, under the names that `wrt` uses.
    ::llvm::SmallVector<std::pair<::llvm::StringRef, ::mlir::Value>> getFloatOperands();
  }];
}
