// Mixtures of experts: to the extent `routed` and back, and matmuls on it. Included by Ops.td.
//
// `offsets` has the row at which each expert's group starts, and then the number of rows.

def Graft_SortChoicesOp : Graft_PureOp<"sort_choices",
    [Graft_Shardable, Graft_NoFlops, AllShapesMatch<["choices", "places"]>]> {
  let summary = "Gives each token's choices their rows in the extent `routed`";
  let description = [{
    Rows are sorted by expert, then by token, and then by the order of a token's choices. None is
    dropped. A choice of an expert that `offsets` has no room for is an error at run time.

    ```mlir
    %places, %offsets = graft.sort_choices %ids
        : (tensor<?x8xi32>) -> (tensor<?x8xi32>, tensor<65xi32>)
    ```
  }];
  let arguments = (ins Graft_Choices:$choices);
  let results = (outs Graft_Choices:$places, Graft_Offsets:$offsets);
  let assemblyFormat = Graft_Typed<"$choices">.format;
  let hasVerifier = 1;
}

class Graft_RoutingOp<string mnemonic, list<Trait> traits = []> : Graft_PureOp<mnemonic,
    [Graft_Differentiable, Graft_Shardable, Graft_NoFlops, AllShapesMatch<["input", "result"]>,
     Graft_Dims<[["places", "k"], ["weights", "k"]]>] # traits, /*changesExtent=*/true> {
  let arguments = (ins Graft_Features:$input, Graft_Choices:$places,
    Optional<Graft_Features>:$weights);
  let results = (outs Graft_Features:$result);
  let assemblyFormat = Graft_Typed<"$input `,` $places (`times` $weights^)?">.format;
  let hasVerifier = 1;
}

def Graft_DispatchOp : Graft_RoutingOp<"dispatch", [Graft_ComputeTyped]> {
  let summary = "Copies each token to its rows, times any weights";
  let description = [{
    ```mlir
    %r = graft.dispatch %x, %places
        : (tensor<?x16xf32>, tensor<?x8xi32>) -> tensor<?x16xf32, #graft.extent<routed x 8>>
    ```
  }];
}

def Graft_CombineOp : Graft_RoutingOp<"combine"> {
  let summary = "Sums each token's rows, times any weights, in the order of its choices";
  let description = [{
    It and `dispatch` are each other's derivative.

    ```mlir
    %y = graft.combine %r, %places times %w
        : (tensor<?x16xf32, #graft.extent<routed x 8>>, tensor<?x8xi32>, tensor<?x8xf32>)
        -> tensor<?x16xf32>
    ```
  }];
}

def Graft_CombineWeightsGradOp : Graft_PureOp<"combine_weights_grad",
    [Graft_Shardable, Graft_NoFlops, AllShapesMatch<["routed", "tokens"]>,
     AllShapesMatch<["places", "result"]>], /*changesExtent=*/true> {
  let summary = "The dot product of each token with each of its rows";
  let description = [{
    It is the gradient of the weights of both `combine` and `dispatch`.

    ```mlir
    %dw = graft.combine_weights_grad %r, %dy, %places
        : (tensor<?x16xf32, #graft.extent<routed x 8>>, tensor<?x16xf32>, tensor<?x8xi32>)
        -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Features:$routed, Graft_Features:$tokens, Graft_Choices:$places);
  let results = (outs Graft_Features:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasVerifier = 1;
}

def Graft_GroupedMatmulOp : Graft_PureOp<"grouped_matmul",
    [AttrSizedOperandSegments, Graft_Differentiable, Graft_Shardable, Graft_HasCost,
     Graft_WeightMatmul, Graft_Overwrites<[["addend"]]>, Graft_AccumulatingOpInterface,
     Graft_ComputeTyped, AllElementTypesMatch<["input", "result"]>, Graft_AddendIsLikeResult]> {
  let summary = "Each group of rows · its expert's weight + its bias + addend";
  let description = [{
    The weight is `[experts, in, out]`, or with `transposed` `[experts, out, in]`, as a `linear`
    has it. `parameter` is the name that adapters' target parameters are matched against.

    ```mlir
    %y = graft.grouped_matmul %r, %w, %offsets {transposed, parameter = "mlp.experts.up_proj"}
        : (tensor<?x16xf32, #graft.extent<routed x 8>>, tensor<64x32x16xf32>, tensor<65xi32>)
        -> tensor<?x32xf32, #graft.extent<routed x 8>>
    ```
  }];
  let arguments = (ins Graft_Features:$input, Graft_Experts:$weight, Graft_Offsets:$offsets,
    Optional<Graft_Matrix>:$bias, Optional<Graft_Features>:$addend, UnitAttr:$transposed,
    OptionalAttr<StrAttr>:$parameter);
  let results = (outs Graft_Features:$result);
  let assemblyFormat = Graft_Typed<
      "$input `,` $weight `,` $offsets (`bias` $bias^)? (`plus` $addend^)?">.format;
  let hasVerifier = 1;
}

def Graft_GroupedWeightGradOp : Graft_PureOp<"grouped_weight_grad",
    [Graft_Shardable, Graft_HasCost, AllElementTypesMatch<["lhs", "rhs"]>,
     Graft_Dims<[["lhs", "m"], ["rhs", "n"], ["result", "mn"]]>]> {
  let summary = "lhsᵀ · rhs, summed over each group of rows";
  let description = [{
    An expert without rows gets zeros.

    ```mlir
    %dw = graft.grouped_weight_grad %dy, %r, %offsets
        : (tensor<?x32xf32, #graft.extent<routed x 8>>, tensor<?x16xf32, #graft.extent<routed x 8>>,
           tensor<65xi32>) -> tensor<64x32x16xf32>
    ```
  }];
  let arguments = (ins Graft_Features:$lhs, Graft_Features:$rhs, Graft_Offsets:$offsets);
  let results = (outs Graft_F32Experts:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasVerifier = 1;
}

def Graft_AccumulateGroupedWeightGradOp : Graft_Op<"accumulate_grouped_weight_grad",
    [MemoryEffects<[MemRead, MemWrite]>, DeclareOpInterfaceMethods<SymbolUserOpInterface>,
     Graft_HasCost, Graft_ChangesSlots<["slot"], Graft_F32Experts>,
     AllElementTypesMatch<["lhs", "rhs"]>]> {
  let summary = "A `grouped_weight_grad` and its `accumulate`, with no buffer between them";
  let description = [{
    ```mlir
    graft.accumulate_grouped_weight_grad %dy, %r, %offsets into @w.gradient
        : tensor<?x32xf32, #graft.extent<routed x 8>>, tensor<?x16xf32, #graft.extent<routed x 8>>,
          tensor<65xi32>
    ```
  }];
  let arguments = (ins Graft_Features:$lhs, Graft_Features:$rhs, Graft_Offsets:$offsets,
    FlatSymbolRefAttr:$slot);
  let assemblyFormat = "operands `into` $slot attr-dict `:` type(operands)";
}

def Graft_GroupedSumOp : Graft_PureOp<"grouped_sum",
    [Graft_Shardable, Graft_NoFlops, Graft_Dims<[["input", "n"], ["result", "n"]]>]> {
  let summary = "The sum of each group of rows, which is the gradient of the experts' biases";
  let description = [{
    ```mlir
    %db = graft.grouped_sum %dy, %offsets
        : (tensor<?x32xf32, #graft.extent<routed x 8>>, tensor<65xi32>) -> tensor<64x32xf32>
    ```
  }];
  let arguments = (ins Graft_Features:$input, Graft_Offsets:$offsets);
  let results = (outs Graft_F32Matrix:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasVerifier = 1;
}

// It declares no effects, so that no pass drops or merges it.
def Graft_CountReceivedOp : Graft_Op<"count_received", [Graft_NoFlops]> {
  let summary = "The offsets of this rank's experts, from those of all ranks along `ep`";
  let description = [{
    The input is the ranks' `offsets`, end to end. This also tells the host how long the extent
    `received` of that `site` is, and what each of its all-to-alls moves, until the micro-batch's
    backward pass ends. So the host waits for the device here, once for each routing.

    ```mlir
    %own = graft.count_received %all {site = 3} : (tensor<130xi32>) -> tensor<33xi32>
    ```
  }];
  let arguments = (ins Graft_Offsets:$input, Graft_IntAttr<0>:$site);
  let results = (outs Graft_Offsets:$offsets);
  let assemblyFormat = Graft_Typed<"$input">.format;
  let hasKernel = false;
  let hasVerifier = 1;
}
