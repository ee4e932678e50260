// Matmuls by a weight, and their gradients. Included by Ops.td.

class Graft_WeightMatmulOp<string mnemonic, list<Trait> traits = []>
    : Graft_PureOp<mnemonic, [Graft_Differentiable, Graft_Shardable, Graft_HasCost,
                              Graft_WeightMatmul, Graft_Overwrites<[["addend"]]>,
                              Graft_AccumulatingOpInterface, Graft_ComputeTyped, Graft_Tokenwise,
                              AllElementTypesMatch<["input", "result"]>,
                              Graft_AddendIsLikeResult] # traits> {
  let results = (outs Graft_Features:$result);
}

def Graft_LinearOp : Graft_WeightMatmulOp<"linear", [AttrSizedOperandSegments,
    Graft_Dims<[["input", "k"], ["result", "n"], ["weight", "nk"], ["bias", "n"]]>]> {
  let summary = "input · weightᵀ + bias + addend";
  let description = [{
    The weight is `[out, in]`. It is dequantized or rounded to the input's type, and sums
    accumulate in fp32. `module` is the path that adapters' targets are matched against.

    ```mlir
    %y = graft.linear %x, %w bias %b {module = "h.0.mlp.c_fc"}
        : (tensor<?x8xf32>, tensor<32x8xf32>, tensor<32xf32>) -> tensor<?x32xf32>
    ```
  }];
  let arguments = (ins Graft_Features:$input, Graft_Weight:$weight, Optional<Graft_Vector>:$bias,
    Optional<Graft_Features>:$addend, OptionalAttr<StrAttr>:$module);
  let assemblyFormat = Graft_Typed<"$input `,` $weight (`bias` $bias^)? (`plus` $addend^)?">.format;
}

def Graft_MatmulOp : Graft_WeightMatmulOp<"matmul",
    [Graft_Dims<[["input", "k"], ["result", "n"], ["weight", "kn"]]>]> {
  let summary = "input · weight + addend";
  let description = [{
    As `linear`, with a weight of `[in, out]`. It is the gradient of a linear's input.

    ```mlir
    %dx = graft.matmul %dy, %w : (tensor<?x32xf32>, tensor<32x8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Features:$input, Graft_Weight:$weight,
    Optional<Graft_Features>:$addend, OptionalAttr<StrAttr>:$module);
  let assemblyFormat = Graft_Typed<"$input `,` $weight (`plus` $addend^)?">.format;
}

def Graft_WeightGradOp : Graft_PureOp<"weight_grad",
    [Graft_Shardable, Graft_HasCost, Graft_Tokenwise, AllElementTypesMatch<["lhs", "rhs"]>,
     Graft_Dims<[["lhs", "m"], ["rhs", "n"], ["result", "mn"]]>]> {
  let summary = "lhsᵀ · rhs, summed over tokens";
  let description = [{
    ```mlir
    %dw = graft.weight_grad %dy, %x : (tensor<?x32xbf16>, tensor<?x8xbf16>) -> tensor<32x8xf32>
    ```
  }];
  let arguments = (ins Graft_Features:$lhs, Graft_Features:$rhs);
  let results = (outs Graft_F32Matrix:$result);
  let assemblyFormat = Graft_Typed<"$lhs `,` $rhs">.format;
}

def Graft_SquaredNormsOp : Graft_PureOp<"squared_norms", [Graft_Shardable, Graft_NoFlops,
    Graft_Dims<[["weight", "mn"], ["left", "mr"], ["right", "rn"]]>]> {
  let summary = "The sums along `dim` of the squares of weight + scale * left · right";
  let description = [{
    DoRA's norms, without the merged matrix. It has no derivative, since DoRA holds them constant.

    ```mlir
    %n = graft.squared_norms %w, %b, %a {dim = 1, scale = 2.0}
        : (tensor<32x8xbf16>, tensor<32x4xf32>, tensor<4x8xf32>) -> tensor<32xf32>
    ```
  }];
  let arguments = (ins Graft_Weight:$weight, Graft_Matrix:$left, Graft_Matrix:$right,
    Graft_IntAttr<0>:$dim, Graft_FiniteAttr:$scale);
  let results = (outs Graft_Vector:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasVerifier = 1;
}
