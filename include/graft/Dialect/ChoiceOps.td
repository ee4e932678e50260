// Choosing among a token's elements, along the last dim. Routers are made of these and plain ops.
// Included by Ops.td.

class Graft_ChoiceOp<string mnemonic, list<Trait> traits = []>
    : Graft_PureOp<mnemonic, [Graft_Shardable, Graft_NoFlops, Graft_Tokenwise] # traits> {
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasVerifier = 1;
}

def Graft_TopKOp : Graft_ChoiceOp<"top_k"> {
  let summary = "The indices of the largest elements, from the largest down";
  let description = [{
    Of equal elements the first comes first. NaN counts as larger than any number.

    ```mlir
    %ids = graft.top_k %scores : (tensor<?x64xf32>) -> tensor<?x8xi32>
    ```
  }];
  let arguments = (ins Graft_Activation:$input);
  let results = (outs Graft_IndexTensor:$indices);
}

def Graft_GatherOp : Graft_ChoiceOp<"gather",
    [Graft_Differentiable, AllShapesMatch<["indices", "result"]>]> {
  let summary = "The element at each index";
  let description = [{
    The input may also be one vector for all tokens. An index outside it is an error at run time.

    ```mlir
    %y = graft.gather %scores, %ids : (tensor<?x64xf32>, tensor<?x8xi32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input, Graft_IndexTensor:$indices);
  let results = (outs Graft_Activation:$result);
}

def Graft_ScatterOp : Graft_ChoiceOp<"scatter",
    [Graft_Differentiable, AllShapesMatch<["input", "indices"]>]> {
  let summary = "Adds each element to zeros, at its index";
  let description = [{
    It and `gather` are each other's derivative.

    ```mlir
    %x = graft.scatter %y, %ids : (tensor<?x8xf32>, tensor<?x8xi32>) -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Graft_Activation:$input, Graft_IndexTensor:$indices);
  let results = (outs Graft_Activation:$result);
}
