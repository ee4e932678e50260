// Ops that treat each element alone. Included by Ops.td.

class Graft_BinaryOp<string mnemonic, string formula, list<Trait> traits = []>
    : Graft_PureOp<mnemonic, [Graft_Differentiable, Graft_Shardable, Graft_NoFlops, Graft_Tokenwise,
                              Graft_Overwrites<[["lhs", "rhs"]]>] # traits> {
  let summary = formula;
  let description = [{
    The operands broadcast as in NumPy.

    ```mlir
    %y = graft.}] # mnemonic # [{ %x, %w : (tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$lhs, Graft_FloatTensor:$rhs);
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"$lhs `,` $rhs">.format;
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Graft_AddOp : Graft_BinaryOp<"add", "lhs + rhs", [Commutative]>;
def Graft_SubOp : Graft_BinaryOp<"sub", "lhs - rhs">;
def Graft_MulOp : Graft_BinaryOp<"mul", "lhs * rhs", [Commutative]>;
def Graft_DivOp : Graft_BinaryOp<"div", "lhs / rhs">;

def Graft_SelectOp : Graft_PureOp<"select",
    [Graft_Differentiable, Graft_Shardable, Graft_NoFlops, Graft_Tokenwise]> {
  let summary = "`on_positive` where condition > 0, and `otherwise` elsewhere";
  let description = [{
    The operands broadcast as in NumPy. A condition that is NaN is not positive, and the condition
    gets no gradient. The element that is not chosen has no effect, even if it is infinite or NaN.

    ```mlir
    %y = graft.select %c, %x, %zero
        : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<f32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$condition, Graft_FloatTensor:$on_positive,
    Graft_FloatTensor:$otherwise);
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"operands">.format;
  let hasVerifier = 1;
}

class Graft_MapOp<string mnemonic, list<Trait> traits = []>
    : Graft_PureOp<mnemonic,
                   [Graft_SameShapes, Graft_Shardable, Graft_NoFlops, Graft_Tokenwise] # traits>;

def Graft_PowOp : Graft_MapOp<"pow",
    [Graft_Differentiable, Graft_Overwrites<[["input"]]>, Graft_Primitive, Graft_FullPrecision]> {
  let summary = "Raises to a constant power";
  let description = [{
    ```mlir
    %y = graft.pow %x {exponent = 2.0} : (tensor<?x8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input, Graft_FiniteAttr:$exponent);
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"$input">.format;
  let hasFolder = 1;
}

def Graft_ClampOp : Graft_MapOp<"clamp", [Graft_Differentiable, Graft_Overwrites<[["input"]]>]> {
  let summary = "Limits each element to [lower, upper]";
  let description = [{
    Either bound may be absent. NaN stays NaN.

    ```mlir
    %y = graft.clamp %x {lower = -8.0, upper = 8.0} : (tensor<?x8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$input, OptionalAttr<Graft_FiniteAttr>:$lower,
    OptionalAttr<Graft_FiniteAttr>:$upper);
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"$input">.format;
}

def Graft_ClampGradOp : Graft_MapOp<"clamp_grad", [Graft_Overwrites<[["gradient", "input"]]>]> {
  let summary = "gradient where lower < input < upper, and 0 elsewhere";
  let description = [{
    ```mlir
    %dx = graft.clamp_grad %dy, %x {upper = 8.0}
        : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_FloatTensor:$gradient, Graft_FloatTensor:$input,
    OptionalAttr<Graft_FiniteAttr>:$lower, OptionalAttr<Graft_FiniteAttr>:$upper);
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"$gradient `,` $input">.format;
}

def Graft_CastOp : Graft_MapOp<"cast", [Graft_Differentiable, Graft_FullPrecision]> {
  let summary = "Converts to a float type, rounding to nearest even";
  let description = [{
    ```mlir
    %y = graft.cast %positions : (tensor<?xi32>) -> tensor<?xf32>
    ```
  }];
  let arguments = (ins Graft_Tensor:$input);
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"$input">.format;
  let hasFolder = 1;
}

def Graft_UnaryOp : Graft_MapOp<"unary", [Graft_Differentiable, Graft_Overwrites<[["input"]]>]> {
  let summary = "function(input)";
  let description = [{
    `gelu` is the exact form, and `gelu_tanh` the approximation of GPT-2.

    ```mlir
    %y = graft.unary silu %x : (tensor<?x8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Function:$function, Graft_FloatTensor:$input);
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"$function $input">.format;
  let hasFolder = 1;
}

def Graft_UnaryGradOp : Graft_MapOp<"unary_grad", [Graft_Overwrites<[["gradient", "input"]]>]> {
  let summary = "gradient * function'(input)";
  let description = [{
    ```mlir
    %dx = graft.unary_grad silu %dy, %x : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Function:$function, Graft_FloatTensor:$gradient,
    Graft_FloatTensor:$input);
  let results = (outs Graft_FloatTensor:$result);
  let assemblyFormat = Graft_Typed<"$function $gradient `,` $input">.format;
}

def Graft_GatedOp : Graft_MapOp<"gated",
    [Graft_Differentiable, Graft_Overwrites<[["gate", "up"]]>]> {
  let summary = "function(gate) * up, as in SwiGLU and GeGLU";
  let description = [{
    ```mlir
    %y = graft.gated silu %gate, %up : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Function:$function, Graft_Activation:$gate, Graft_Activation:$up);
  let results = (outs Graft_Activation:$result);
  let assemblyFormat = Graft_Typed<"$function $gate `,` $up">.format;
}

def Graft_GatedGradOp : Graft_MapOp<"gated_grad", [Graft_Overwrites<[["gate"], ["up"]]>]> {
  let summary = "Both gradients of `gated`, in one sweep";
  let description = [{
    ```mlir
    %dgate, %dup = graft.gated_grad silu %dy, %gate, %up
        : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> (tensor<?x8xf32>, tensor<?x8xf32>)
    ```
  }];
  let arguments = (ins Graft_Function:$function, Graft_Activation:$gradient, Graft_Activation:$gate,
    Graft_Activation:$up);
  let results = (outs Graft_Activation:$gate_gradient, Graft_Activation:$up_gradient);
  let assemblyFormat = Graft_Typed<"$function $gradient `,` $gate `,` $up">.format;
}

def Graft_DropoutOp : Graft_PureOp<"dropout", [Graft_Differentiable, Graft_NoFlops, Graft_Tokenwise,
    Graft_ShardableWithOffset, Graft_RandomOpInterface, Graft_Overwrites<[["input"]]>,
    AllShapesMatch<["input", "result"]>]> {
  let summary = "Zeroes elements at random, and scales the rest by 1 / (1 - probability)";
  let description = [{
    Ops with one `site` share a mask, so the op is its own derivative. On a rank's part of a
    tensor, `first_element` is where that part starts among a token's elements.

    ```mlir
    %y = graft.dropout %x, %rows {probability = 0.1, site = 3}
        : (tensor<?x8xf32>, !graft.rows) -> tensor<?x8xf32>
    ```
  }];
  let arguments = (ins Graft_Activation:$input, Graft_RowsType:$rows,
    Graft_ProbabilityAttr:$probability, Graft_IntAttr<0>:$site,
    OptionalAttr<Graft_IntAttr<0>>:$first_element);
  let results = (outs Graft_Activation:$result);
  let assemblyFormat = Graft_Typed<"$input `,` $rows">.format;
  let hasFolder = 1;
}
