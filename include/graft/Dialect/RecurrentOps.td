// Token mixers whose state has a fixed size. Included by Ops.td.

def Graft_CausalConvOp : Graft_PureOp<"causal_conv", [Graft_Differentiable, Graft_Shardable,
    Graft_MixesTokens, Graft_NoFlops, AllShapesMatch<["input", "result"]>,
    Graft_Dims<[["input", "c"], ["weight", "cw"], ["bias", "c"]]>]> {
  let summary = "A causal, depthwise convolution along each sequence";
  let description = [{
    The weight is `[channels, taps]`. The last tap takes the token itself, and each one before it
    the token that is `dilation` earlier, or 0 before the sequence starts. With `reverse` the taps
    reach ahead instead, which makes the op its own derivative.

    ```mlir
    %y = graft.causal_conv %x, %w, %rows bias %b
        : (tensor<?x8xf32>, tensor<8x4xf32>, !graft.rows, tensor<8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Features:$input, Graft_Matrix:$weight, Graft_RowsType:$rows,
    Optional<Graft_Vector>:$bias, DefaultValuedAttr<Graft_IntAttr<1>, "1">:$dilation,
    UnitAttr:$reverse);
  let results = (outs Graft_Features:$result);
  let assemblyFormat = Graft_Typed<[{
    (`reverse` $reverse^)? $input `,` $weight `,` $rows (`bias` $bias^)?
  }]>.format;
  let hasVerifier = 1;
}

def Graft_CausalConvGradOp : Graft_PureOp<"causal_conv_grad", [Graft_Shardable, Graft_MixesTokens,
    Graft_NoFlops, AllShapesMatch<["gradient", "input"]>,
    Graft_Dims<[["input", "c"], ["result", "cw"]]>]> {
  let summary = "The gradient of the weight of `causal_conv`";
  let description = [{
    ```mlir
    %dw = graft.causal_conv_grad %dy, %x, %rows
        : (tensor<?x8xf32>, tensor<?x8xf32>, !graft.rows) -> tensor<8x4xf32>
    ```
  }];
  let arguments = (ins Graft_Features:$gradient, Graft_Features:$input, Graft_RowsType:$rows,
    DefaultValuedAttr<Graft_IntAttr<1>, "1">:$dilation);
  let results = (outs Graft_F32Matrix:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasVerifier = 1;
}

defvar Graft_LinearAttentionTraits = [Graft_MixesTokens, Graft_HasCost, Graft_ShardableWithOffset,
  AllShapesMatch<["query", "key"]>, Graft_Dims<[["value", "hd"], ["decay", "h"], ["beta", "h"]]>];

defvar Graft_LinearAttentionInputs = (ins Graft_Heads:$query, Graft_Heads:$key, Graft_Heads:$value,
  Graft_Features:$decay, Graft_Features:$beta, Graft_RowsType:$rows);

defvar Graft_LinearAttentionSettings = (ins UnitAttr:$delta,
  OptionalAttr<Graft_IntAttr<0>>:$first_head, OptionalAttr<Graft_IntAttr<1>>:$group);

def Graft_LinearAttentionOp : Graft_PureOp<"linear_attention",
    [Graft_Differentiable, AllShapesMatch<["value", "result"]>] # Graft_LinearAttentionTraits> {
  let summary = "A decaying state for each head: the Mamba 2 scan, or the gated delta rule";
  let description = [{
    A head's state S has a row for each feature of a key and a column for each of a value. It is
    fp32, and 0 where a sequence starts. Each token then does this:

    ```text
    S = exp(decay) * S
    S = S + beta * key · (value - Sᵀ · key)ᵀ    with `delta`
    S = S + beta * key · valueᵀ                 without
    result = Sᵀ · query
    ```

    Mamba 2 calls the query C, the key B, the value x and beta dt, and its decay is A * dt.
    Consecutive value heads share a query and a key head. `first_head` and `group` place a rank's
    value heads among all, as they do the query heads of `attention`.

    Kernels take 64 tokens at a time, as matmuls. The gradient computes the state before each such
    chunk again, so the forward pass saves no state.

    ```mlir
    %y = graft.linear_attention delta %q, %k, %v, %g, %beta, %rows
        : (tensor<?x2x16xf32>, tensor<?x2x16xf32>, tensor<?x4x8xf32>, tensor<?x4xf32>,
           tensor<?x4xf32>, !graft.rows) -> tensor<?x4x8xf32>
    ```
  }];
  let arguments = !con(Graft_LinearAttentionInputs, Graft_LinearAttentionSettings);
  let results = (outs Graft_Heads:$result);
  let assemblyFormat = Graft_Typed<"(`delta` $delta^)? operands">.format;
  let hasVerifier = 1;
}

def Graft_LinearAttentionGradOp : Graft_PureOp<"linear_attention_grad",
    [AllShapesMatch<["value", "gradient"]>,
     Graft_Gradients<["query", "key", "value", "decay", "beta"]>] # Graft_LinearAttentionTraits> {
  let summary = "The gradients of `linear_attention`";
  let description = [{
    `wrt` names the results: some of `query`, `key`, `value`, `decay` and `beta`, in that order.

    ```mlir
    %dv = graft.linear_attention_grad delta %dy, %q, %k, %v, %g, %beta, %rows wrt ["value"]
        : (tensor<?x4x8xf32>, tensor<?x2x16xf32>, tensor<?x2x16xf32>, tensor<?x4x8xf32>,
           tensor<?x4xf32>, tensor<?x4xf32>, !graft.rows) -> tensor<?x4x8xf32>
    ```
  }];
  let arguments = !con((ins Graft_Heads:$gradient), Graft_LinearAttentionInputs,
    (ins StrArrayAttr:$wrt), Graft_LinearAttentionSettings);
  let results = (outs Variadic<Graft_Activation>:$gradients);
  let assemblyFormat = Graft_Typed<"(`delta` $delta^)? operands `wrt` $wrt">.format;
  let hasVerifier = 1;
}
