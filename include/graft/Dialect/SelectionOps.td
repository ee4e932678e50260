// Between the extents `tokens` and `selected`. Included by Ops.td.

class Graft_TokenSelectionOp<string mnemonic> : Graft_PureOp<mnemonic,
    [Graft_Differentiable, Graft_Shardable, Graft_NoFlops, AllShapesMatch<["input", "result"]>,
     AllElementTypesMatch<["input", "result"]>], /*changesExtent=*/true> {
  let arguments = (ins Graft_Activation:$input, Graft_Indices:$labels);
  let results = (outs Graft_Activation:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasVerifier = 1;
}

def Graft_SelectTokensOp : Graft_TokenSelectionOp<"select_tokens"> {
  let summary = "The tokens that have a label, one after another";
  let description = [{
    `labels` must be those of the micro-batch, since the runtime counts the extent `selected` from
    them.

    ```mlir
    %y = graft.select_tokens %x, %labels
        : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<?x8xf32, #graft.extent<selected>>
    ```
  }];
}

def Graft_SpreadTokensOp : Graft_TokenSelectionOp<"spread_tokens"> {
  let summary = "Puts selected tokens back in their places, among zeros";
  let description = [{
    It and `select_tokens` are each other's derivative.

    ```mlir
    %x = graft.spread_tokens %y, %labels
        : (tensor<?x8xf32, #graft.extent<selected>>, tensor<?xi32>) -> tensor<?x8xf32>
    ```
  }];
}
