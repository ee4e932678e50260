// The update of the weights. Included by Ops.td.

def Graft_GlobalNormOp : Graft_PureOp<"global_norm", [Graft_FullPrecision, Graft_NoFlops]> {
  let summary = "The Euclidean norm of all the inputs together";
  let description = [{
    ```mlir
    %norm = graft.global_norm %da, %db : tensor<4x8xf32>, tensor<8x4xf32>
    ```
  }];
  let arguments = (ins Variadic<Graft_Static>:$inputs);
  let results = (outs Graft_Scalar:$norm);
  let assemblyFormat = "$inputs attr-dict `:` type($inputs)";
  let hasVerifier = 1;
}

def Graft_ClipFactorOp : Graft_PureOp<"clip_factor", [Graft_FullPrecision, Graft_NoFlops]> {
  let summary = "min(1, max_norm / (norm + 1e-6))";
  let description = [{
    A `max_norm` of 0 gives 1. Either way, a norm that is not finite gives NaN.

    ```mlir
    %factor = graft.clip_factor %norm {max_norm = 1.0}
    ```
  }];
  let arguments = (ins Graft_Scalar:$norm, Graft_NonNegativeAttr:$max_norm);
  let results = (outs Graft_Scalar:$factor);
  let assemblyFormat = "$norm attr-dict";
}

def Graft_AdamWOp : Graft_Op<"adamw",
    [MemoryEffects<[MemRead, MemWrite]>, DeclareOpInterfaceMethods<SymbolUserOpInterface>,
     Graft_NoFlops,
     Graft_ChangesSlots<["parameter", "gradient", "exp_avg", "exp_avg_sq"], Graft_F32Static>]> {
  let summary = "One step of PyTorch's AdamW on `factor` * gradient";
  let description = [{
    All four slots are fp32, and `step` counts from 1. The gradient is cleared. If `factor` is not
    finite, nothing else changes.

    ```mlir
    graft.adamw @w (@w.gradient, @w.exp_avg, @w.exp_avg_sq) %learning_rate, %step, %factor
        {beta1 = 0.9, beta2 = 0.999, epsilon = 1.0e-8, weight_decay = 0.0}
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$parameter, FlatSymbolRefAttr:$gradient,
    FlatSymbolRefAttr:$exp_avg, FlatSymbolRefAttr:$exp_avg_sq, Graft_Scalar:$learning_rate,
    Graft_Counter:$step, Graft_Scalar:$factor, Graft_ProbabilityAttr:$beta1,
    Graft_ProbabilityAttr:$beta2, Graft_NonNegativeAttr:$epsilon,
    Graft_NonNegativeAttr:$weight_decay);
  let assemblyFormat = [{
    $parameter ` ` `(` $gradient `,` $exp_avg `,` $exp_avg_sq `)` $learning_rate `,` $step `,` $factor
    attr-dict
  }];
}
