// Ops of another dialect, most of which lack something.

include "graft/Dialect/OpBase.td"

def Test_Dialect : Dialect {
  let name = "test";
  let cppNamespace = "::test";
}

class Test_Op<string mnemonic, list<Trait> traits> : Op<Test_Dialect, mnemonic, traits> {
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs AnyType:$result);
}

def Test_CostlessOp : Test_Op<"costless", [Pure, Graft_Tokenwise]>;
def Test_ImpureOp : Test_Op<"impure", [Graft_NoFlops, Graft_Tokenwise]>;
def Test_SilentOp : Test_Op<"silent", [Pure, Graft_NoFlops]>;
def Test_MixerOp : Test_Op<"mixer", [Pure, Graft_CostOpInterface, Graft_TokenMixerOpInterface]> {
  let extraClassDeclaration = [{
    int64_t countHeads() { return 2; }
    ::graft::Cost getCost() { return {.flopsPerPair = 32}; }
  }];
}
def Test_RegionOp : Test_Op<"region", [Pure, Graft_NoFlops, Graft_Tokenwise]> {
  let regions = (region AnyRegion:$body);
}

// Its rules make the mistake that it names.
def Test_FaultyOp : Op<Test_Dialect, "faulty",
    [Pure, Graft_NoFlops, Graft_Tokenwise, Graft_Differentiable, Graft_Shardable]> {
  let arguments = (ins AnyType:$input, AnyType:$weight, StrAttr:$mistake);
  let results = (outs AnyType:$result);
}

// It has what every op needs, but no derivative or sharding rule. Its attributes have names that
// mean something on Graft's ops.
def Test_BareOp : Test_Op<"bare",
    [Pure, Graft_NoFlops, Graft_Tokenwise, AttrSizedOperandSegments]> {
  let arguments = (ins Optional<Graft_RowsType>:$rows, Optional<AnyType>:$first,
    Variadic<AnyType>:$others, OptionalAttr<AnyAttr>:$function, OptionalAttr<AnyAttr>:$modules,
    DefaultValuedProp<I64Prop, "7">:$count);
}
