// Ops that trade time for memory. Included by Ops.td.

// The copies and their `await` declare no effects, so that no pass merges or drops one.

def Graft_OffloadOp : Graft_Op<"offload", [Graft_NoFlops, AllTypesMatch<["source", "result"]>]> {
  let summary = "Starts to copy an activation off the device";
  let description = [{
    The result is *offloaded*: it lies in host memory on a GPU, and in a file on the CPU. After its
    `await`, it can only be saved for `@backward` and be fetched.

    ```mlir
    %leaving = graft.offload %x : tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Activation:$source);
  let results = (outs Graft_Activation:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasKernel = false;
  let hasVerifier = 1;
}

def Graft_FetchOp : Graft_Op<"fetch", [Graft_NoFlops, AllTypesMatch<["source", "result"]>]> {
  let summary = "Starts to copy an offloaded activation or parameter to the device";
  let description = [{
    ```mlir
    %arriving = graft.fetch %w : tensor<32x8xbf16>
    ```
  }];
  let arguments = (ins Graft_Transferable:$source);
  let results = (outs Graft_Transferable:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasKernel = false;
  let hasVerifier = 1;
}

def Graft_AwaitOp : Graft_Op<"await", [Graft_NoFlops, AllTypesMatch<["copy", "result"]>]> {
  let summary = "Ends an `offload` or a `fetch`";
  let description = [{
    It is the only use of that op's result. Up to here, the copy owns both of its buffers.

    ```mlir
    %arrived = graft.await %arriving : tensor<32x8xbf16>
    ```
  }];
  let arguments = (ins Graft_Transferable:$copy);
  let results = (outs Graft_Transferable:$result);
  let assemblyFormat = "$copy attr-dict `:` type($copy)";
  let hasKernel = false;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// What is being copied.
    ::mlir::Value getSource() { return getCopy().getDefiningOp()->getOperand(0); }
  }];
}

def Graft_ForTilesOp : Graft_Op<"for_tiles", [RecursiveMemoryEffects, SingleBlock, Graft_NoFlops]> {
  let summary = "Runs its body on so many tokens at a time";
  let description = [{
    The body's arguments are tiles of the inputs, as their extents say, and its other operands from
    outside have no token dim. So its buffers need room for only `tokens` tokens. A result with a token dim is the yielded
    tiles end to end. A static one is their sum, so it must be a sum over tokens. Such a sum can
    only be yielded or accumulated.

    ```mlir
    #tile = #graft.extent<tokens tile 64>
    %y = graft.for_tiles 64 (%x) : (tensor<?x8xf32>) -> tensor<?x8xf32> {
    ^bb0(%tile: tensor<?x8xf32, #tile>):
      %square = graft.mul %tile, %tile
          : (tensor<?x8xf32, #tile>, tensor<?x8xf32, #tile>) -> tensor<?x8xf32, #tile>
      graft.yield %square : tensor<?x8xf32, #tile>
    }
    ```
  }];
  let arguments = (ins Graft_IntAttr<1>:$tokens, Variadic<Graft_Activation>:$inputs,
    OptionalAttr<DenseI64ArrayAttr>:$tile_offsets);
  let results = (outs Variadic<Graft_FloatTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $tokens ` ` `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs) $region
  }];
  let hasKernel = false;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether `op` gives each token's results, or its terms of a static sum, from that token alone.
    static bool canRunInTiles(::mlir::Operation *op);
    /// The type of a tile of `whole`. A static tensor keeps its type.
    ::mlir::Type getTileType(::mlir::Type whole);
    /// Whether `value` is a static sum over the tokens.
    static bool isSumOverTokens(::mlir::Value value);
  }];
}

def Graft_YieldOp : Graft_PureOp<"yield",
    [Terminator, Graft_NoInstruction, Graft_NoFlops, HasParent<"::graft::ForTilesOp">]> {
  let summary = "Gives one tile's share of the results of a `for_tiles`";
  let description = [{
    ```mlir
    graft.yield %square : tensor<?x8xf32, #graft.extent<tokens tile 64>>
    ```
  }];
  let arguments = (ins Variadic<Graft_FloatTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
