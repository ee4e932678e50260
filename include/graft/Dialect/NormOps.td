// Norms over the last dim. Included by Ops.td.

class Graft_NormOp<string mnemonic, list<Trait> traits, list<list<string>> vectors = []>
    : Graft_PureOp<mnemonic, [Graft_Shardable, Graft_NoFlops, Graft_Tokenwise,
                              AllShapesMatch<["input", "result"]>,
                              Graft_Dims<[["input", "f"], ["weight", "f"]] # vectors>] # traits> {
  let results = (outs Graft_Activation:$result);
  let hasVerifier = 1;
}

def Graft_RmsNormOp : Graft_NormOp<"rms_norm",
    [Graft_Differentiable, Graft_Overwrites<[["input"]]>]> {
  let summary = "input / sqrt(mean(input²) + epsilon) * weight, over the last dim";
  let description = [{
    ```mlir
    %y = graft.rms_norm %x weight %w {epsilon = 1.0e-5}
        : (tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Activation:$input, Optional<Graft_Vector>:$weight,
    Graft_NonNegativeAttr:$epsilon);
  let assemblyFormat = Graft_Typed<"$input (`weight` $weight^)?">.format;
}

def Graft_LayerNormOp : Graft_NormOp<"layer_norm",
    [Graft_Differentiable, Graft_Overwrites<[["input"]]>, AttrSizedOperandSegments], [["bias", "f"]]> {
  let summary = "(input - mean) / sqrt(variance + epsilon) * weight + bias, over the last dim";
  let description = [{
    ```mlir
    %y = graft.layer_norm %x weight %w bias %b {epsilon = 1.0e-5}
        : (tensor<?x8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Activation:$input, Optional<Graft_Vector>:$weight,
    Optional<Graft_Vector>:$bias, Graft_NonNegativeAttr:$epsilon);
  let assemblyFormat = Graft_Typed<"$input (`weight` $weight^)? (`bias` $bias^)?">.format;
}

class Graft_NormGradOp<string norm> : Graft_NormOp<norm # "_grad",
    [AttrSizedOperandSegments, Graft_AccumulatingOpInterface, Graft_AddendIsLikeResult,
     Graft_Overwrites<[["addend", "gradient"]]>, AllShapesMatch<["input", "gradient"]>]> {
  let summary = "The gradient of the input of `" # norm # "`, plus an addend";
  let description = [{
    The statistics are computed again from the input, so the forward pass saves nothing else.

    ```mlir
    %dx = graft.}] # norm # [{_grad %dy, %x weight %w {epsilon = 1.0e-5}
        : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Activation:$gradient, Graft_Activation:$input,
    Optional<Graft_Vector>:$weight, Optional<Graft_Activation>:$addend,
    Graft_NonNegativeAttr:$epsilon);
  let assemblyFormat =
      Graft_Typed<"$gradient `,` $input (`weight` $weight^)? (`plus` $addend^)?">.format;
}

def Graft_RmsNormGradOp : Graft_NormGradOp<"rms_norm">;
def Graft_LayerNormGradOp : Graft_NormGradOp<"layer_norm">;

def Graft_SoftmaxOp : Graft_PureOp<"softmax", [Graft_Differentiable, Graft_Shardable, Graft_NoFlops,
    Graft_Tokenwise, Graft_SameShapes, Graft_FullPrecision, Graft_Overwrites<[["input"]]>]> {
  let summary = "exp(input) / sum(exp(input)), over the last dim";
  let description = [{
    The largest element is subtracted first, so nothing overflows. An element of -inf gives 0,
    unless all are -inf, which gives NaN as in PyTorch. The last dim cannot be the token dim.

    ```mlir
    %y = graft.softmax %x : (tensor<?x8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input);
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"$input">.format;
  let hasVerifier = 1;
}
