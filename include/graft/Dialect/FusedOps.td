// Ops that only the passes for speed make. Included by Ops.td.

def Graft_JointMatmulOp : Graft_PureOp<"joint_matmul", [AttrSizedOperandSegments, Graft_HasCost,
    Graft_WeightMatmul, Graft_Tokenwise, DeclareOpInterfaceMethods<Graft_InPlaceOpInterface>]> {
  let summary = "Several sums of matmuls, computed as one";
  let description = [{
    Term i is `inputs[i] · weights[i]`, as in `matmul`, or with `transposed` as in `linear`. Result
    j is `scales[j] * (its terms + its bias + its addend)`, and takes the next `terms[j]` terms.
    `biased` and `added` list the results that have a bias and an addend, in order. All inputs,
    addends and results have one element type, to which a back end may round a partial sum.

    `modules` are the paths of the linears that it stands for. It has no derivative or sharding
    rule, since `graft-fuse-products` makes it last, on each rank's part.

    ```mlir
    %q, %k = graft.joint_matmul(%x, %a, %x) by(%wq, %b, %wk) bias(%bk)
        {transposed, terms = array<i64: 2, 1>, scales = [1.0, 1.0], biased = array<i64: 1>}
        : (tensor<?x8xf32>, tensor<?x2xf32>, tensor<?x8xf32>, tensor<8x8xf32>, tensor<8x2xf32>,
           tensor<4x8xf32>, tensor<4xf32>) -> (tensor<?x8xf32>, tensor<?x4xf32>)
    ```
  }];
  let arguments = (ins Variadic<Graft_Features>:$inputs, Variadic<Graft_Weight>:$weights,
    Variadic<Graft_Vector>:$biases, Variadic<Graft_Features>:$addends, UnitAttr:$transposed,
    DenseI64ArrayAttr:$terms, F64ArrayAttr:$scales,
    DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$biased,
    DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$added,
    DefaultValuedAttr<StrArrayAttr, "{}">:$modules);
  let results = (outs Variadic<Graft_Features>:$sums);
  let assemblyFormat = Graft_Typed<[{
    `(` $inputs `)` `by` `(` $weights `)` (`bias` `(` $biases^ `)`)? (`plus` `(` $addends^ `)`)?
  }]>.format;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// These are null for a result that has none.
    ::mlir::Value getBiasOf(int64_t result);
    ::mlir::Value getAddendOf(int64_t result);
  }];
}
