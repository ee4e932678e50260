// The types, traits and interfaces that an op of any dialect is declared with. It defines no op.

#ifndef GRAFT_DIALECT_OPBASE_TD
#define GRAFT_DIALECT_OPBASE_TD

include "graft/Dialect/Base.td"
include "graft/Dialect/Interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

defvar Graft_Differentiable = DeclareOpInterfaceMethods<Graft_DifferentiableOpInterface>;
defvar Graft_Shardable = DeclareOpInterfaceMethods<Graft_ShardableOpInterface>;
defvar Graft_ShardableWithOffset =
    DeclareOpInterfaceMethods<Graft_ShardableOpInterface, ["adaptToRank"]>;
defvar Graft_MixesTokens = DeclareOpInterfaceMethods<Graft_TokenMixerOpInterface>;
defvar Graft_HasCost = DeclareOpInterfaceMethods<Graft_CostOpInterface>;
defvar Graft_WeightMatmul = DeclareOpInterfaceMethods<Graft_WeightMatmulOpInterface>;
defvar Graft_Communicates = DeclareOpInterfaceMethods<Graft_CommunicatingOpInterface>;

// An assembly form that ends in the types of all operands and results.
class Graft_Typed<string start> {
  string format = start # " attr-dict `:` functional-type(operands, results)";
}

#endif // GRAFT_DIALECT_OPBASE_TD
