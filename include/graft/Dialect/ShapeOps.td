// Ops that move or reduce elements. None moves an element to another token. Included by Ops.td.

class Graft_ShapeOp<string mnemonic, list<Trait> traits = [], Trait sharding = Graft_Shardable>
    : Graft_PureOp<mnemonic,
                   [Graft_Differentiable, Graft_NoFlops, Graft_Tokenwise, sharding] # traits> {
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Graft_ReshapeOp : Graft_ShapeOp<"reshape",
    [Graft_NoInstruction, SameOperandsAndResultElementType]> {
  let summary = "A view of the same elements in another shape";
  let description = [{
    ```mlir
    %y = graft.reshape %x : (tensor<?x576xf32>) -> tensor<?x9x64xf32>
    ```
  }];
  let arguments = (ins Graft_Tensor:$input);
  let results = (outs Graft_Tensor:$result);
}

def Graft_TransposeOp : Graft_ShapeOp<"transpose", [Graft_Primitive]> {
  let summary = "Dim i of the result is dim `permutation[i]` of the input";
  let description = [{
    ```mlir
    %y = graft.transpose %x {permutation = array<i64: 0, 2, 1>}
        : (tensor<?x2x8xf32>) -> tensor<?x8x2xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input, DenseI64ArrayAttr:$permutation);
}

def Graft_SliceOp : Graft_ShapeOp<"slice", [], Graft_ShardableWithOffset> {
  let summary = "A range of one dim, from `start` and as long as the result's";
  let description = [{
    ```mlir
    %y = graft.slice %x {dim = 1, start = 4} : (tensor<?x12xf32>) -> tensor<?x4xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input, Graft_IntAttr<0>:$dim, Graft_IntAttr<0>:$start);
}

def Graft_PadOp : Graft_ShapeOp<"pad"> {
  let summary = "Places the input in zeros, from `start` in one dim";
  let description = [{
    ```mlir
    %y = graft.pad %x {dim = 1, start = 4} : (tensor<?x4xf32>) -> tensor<?x12xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input, Graft_IntAttr<0>:$dim, Graft_IntAttr<0>:$start);
}

def Graft_ConcatOp : Graft_ShapeOp<"concat", [Graft_Primitive]> {
  let summary = "Joins tensors along one dim";
  let description = [{
    ```mlir
    %y = graft.concat %a, %b {dim = 1} : (tensor<?x4xf32>, tensor<?x8xf32>) -> tensor<?x12xf32>
    ```
  }];
  let arguments = (ins Variadic<Graft_FloatTensor>:$inputs, Graft_IntAttr<0>:$dim);
}

def Graft_BroadcastOp : Graft_ShapeOp<"broadcast", [Graft_Primitive]> {
  let summary = "Repeats the input to the result's shape, as NumPy broadcasts";
  let description = [{
    ```mlir
    %y = graft.broadcast %x : (tensor<?x1xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input);
}

def Graft_SumOp : Graft_ShapeOp<"sum", [Graft_Primitive, Graft_FullPrecision]> {
  let summary = "Sums over the dims that the result has as 1, or lacks in front";
  let description = [{
    It undoes a `broadcast`. Summing the token dim adds up all sequences of the micro-batch.

    ```mlir
    %y = graft.sum %x : (tensor<?x8xf32>) -> tensor<8xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input);
}

def Graft_MeanOp : Graft_ShapeOp<"mean", [Graft_Primitive, Graft_FullPrecision]> {
  let summary = "Averages as `sum` sums, but never over tokens";
  let description = [{
    ```mlir
    %y = graft.mean %x : (tensor<?x8xf32>) -> tensor<?x1xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input);
}

def Graft_MaxOp : Graft_ShapeOp<"max", [Graft_Primitive, Graft_FullPrecision]> {
  let summary = "The largest element along the dims that `mean` would average";
  let description = [{
    It is NaN if one of them is. Elements that tie share the gradient evenly, as in `torch.amax`.

    ```mlir
    %y = graft.max %x : (tensor<?x8xf32>) -> tensor<?x1xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input);
}
