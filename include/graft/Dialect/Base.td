#ifndef GRAFT_DIALECT_BASE_TD
#define GRAFT_DIALECT_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Graft_Dialect : Dialect {
  let name = "graft";
  let cppNamespace = "::graft";
  let summary = "A language model's whole training step";
  let description = [{
    Values are builtin tensors. The sequences of a micro-batch are packed end to end along one token
    dim, written `?`. It is the only dynamic dim, and it is always dim 0. It has all tokens, unless
    the type names another `#graft.extent`. A tensor without it is *static*.

    Ops compute in fp32 and round once to their result's type. Operands may have different float
    types unless an op says otherwise. Locations are module paths, and never change a result.

    A module with a `graft.mesh` runs on several ranks. Once those differ, it holds a module for
    each, which has a `graft.stage`, a `graft.tp_index` and a `graft.cp_index`.
  }];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let discardableAttrs = (ins
    "::mlir::IntegerAttr":$vocabulary,
    "::mlir::IntegerAttr":$max_positions,
    "::mlir::IntegerAttr":$token_capacity,
    "::mlir::IntegerAttr":$state_bytes,
    "::mlir::IntegerAttr":$activation_bytes,
    "::mlir::IntegerAttr":$offloaded_weight_bytes,
    "::mlir::IntegerAttr":$offloaded_activation_bytes,
    "::mlir::IntegerAttr":$offset,
    "::mlir::DenseI64ArrayAttr":$offsets
  );
  let hasOperationAttrVerify = 1;
}

class Graft_Enum<string name, string summary, list<string> keywords, list<string> symbols>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(keywords), I32EnumAttrCase<symbols[i], i, keywords[i]>)> {
  let cppNamespace = "::graft";
}

def Graft_Function : Graft_Enum<"Function", "an elementwise function",
    ["neg", "exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "sigmoid", "relu", "silu", "gelu",
     "gelu_tanh", "erf", "log1p", "expm1", "softplus", "floor"],
    ["Neg", "Exp", "Log", "Sqrt", "Rsqrt", "Sin", "Cos", "Tanh", "Sigmoid", "Relu", "Silu", "Gelu",
     "GeluTanh", "Erf", "Log1p", "Expm1", "Softplus", "Floor"]>;

def Graft_Role : Graft_Enum<"Role", "what a state holds for its parameter",
    ["gradient", "exp_avg", "exp_avg_sq", "compute_copy", "partial_gradient", "gathered_copy",
     "weight_norm"],
    ["Gradient", "ExpAvg", "ExpAvgSq", "ComputeCopy", "PartialGradient", "GatheredCopy",
     "WeightNorm"]>;

def Graft_Axis : ConfinedAttr<I32Attr, [IntMinValue<1>, AttrConstraint<CPred<
    "::llvm::cast<::mlir::IntegerAttr>($_self).getInt() <= static_cast<int>(::graft::Axis::All)">>]> {
  let summary = "an axis of the mesh, or a product of axes";
  let returnType = "::graft::Axis";
  let convertFromStorage = "static_cast<::graft::Axis>($_self.getInt())";
  let constBuilderCall = "$_builder.getI32IntegerAttr(static_cast<int32_t>($0))";
}

def Graft_Normalizer : ConfinedAttr<I32Attr, [IntMinValue<0>, AttrConstraint<CPred<
    "::llvm::cast<::mlir::IntegerAttr>($_self).getInt() < std::ssize(::graft::kNormalizers)">>]> {
  let summary = "a count of the whole step";
  let returnType = "::graft::Normalizer";
  let convertFromStorage = "static_cast<::graft::Normalizer>($_self.getInt())";
  let constBuilderCall = "$_builder.getI32IntegerAttr(static_cast<int32_t>($0))";
}

def Graft_Collective : Graft_Enum<"Collective", "a kind of collective",
    ["all_gather", "reduce_scatter", "all_reduce", "all_to_all"],
    ["AllGather", "ReduceScatter", "AllReduce", "AllToAll"]>;

def Graft_QuantizedFormat : Graft_Enum<"QuantizedFormat", "a format of packed weights",
    ["nf4", "fp4", "fp6", "fp8", "fp8_e5m2", "fp12", "mxfp4"],
    ["NF4", "FP4", "FP6", "FP8", "FP8E5M2", "FP12", "MXFP4"]>;

def Graft_RowsType : TypeDef<Graft_Dialect, "Rows"> {
  let mnemonic = "rows";
  let summary = "where the sequences of a micro-batch start, and which examples they are";
}

def Graft_TransferType : TypeDef<Graft_Dialect, "Transfer"> {
  let mnemonic = "transfer";
  let summary = "a collective in flight";
}

def Graft_MeshAttr : AttrDef<Graft_Dialect, "Mesh"> {
  let mnemonic = "mesh";
  let summary = "the ranks along each named axis";
  let description = [{
    Ranks along `tp` share the tensors of a micro-batch, those along `cp` take consecutive parts of
    its tokens, those along `pp` hold `chunks` virtual stages each, and those along `dp` take
    different sequences. An axis that is not named has one rank. `Support/Axis.h` lists the axes.

    Where ZeRO keeps several copies of what it shards, `dp` is written as its two factors:
    neighbours along `dp_shard` share out a copy, and ranks along `dp_replica` hold the same shard.
    Under expert parallelism, `dp_shard` is written as its two factors too: ranks along `ep` hold
    different experts, and ranks along `ep_shard` the same ones.
    With `dual_batch`, the runtime runs micro-batches in pairs, which take turns at each
    tensor-parallel collective.

    ```mlir
    module attributes {graft.mesh = #graft.mesh<tp = 2, dp = 4>} {}
    ```
  }];
  let parameters = (ins "::graft::Mesh":$mesh);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Graft_ObjectiveAttr : AttrDef<Graft_Dialect, "Objective"> {
  let mnemonic = "objective";
  let summary = "the columns that a step reads, and what its loss is divided by";
  let description = [{
    `@forward` and `@evaluate` take these columns of the data, and then a `!graft.rows`. They return
    a sum over the micro-batch. The runtime adds up a step's sums, and divides that and its gradient
    by the step's count of `supervised_tokens`, `tokens` or `sequences`. This is the default:

    ```mlir
    module attributes {
      graft.objective = #graft.objective<[tokens, positions, labels] per supervised_tokens>} {}
    ```
  }];
  let parameters = (ins ArrayRefParameter<"::graft::Column">:$columns,
    "::graft::Normalizer":$normalizer);
  let hasCustomAssemblyFormat = 1;
}

def Graft_ShardingAttr : AttrDef<Graft_Dialect, "Sharding"> {
  let mnemonic = "sharding";
  let summary = "how a tensor lies on the tensor-parallel ranks";
  let description = [{
    It is a tensor type's encoding. A tensor without one is replicated.

    | form | each rank has |
    |---|---|
    | `<tp replicated>` | The tensor. Only in an annotation. |
    | `<tp partial>` | A partial sum; the tensor is the sum of them all. |
    | `<tp tokens / 2>` | Its share of the token dim, among 2 ranks: sequence parallelism. |
    | `<tp dim 1 [0:64, 128:192] [32:128]>` | Its intervals of a dim. They cover the dim, and may overlap. |
    | `<tp dim 1>` | An even share of a dim. Only in an annotation. |
    | `<tp partial dim 1 [0:128] [64:192]>` | As a split, but where ranks overlap they have partial sums. |

    Along `dp` a type needs no mark: a tensor with tokens is split, what sums over them is partial,
    and the rest is replicated, except for a parameter that says what it is `gathered` to.
  }];
  let parameters = (ins
    "bool":$partial,
    "int64_t":$tokenShares,
    "int64_t":$dim,
    AttrParameter<"::graft::Parts", "each rank's indices", "::llvm::ArrayRef<IndexSet>">:$parts
  );
  let hasCustomAssemblyFormat = 1;
}

def Graft_ExtentAttr : AttrDef<Graft_Dialect, "Extent"> {
  let mnemonic = "extent";
  let summary = "what a tensor's token dim counts";
  let description = [{
    It is a tensor type's encoding, and then holds the sharding too. Extents compose: a tile may be
    one of a rank's share of the selected tokens. Each has a capacity, which sizes its buffers.

    | form | the dim has | capacity |
    |---|---|---|
    | No extent | The micro-batch's tokens, or along `cp` the rank's part of them. | The token capacity. |
    | `<selected>` | Those that have a label. | The same. |
    | `<selected, #graft.sharding<tp tokens / 2>>` | A rank's share of those. | Half of it. |
    | `<routed x 8>` | A row for each of a token's 8 experts, sorted by expert. | 8 times the token capacity. |
    | `<received x 8 max 32 site 3>` | The routed rows of all ranks along `ep` that chose this rank's experts in routing 3. | 32 times it. |
    | `<context x 2>` | The tokens of both ranks along `cp`: the whole micro-batch. | Twice the token capacity. |
    | `<tokens tile 64>` | One tile, in a `for_tiles`. | 64, or less if the whole has less. |

    All tensors of an op have one extent, apart from their shardings, unless the op says otherwise.
    An op that takes `!graft.rows` needs to know where sequences start, so it cannot be selected.
  }];
  let parameters = (ins "::graft::ExtentKind":$kind, "int64_t":$tile, "int64_t":$factor,
    "int64_t":$maxFactor, "int64_t":$site, "::graft::ShardingAttr":$sharding);
  let hasCustomAssemblyFormat = 1;
}

def Graft_QuantizedType : TypeDef<Graft_Dialect, "Quantized"> {
  let mnemonic = "quantized";
  let summary = "the element of a packed weight";
  let description = [{
    The format is `nf4` or `fp4`, as in bitsandbytes, or a small float: `fp6` (E3M2), `fp8` (E4M3),
    `fp8_e5m2`, `fp12` (E4M7) or `mxfp4` (E2M1). The flattened tensor has one scale for every `block`
    elements, which is fp32, or in `mxfp4` a power of two in one byte. With `nested`, the scales are
    8-bit codes themselves, with one fp32 scale for every `nested` of them.

    ```mlir
    tensor<576x576x!graft.quantized<nf4, block = 64, nested = 256>>
    ```
  }];
  let parameters = (ins
    EnumParameter<Graft_QuantizedFormat>:$format,
    "int64_t":$block,
    DefaultValuedParameter<"int64_t", "0">:$nested
  );
  let assemblyFormat = "`<` $format `,` `block` `=` $block (`,` `nested` `=` $nested^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// The size of so many elements with their scales.
    int64_t countBytes(int64_t elements) const;
  }];
}

defvar Graft_Floats = [F32, BF16, F16];

// The runtime's readers check the same form. `tokens` is "Required", "Forbidden" or "Either".
class Graft_TensorOf<list<Type> elements, string summary, string tokens = "Either", int rank = -1>
    : RankedTensorOf<elements,
        [CPred<"::graft::hasValidShape($_self)">] #
        !cond(!eq(tokens, "Required"): [CPred<"::graft::hasTokenDim($_self)">],
              !eq(tokens, "Forbidden"): [CPred<"!::graft::hasTokenDim($_self)">],
              true: []<Pred>) #
        !if(!lt(rank, 0), []<Pred>, [HasAnyRankOfPred<[rank]>]), summary> {
  list<Type> formElements = elements;
  string formTokens = tokens;
  int formRank = rank;
}

def Graft_Tensor : Graft_TensorOf<Graft_Floats # [I32], "tensor with at most a leading token dim">;
def Graft_FloatTensor : Graft_TensorOf<Graft_Floats, "tensor with at most a leading token dim">;
def Graft_Activation : Graft_TensorOf<Graft_Floats, "[tokens, ...] tensor", "Required">;
def Graft_Features : Graft_TensorOf<Graft_Floats, "[tokens, features] tensor", "Required", 2>;
def Graft_F32Features : Graft_TensorOf<[F32], "[tokens, features] tensor", "Required", 2>;
def Graft_Heads : Graft_TensorOf<Graft_Floats, "[tokens, heads, head size] tensor", "Required", 3>;
def Graft_Indices : Graft_TensorOf<[I32], "[tokens] tensor", "Required", 1>;
def Graft_TokenValues : Graft_TensorOf<[F32], "[tokens] tensor", "Required", 1>;
def Graft_F32Tensor : Graft_TensorOf<[F32], "tensor with at most a leading token dim">;
def Graft_Static : Graft_TensorOf<Graft_Floats, "static tensor", "Forbidden">;
def Graft_F32Static : Graft_TensorOf<[F32], "static tensor", "Forbidden">;
def Graft_Stored
    : Graft_TensorOf<Graft_Floats # [Graft_QuantizedType, UI8], "static tensor", "Forbidden">;
def Graft_Transferable : Graft_TensorOf<Graft_Floats # [Graft_QuantizedType, UI8, I32],
                                        "tensor with at most a leading token dim">;
def Graft_Weight
    : Graft_TensorOf<Graft_Floats # [Graft_QuantizedType], "static matrix", "Forbidden", 2>;
def Graft_Packed : Graft_TensorOf<[Graft_QuantizedType], "static matrix", "Forbidden", 2>;
def Graft_Matrix : Graft_TensorOf<Graft_Floats, "static matrix", "Forbidden", 2>;
def Graft_F32Matrix : Graft_TensorOf<[F32], "static matrix", "Forbidden", 2>;
def Graft_Experts
    : Graft_TensorOf<Graft_Floats # [Graft_QuantizedType], "stack of matrices", "Forbidden", 3>;
def Graft_F32Experts : Graft_TensorOf<[F32], "stack of matrices", "Forbidden", 3>;
def Graft_IndexTensor : Graft_TensorOf<[I32], "[tokens, ...] tensor", "Required">;
def Graft_Choices : Graft_TensorOf<[I32], "[tokens, choices] tensor", "Required", 2>;
def Graft_Offsets : Graft_TensorOf<[I32], "static vector", "Forbidden", 1>;
def Graft_Vector : Graft_TensorOf<Graft_Floats, "static vector", "Forbidden", 1>;

// Unlike `Graft_Scalar` it is not one fixed type, since it may have a sharding.
def Graft_Sum : Graft_TensorOf<[F32], "scalar tensor", "Forbidden", 0>;

class Graft_ScalarOf<Type element, string getter>
    : Graft_TensorOf<[element], "scalar tensor", "Forbidden", 0>,
      BuildableType<"::mlir::RankedTensorType::get({}, $_builder." # getter # "())">;
def Graft_Scalar : Graft_ScalarOf<F32, "getF32Type">;
def Graft_Counter : Graft_ScalarOf<I32, "getI32Type">;

class Graft_RealAttr<string name, string condition, string summary>
    : ConfinedAttr<F64Attr, [AttrConstraint<
    CPred<"[](double x) { return std::isfinite(x) && " # condition #
          "; }(::llvm::cast<::mlir::FloatAttr>($_self).getValueAsDouble())">, summary>]> {
  string range = name;
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}
def Graft_FiniteAttr : Graft_RealAttr<"Any", "true", "that is finite">;
def Graft_NonNegativeAttr : Graft_RealAttr<"NonNegative", "x >= 0", "that is not negative">;
def Graft_ProbabilityAttr : Graft_RealAttr<"Probability", "x >= 0 && x < 1", "in [0, 1)">;

def Graft_F32ElementsAttr : ElementsAttrBase<
    And<[CPred<"::llvm::isa<::mlir::DenseElementsAttr>($_self)">,
         CPred<"::llvm::cast<::mlir::DenseElementsAttr>($_self).getElementType().isF32()">]>,
    "dense f32 elements"> {
  let storageType = "::mlir::DenseElementsAttr";
  let returnType = "::mlir::DenseElementsAttr";
  let convertFromStorage = "$_self";
}

class Graft_IntAttr<int minimum> : ConfinedAttr<I64Attr, [IntMinValue<minimum>]> {
  int least = minimum;
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}

#endif // GRAFT_DIALECT_BASE_TD
