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
  let summary = "Rotates pairs of each head's features";
  let description = [{
    A pair (a, b) becomes (a cos - b sin, b cos + a sin). `inverse` negates sin, which makes the
    op its own derivative. There are as many pairs as the tables are wide. They begin at `start`,
    and the rest of a head stays as it is. All the a come before all the b, unless they are
    `interleaved`.

    ```mlir
    %y = graft.rope %q, %cos, %sin
        : (tensor<?x9x64xf32>, tensor<?x32xf32>, tensor<?x32xf32>) -> tensor<?x9x64xf32>
    %z = graft.rope interleaved %k, %cos, %sin {start = 128}
        : (tensor<?x9x192xf32>, tensor<?x32xf32>, tensor<?x32xf32>) -> tensor<?x9x192xf32>
    ```
  }];
  let arguments = (ins Graft_Heads:$input, Graft_F32Features:$cos, Graft_F32Features:$sin,
    UnitAttr:$inverse, UnitAttr:$interleaved, DefaultValuedAttr<Graft_IntAttr<0>, "0">:$start);
  let results = (outs Graft_Heads:$result);
  let assemblyFormat = Graft_Typed<
    "(`inverse` $inverse^)? (`interleaved` $interleaved^)? $input `,` $cos `,` $sin">.format;
  let hasVerifier = 1;
}
