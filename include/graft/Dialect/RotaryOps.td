// Rotary position embeddings. Included by Ops.td.

def Graft_RotaryTableOp : Graft_PureOp<"rotary_table",
    [Graft_Shardable, Graft_FullPrecision, Graft_NoFlops, AllTypesMatch<["cos", "sin"]>,
     Graft_Dims<[["frequencies", "f"], ["cos", "f"]]>]> {
  let summary = "scale * cos and scale * sin of position * frequency";
  let description = [{
    The angle is one fp32 product, as in Transformers, whatever the compute type.

    ```mlir
    %cos, %sin = graft.rotary_table %positions, %frequencies {scale = 1.0}
        : (tensor<?xi32>, tensor<32xf32>) -> (tensor<?x32xf32>, tensor<?x32xf32>)
    ```
  }];
  let arguments = (ins Graft_Indices:$positions, Graft_Vector:$frequencies, Graft_FiniteAttr:$scale);
  let results = (outs Graft_F32Features:$cos, Graft_F32Features:$sin);
  let assemblyFormat = Graft_Typed<"$positions `,` $frequencies">.format;
}

def Graft_RopeOp : Graft_PureOp<"rope", [Graft_Differentiable, Graft_Shardable, Graft_NoFlops,
    Graft_Overwrites<[["input"]]>, AllShapesMatch<["input", "result"]>, AllTypesMatch<["cos", "sin"]>]> {
  let summary = "Rotates the two halves of each head against each other";
  let description = [{
    Halves (a, b) become (a cos - b sin, b cos + a sin). `inverse` negates sin, which makes the
    op its own derivative. The halves are as wide as the tables, and what follows them in a head
    stays as it is.

    ```mlir
    %y = graft.rope %q, %cos, %sin
        : (tensor<?x9x64xf32>, tensor<?x32xf32>, tensor<?x32xf32>) -> tensor<?x9x64xf32>
    ```
  }];
  let arguments = (ins Graft_Heads:$input, Graft_F32Features:$cos, Graft_F32Features:$sin,
    UnitAttr:$inverse);
  let results = (outs Graft_Heads:$result);
  let assemblyFormat = Graft_Typed<"(`inverse` $inverse^)? $input `,` $cos `,` $sin">.format;
  let hasVerifier = 1;
}
