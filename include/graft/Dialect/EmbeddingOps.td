// Table lookups. Included by Ops.td.

// On a rank that holds the rows from `first_index` of a table of `entries`.
defvar Graft_TablePart = (ins OptionalAttr<Graft_IntAttr<0>>:$first_index,
  OptionalAttr<Graft_IntAttr<1>>:$entries);

def Graft_EmbeddingOp : Graft_PureOp<"embedding",
    [Graft_Differentiable, Graft_ShardableWithOffset, Graft_ComputeTyped, Graft_NoFlops,
     Graft_Dims<[["result", "f"], ["table", "f"]]>]> {
  let summary = "The table's row for each index";
  let description = [{
    An index outside the table is an error at run time. The row `padding_index` gets no gradient.
    With `entries`, the table is the rows from `first_index` of one that has so many, and the other
    rows count as zeros. Of a quantized table, only the rows that are taken are expanded.

    ```mlir
    %x = graft.embedding %table, %tokens {module = "model.embed_tokens"}
        : (tensor<100x8xf32>, tensor<?xi32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = !con((ins Graft_Weight:$table, Graft_Indices:$indices,
    OptionalAttr<Graft_IntAttr<0>>:$padding_index, OptionalAttr<StrAttr>:$module), Graft_TablePart);
  let results = (outs Graft_Features:$result);
  let assemblyFormat = Graft_Typed<"$table `,` $indices">.format;
  let hasVerifier = 1;
}

def Graft_EmbeddingGradOp : Graft_PureOp<"embedding_grad", [Graft_ShardableWithOffset,
    Graft_NoFlops, Graft_Dims<[["gradient", "f"], ["result", "f"]]>]> {
  let summary = "Adds each token's gradient to its row of a table of zeros";
  let description = [{
    ```mlir
    %dtable = graft.embedding_grad %dx, %tokens : (tensor<?x8xf32>, tensor<?xi32>) -> tensor<100x8xf32>
    ```
  }];
  let arguments = !con((ins Graft_Features:$gradient, Graft_Indices:$indices,
    OptionalAttr<Graft_IntAttr<0>>:$padding_index), Graft_TablePart);
  let results = (outs Graft_F32Matrix:$result);
  let assemblyFormat = Graft_Typed<"$gradient `,` $indices">.format;
  let hasVerifier = 1;
}
