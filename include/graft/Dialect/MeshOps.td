// Ops that move tensors between ranks. Included by Ops.td.

def Graft_ReshardOp : Graft_PureOp<"reshard",
    [Graft_SameShapes, Graft_NoFlops, AllElementTypesMatch<["input", "result"]>]> {
  let summary = "The same tensor under another sharding";
  let description = [{
    It is pure, so it can be shared, removed and recomputed. `graft-localize` turns it into slices
    and at most one collective. `bucketed` says that the tensor is too narrow to be worth a
    collective of its own, so that it should share a neighbour's.

    ```mlir
    %y = graft.reshard %x
        : (tensor<?x8xf32, #graft.sharding<tp partial>>) -> tensor<?x8xf32, #graft.sharding<tp tokens / 2>>
    ```
  }];
  let arguments = (ins Graft_Tensor:$input, UnitAttr:$bucketed);
  let results = (outs Graft_Tensor:$result);
  let assemblyFormat = Graft_Typed<"$input">.format;
  let hasKernel = false;
  let hasFolder = 1;
}

def Graft_ShardTokensOp : Graft_PureOp<"shard_tokens",
    [Graft_SameShapes, Graft_NoFlops, AllElementTypesMatch<["input", "result"]>]> {
  let summary = "This rank's share of the tokens of a tensor that it has whole";
  let description = [{
    ```mlir
    %y = graft.shard_tokens %x : (tensor<?xi32>) -> tensor<?xi32, #graft.sharding<tp tokens / 2>>
    ```
  }];
  let arguments = (ins Graft_Tensor:$input);
  let results = (outs Graft_Tensor:$result);
  let assemblyFormat = Graft_Typed<"$input">.format;
  let hasKernel = false;
  let hasVerifier = 1;
}

// Neither op declares its effects, so that no pass drops or merges one on a single rank.

def Graft_StartOp : Graft_Op<"start", [Graft_Communicates, Graft_NoFlops]> {
  let summary = "Starts a collective on a bucket of tensors";
  let description = [{
    The ranks along `axis` take part, or only those of them in the given `stages`. The axis is `tp`,
    `cp`, `pp`, `dp`, `dp_shard`, `dp_replica`, `ep`, `ep_shard` or `all`, or a product in the order
    of `pp*dp*cp*tp`. Parts are shares of the tokens, equally many rows with zeros past the end, or
    the bytes of a quantized tensor.

    | `kind` | each output is |
    |---|---|
    | `all_gather` | The ranks' parts, end to end. |
    | `reduce_scatter` | This rank's part of the sum. |
    | `all_reduce` | The sum. |

    An `all_to_all` trades a split of the token dim for one of another dim, along `tp`. One side is a
    single tensor with the whole token dim, and the other has a share of that dim for each rank. As
    inputs, share i goes to rank i, which puts what it gets end to end. As outputs, share i is this
    rank's share of the input of rank i. Along `ep`, it takes one tensor from the extent `routed` to
    `received`, or back. Along `cp` the single tensor has the extent `context`, and the shares have
    the rank's own tokens.

    ```mlir
    %transfer = graft.start all_gather over dp %a, %b : tensor<4x8xf32>, tensor<4xf32>
    ```
  }];
  let arguments = (ins Graft_Collective:$kind, Graft_Axis:$axis,
    Variadic<Graft_Transferable>:$inputs, OptionalAttr<DenseI64ArrayAttr>:$stages);
  let results = (outs Graft_TransferType:$transfer);
  let assemblyFormat = "$kind `over` custom<Axis>($axis) $inputs attr-dict `:` type($inputs)";
  let hasKernel = false;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::graft::WaitOp getWait();
    /// How many ranks take part.
    int64_t countRanks();
    /// The size of the buffer that `transfer` stands for.
    int64_t getStagingBytes(int64_t tokenCapacity);
  }];
}

def Graft_WaitOp : Graft_Op<"wait", [Graft_NoFlops]> {
  let summary = "Ends a collective, and gives its outputs";
  let description = [{
    Each `start` has one, in its block. From one to the other, the collective owns the buffers of
    its inputs and outputs.

    ```mlir
    %whole:2 = graft.wait %transfer : tensor<8x8xf32>, tensor<7xf32>
    ```
  }];
  let arguments = (ins Graft_TransferType:$transfer);
  let results = (outs Variadic<Graft_Transferable>:$outputs);
  let assemblyFormat = "$transfer attr-dict `:` type($outputs)";
  let hasKernel = false;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::graft::StartOp getStart();
    /// The size of an output's buffer. That of a gather has room for every rank's part whole.
    int64_t getOutputBytes(unsigned index, int64_t tokenCapacity);
  }];
}
