include "graft/Dialect/OpBase.td"

def Own_Dialect : Dialect {
  let name = "own";
  let cppNamespace = "::own";
  // The derivative may build Graft's ops too.
  let dependentDialects = ["::graft::GraftDialect"];
}

class Own_Op<string mnemonic, list<Trait> traits>
    : Op<Own_Dialect, mnemonic,
         [Pure, Graft_SameShapes, Graft_Shardable, Graft_NoFlops, Graft_Tokenwise] # traits>;

def Own_SwigluOp : Own_Op<"swiglu",
    [Graft_Differentiable, Graft_ActivationFunction, Graft_Overwrites<[["gate", "up"]]>]> {
  let summary = "gate * sigmoid(beta * gate) * up";
  let arguments = (ins Graft_Features:$gate, Graft_Features:$up, Graft_FiniteAttr:$beta);
  let results = (outs Graft_Features:$result);
  let assemblyFormat = Graft_Typed<"$gate `,` $up">.format;
}

def Own_SwigluGradOp : Own_Op<"swiglu_grad", [Graft_Overwrites<[["gate"], ["up"]]>]> {
  let summary = "Both gradients of `swiglu`";
  let arguments = (ins Graft_Features:$gradient, Graft_Features:$gate, Graft_Features:$up,
    Graft_FiniteAttr:$beta);
  let results = (outs Graft_Features:$gate_gradient, Graft_Features:$up_gradient);
  let assemblyFormat = Graft_Typed<"$gradient `,` $gate `,` $up">.format;
}
