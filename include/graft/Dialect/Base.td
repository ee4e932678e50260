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
    Values are builtin tensors. The rows of a micro-batch are packed end to end along one token
    dim, written `?`. It is the only dynamic dim, it is always dim 0, and it has the same extent in
    every tensor. A tensor without it is *static*.

    Ops compute in fp32 and round once to their result's type. Operands may have different float
    types unless an op says otherwise. Locations are module paths, and never change a result.

    A module with a `graft.mesh` runs on several ranks. Once those differ, it holds a module for
    each, which has a `graft.stage` and a `graft.tp_index`.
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
    "::mlir::IntegerAttr":$stage,
    "::mlir::IntegerAttr":$tp_index,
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
     "gelu_tanh"],
    ["Neg", "Exp", "Log", "Sqrt", "Rsqrt", "Sin", "Cos", "Tanh", "Sigmoid", "Relu", "Silu", "Gelu",
     "GeluTanh"]>;

def Graft_Role : Graft_Enum<"Role", "what a state holds for its parameter",
    ["gradient", "exp_avg", "exp_avg_sq", "compute_copy", "partial_gradient", "gathered_copy",
     "weight_norm"],
    ["Gradient", "ExpAvg", "ExpAvgSq", "ComputeCopy", "PartialGradient", "GatheredCopy",
     "WeightNorm"]>;

def Graft_Axis : ConfinedAttr<I32Attr, [IntMinValue<1>, IntMaxValue<15>]> {
  let summary = "an axis of the mesh, or a product of axes";
  let returnType = "::graft::Axis";
  let convertFromStorage = "static_cast<::graft::Axis>($_self.getInt())";
  let constBuilderCall = "$_builder.getI32IntegerAttr(static_cast<int32_t>($0))";
}

def Graft_Collective : Graft_Enum<"Collective", "a kind of collective",
    ["all_gather", "reduce_scatter", "all_reduce"], ["AllGather", "ReduceScatter", "AllReduce"]>;

def Graft_QuantizedFormat : Graft_Enum<"QuantizedFormat", "a format of packed weights",
    ["nf4", "fp4", "fp6", "fp8", "fp8_e5m2", "fp12"],
    ["NF4", "FP4", "FP6", "FP8", "FP8E5M2", "FP12"]>;

def Graft_RowsType : TypeDef<Graft_Dialect, "Rows"> {
  let mnemonic = "rows";
  let summary = "where the rows of a micro-batch start, and which examples they are";
}

def Graft_TransferType : TypeDef<Graft_Dialect, "Transfer"> {
  let mnemonic = "transfer";
  let summary = "a collective in flight";
}

def Graft_MeshAttr : AttrDef<Graft_Dialect, "Mesh"> {
  let mnemonic = "mesh";
  let summary = "the ranks along each named axis";
  let description = [{
    Ranks along `tp` share the tensors of a micro-batch, those along `pp` hold `chunks` pieces of
    the model each, and those along `dp` take different rows.

    ZeRO keeps `dp_replicas` copies of what it shards. That makes `dp` a product of two axes:
    neighbours along `dp_shard` share out a copy, and ranks along `dp_replica` hold the same shard.
    With `dual_batch`, the runtime runs micro-batches in pairs, which take turns at each
    tensor-parallel collective.

    ```mlir
    module attributes {graft.mesh = #graft.mesh<tp = 2, dp = 4>} {}
    ```
  }];
  let parameters = (ins
    DefaultValuedParameter<"int64_t", "1">:$tp,
    DefaultValuedParameter<"int64_t", "1">:$pp,
    DefaultValuedParameter<"int64_t", "1">:$dp,
    DefaultValuedParameter<"int64_t", "1">:$chunks,
    DefaultValuedParameter<"int64_t", "1">:$dp_replicas,
    DefaultValuedParameter<"bool", "false">:$dual_batch
  );
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Graft_ShardingAttr : AttrDef<Graft_Dialect, "Sharding"> {
  let mnemonic = "sharding";
  let summary = "how a tensor lies on the tensor-parallel ranks";
  let description = [{
    It is a tensor type's encoding. A tensor without one is replicated.

    | form | each rank has |
    |---|---|
    | `<tp replicated>` | The tensor. Only in an annotation. |
    | `<tp pending>` | A term; the tensor is their sum. |
    | `<tp tokens / 2>` | Its share of the tokens, among 2 ranks. |
    | `<tp dim 1 [0:64, 128:192] [32:128]>` | Its intervals of a dim. They cover the dim, and may overlap. |
    | `<tp dim 1>` | An even share of a dim. Only in an annotation. |
    | `<tp pending dim 1 [0:128] [64:192]>` | As a split, but where ranks overlap they have terms. |

    Along `dp` a type needs no mark: a tensor with tokens is split, what sums over them is pending,
    and the rest is replicated, except for a parameter that says what it is `gathered` to.
  }];
  let parameters = (ins
    "bool":$pending,
    "int64_t":$tokenShares,
    "int64_t":$dim,
    ArrayRefParameter<"::mlir::DenseI64ArrayAttr">:$bounds
  );
  let hasCustomAssemblyFormat = 1;
}

def Graft_QuantizedType : TypeDef<Graft_Dialect, "Quantized"> {
  let mnemonic = "quantized";
  let summary = "the element of a packed weight";
  let description = [{
    The format is `nf4` or `fp4`, as in bitsandbytes, or a small float: `fp6` (E3M2), `fp8` (E4M3),
    `fp8_e5m2` or `fp12` (E4M7). The flattened tensor has one scale for every `block` elements. With
    `nested`, the scales are 8-bit codes themselves, with one fp32 scale for every `nested` of them.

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

class Graft_TensorOf<list<Type> elements, string summary, list<Pred> predicates = []>
    : RankedTensorOf<elements, [CPred<"::graft::hasValidShape($_self)">] # predicates, summary>;

class Graft_HasRank<int rank> : HasAnyRankOfPred<[rank]>;
def Graft_HasTokens : CPred<"::graft::hasTokenDim($_self)">;
def Graft_IsStatic : Neg<Graft_HasTokens>;

def Graft_Tensor : Graft_TensorOf<Graft_Floats # [I32], "tensor with at most a leading token dim">;
def Graft_FloatTensor : Graft_TensorOf<Graft_Floats, "tensor with at most a leading token dim">;
def Graft_Activation : Graft_TensorOf<Graft_Floats, "[tokens, ...] tensor", [Graft_HasTokens]>;
def Graft_Features
    : Graft_TensorOf<Graft_Floats, "[tokens, features] tensor", [Graft_HasTokens, Graft_HasRank<2>]>;
def Graft_F32Features
    : Graft_TensorOf<[F32], "[tokens, features] tensor", [Graft_HasTokens, Graft_HasRank<2>]>;
def Graft_Heads : Graft_TensorOf<Graft_Floats, "[tokens, heads, head size] tensor",
                                 [Graft_HasTokens, Graft_HasRank<3>]>;
def Graft_Indices : Graft_TensorOf<[I32], "[tokens] tensor", [Graft_HasTokens, Graft_HasRank<1>]>;
def Graft_Static : Graft_TensorOf<Graft_Floats, "static tensor", [Graft_IsStatic]>;
def Graft_Stored
    : Graft_TensorOf<Graft_Floats # [Graft_QuantizedType, UI8], "static tensor", [Graft_IsStatic]>;
def Graft_Transferable : Graft_TensorOf<Graft_Floats # [Graft_QuantizedType, UI8],
                                        "tensor with at most a leading token dim">;
def Graft_Weight : Graft_TensorOf<Graft_Floats # [Graft_QuantizedType], "static matrix",
                                  [Graft_IsStatic, Graft_HasRank<2>]>;
def Graft_Packed : Graft_TensorOf<[Graft_QuantizedType], "static matrix",
                                  [Graft_IsStatic, Graft_HasRank<2>]>;
def Graft_Matrix : Graft_TensorOf<Graft_Floats, "static matrix", [Graft_IsStatic, Graft_HasRank<2>]>;
def Graft_F32Matrix : Graft_TensorOf<[F32], "static matrix", [Graft_IsStatic, Graft_HasRank<2>]>;
def Graft_Vector : Graft_TensorOf<Graft_Floats, "static vector", [Graft_IsStatic, Graft_HasRank<1>]>;

// Unlike `Graft_Scalar` it is not one fixed type, since it may have a sharding.
def Graft_Loss : Graft_TensorOf<[F32], "scalar tensor", [Graft_HasRank<0>]>;

class Graft_ScalarOf<Type element, string getter>
    : Graft_TensorOf<[element], "scalar tensor", [Graft_HasRank<0>]>,
      BuildableType<"::mlir::RankedTensorType::get({}, $_builder." # getter # "())">;
def Graft_Scalar : Graft_ScalarOf<F32, "getF32Type">;
def Graft_Counter : Graft_ScalarOf<I32, "getI32Type">;

class Graft_RealAttr<string condition, string summary> : ConfinedAttr<F64Attr, [AttrConstraint<
    CPred<"[](double x) { return std::isfinite(x) && " # condition #
          "; }(::llvm::cast<::mlir::FloatAttr>($_self).getValueAsDouble())">, summary>]> {
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}
def Graft_FiniteAttr : Graft_RealAttr<"true", "that is finite">;
def Graft_NonNegativeAttr : Graft_RealAttr<"x >= 0", "that is not negative">;
def Graft_ProbabilityAttr : Graft_RealAttr<"x >= 0 && x < 1", "in [0, 1)">;

def Graft_F32ElementsAttr : ElementsAttrBase<
    And<[CPred<"::llvm::isa<::mlir::DenseElementsAttr>($_self)">,
         CPred<"::llvm::cast<::mlir::DenseElementsAttr>($_self).getElementType().isF32()">]>,
    "dense f32 elements"> {
  let storageType = "::mlir::DenseElementsAttr";
  let returnType = "::mlir::DenseElementsAttr";
  let convertFromStorage = "$_self";
}

class Graft_IntAttr<int minimum> : ConfinedAttr<I64Attr, [IntMinValue<minimum>]> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}

#endif // GRAFT_DIALECT_BASE_TD
