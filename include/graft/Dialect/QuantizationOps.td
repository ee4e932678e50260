// Between float and quantized matrices. Included by Ops.td.

def Graft_QuantizeOp : Graft_PureOp<"quantize",
    [Graft_Shardable, Graft_NoFlops, AllShapesMatch<["input", "result"]>]> {
  let summary = "The codes and scales of a matrix";
  let description = [{
    A block's scale takes its largest magnitude to the format's largest value. Rounding is to the
    nearest value, or with a `seed` stochastic and unbiased. A block with a value that is not finite
    decodes as NaN. The block is a multiple of 8, and scales are not nested. It has no derivative.

    ```mlir
    %q = graft.quantize %w {seed = 7}
        : (tensor<32x8xf32>) -> tensor<32x8x!graft.quantized<fp8, block = 128>>
    ```
  }];
  let arguments = (ins Graft_Matrix:$input, OptionalAttr<Graft_IntAttr<0>>:$seed);
  let results = (outs Graft_Packed:$result);
  let assemblyFormat = Graft_Typed<"$input">.format;
  let hasVerifier = 1;
}

def Graft_DequantizeOp : Graft_PureOp<"dequantize",
    [Graft_Shardable, Graft_NoFlops, AllShapesMatch<["input", "result"]>]> {
  let summary = "Each code's value times its block's scale";
  let description = [{
    Matmuls take a quantized weight as it is, and `embedding` expands only the rows that it takes,
    so this is for other uses.

    ```mlir
    %w = graft.dequantize %q : (tensor<32x8x!graft.quantized<fp8, block = 128>>) -> tensor<32x8xbf16>
    ```
  }];
  let arguments = (ins Graft_Packed:$input);
  let results = (outs Graft_Matrix:$result);
  let assemblyFormat = Graft_Typed<"$input">.format;
}
