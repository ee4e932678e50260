#ifndef GRAFT_DIALECT_INTERFACES_TD
#define GRAFT_DIALECT_INTERFACES_TD

include "mlir/IR/OpBase.td"

class Graft_OpInterface<string name> : OpInterface<name> {
  let cppNamespace = "::graft";
}

def Graft_DifferentiableOpInterface : Graft_OpInterface<"DifferentiableOpInterface"> {
  let description = "An op with a reverse-mode derivative rule.";
  let methods = [
    InterfaceMethod<[{
        Builds the gradients of the operands that `adjoints` asks for, from those of the results.
        The rule may use any value of the forward pass; what it uses is saved.
      }],
      "::llvm::LogicalResult", "differentiate", (ins "::graft::Adjoints &":$adjoints)>,
    InterfaceMethod<[{
        Lets an op form gradients during the forward pass. Returns the op that takes this one's
        place, with the same leading results, or this one. Active values need a gradient.
      }],
      "::mlir::Operation *", "augmentForward",
      (ins "::mlir::OpBuilder &":$builder, "::llvm::function_ref<bool(::mlir::Value)>":$isActive),
      "", "return $_op;">,
  ];
}

def Graft_ShardableOpInterface : Graft_OpInterface<"ShardableOpInterface"> {
  let description = "An op that says how its work can be divided among ranks.";
  let methods = [
    InterfaceMethod<"Lists the dims that are divided together, and the operands that it is linear in.",
      "void", "describeSharding", (ins "::graft::ShardingRule &":$rule)>,
    InterfaceMethod<[{
        Sets the attributes of `local`, a copy of this op that works on the parts of `rank`.
      }],
      "void", "adaptToRank", (ins "::mlir::Operation *":$local, "int64_t":$rank), "", "return;">,
  ];
}

def Graft_InPlaceOpInterface : Graft_OpInterface<"InPlaceOpInterface"> {
  let description = "An op whose kernels can write a result over an operand of the same type.";
  let methods = [
    InterfaceMethod<"The operands that the result may overwrite, the best first. Some may be null.",
      "::llvm::SmallVector<::mlir::Value, 2>", "getOverwritableOperands",
      (ins "unsigned":$resultIndex)>,
  ];
}

def Graft_AccumulatingOpInterface : Graft_OpInterface<"AccumulatingOpInterface"> {
  let description = "An op that can add another tensor to its result as it writes it.";
  let methods = [
    InterfaceMethod<"The optional addend, of the result's type.",
      "::mlir::MutableOperandRange", "getAddendMutable">,
  ];
}

def Graft_RandomOpInterface : Graft_OpInterface<"RandomOpInterface"> {
  let description = [{
    An op that drops elements at random. Its mask follows from the seed, the step, the example, the
    site and the element's place in its sequence, so packing and recomputation cannot change it.
  }];
  let methods = [
    InterfaceMethod<"Tells this op's mask from the others'.", "int64_t", "getSite">,
    InterfaceMethod<"Zero turns dropout off.", "void", "setProbability",
      (ins "double":$probability)>,
  ];
}

def Graft_TokenMixerOpInterface : Graft_OpInterface<"TokenMixerOpInterface"> {
  let description = [{
    An op through which a token sees others of its sequence, or such an op's gradient. A block of
    the model has one, so recomputation, pipelines, ZeRO and offloading count blocks by them. Ranks
    cannot divide its tokens.
  }];
  let methods = [
    InterfaceMethod<"The most tensor-parallel ranks that can divide it.", "int64_t", "countHeads">,
  ];
}

def Graft_CostOpInterface : Graft_OpInterface<"CostOpInterface"> {
  let description = "An op with matmuls over the tokens. Every other op must say `Graft_NoFlops`.";
  let methods = [InterfaceMethod<"That of this op's shapes.", "::graft::Cost", "getCost">];
}

def Graft_WeightMatmulOpInterface : Graft_OpInterface<"WeightMatmulOpInterface"> {
  let description = "An op that multiplies each token by weights, which may be quantized.";
  let methods = [
    InterfaceMethod<"The weights.", "::mlir::OperandRange", "getMatmulWeights">,
    InterfaceMethod<"Whether they are `[out, in]`, as a linear layer's are.", "bool",
      "transposesWeights">,
    InterfaceMethod<"The layers that it stands for. Adapters and gradients have none.",
      "::llvm::SmallVector<::mlir::StringAttr, 1>", "getModulePaths">,
  ];
}

def Graft_TokenLossOpInterface : Graft_OpInterface<"TokenLossOpInterface"> {
  let description = "An op that gives each token's loss, and ignores the tokens without a label.";
  let methods = [
    InterfaceMethod<"The labels.", "::mlir::TypedValue<::mlir::RankedTensorType>", "getLabels">,
    InterfaceMethod<"See `cross_entropy`.", "void", "setLabelSmoothingAttr",
      (ins "::mlir::FloatAttr":$share)>,
    InterfaceMethod<"See `cross_entropy`.", "void", "setZLossAttr",
      (ins "::mlir::FloatAttr":$weight)>,
  ];
}

def Graft_CommunicatingOpInterface : Graft_OpInterface<"CommunicatingOpInterface"> {
  let description = "An op in which other ranks may take part.";
  let methods = [
    InterfaceMethod<"The axis along which they do, or `Axis::None`.", "::graft::Axis",
      "getCommunicationAxis">,
    InterfaceMethod<"Whether `peer`, an op of this kind on another rank, is its counterpart.",
      "bool", "matchesPeer", (ins "::mlir::Operation *":$peer)>,
  ];
}

def Graft_SlotWriterOpInterface : Graft_OpInterface<"SlotWriterOpInterface"> {
  let description = "An op that changes parameters or states. `Graft_ChangesSlots` implements it.";
  let methods = [
    InterfaceMethod<"In the order of its instruction's outputs.",
      "::llvm::SmallVector<::mlir::FlatSymbolRefAttr, 4>", "getChangedSlots">,
  ];
}

def Graft_SlotOpInterface : Graft_OpInterface<"SlotOpInterface"> {
  let description = "A named tensor that outlives a step.";
  let methods = [
    InterfaceMethod<"The type of what it holds.", "::mlir::Type", "getType">,
  ];
}

// Unlike MLIR's SameOperandsAndResultShape, it does not let the token dim pass for a static one.
def Graft_SameShapes : NativeOpTrait<"SameShapes"> { let cppNamespace = "::graft"; }
// The op runs on a plain kernel; `graft-report-primitives` points out those that no pattern claimed.
def Graft_Primitive : NativeOpTrait<"Primitive"> { let cppNamespace = "::graft"; }
// Its float operands with a token dim, and its first result, have the compute type.
def Graft_ComputeTyped : NativeOpTrait<"ComputeTyped"> { let cppNamespace = "::graft"; }
// The results keep their types, whatever the compute type.
def Graft_FullPrecision : NativeOpTrait<"FullPrecision"> { let cppNamespace = "::graft"; }
// It treats each token alone, apart from summing over them, so it can run on a tile of the tokens.
def Graft_Tokenwise : NativeOpTrait<"Tokenwise"> { let cppNamespace = "::graft"; }
// It is the nonlinearity of a feed-forward block, as `gated` is. The block can then be tiled, and
// the op's result can be computed again instead of being saved.
def Graft_ActivationFunction : NativeOpTrait<"ActivationFunction"> { let cppNamespace = "::graft"; }
// It has no matmul over the tokens, so its time is that of moving memory.
def Graft_NoFlops : NativeOpTrait<"NoFlops"> { let cppNamespace = "::graft"; }
// It only names memory that exists, so a program has no instruction for it.
def Graft_NoInstruction : NativeOpTrait<"NoInstruction"> { let cppNamespace = "::graft"; }
// Its tensors have one extent. Every op has this, unless it is declared with `changesExtent`.
def Graft_SameExtent : NativeOpTrait<"SameExtent"> { let cppNamespace = "::graft"; }

//===----------------------------------------------------------------------===//
// Facts that both the compiler's ops and the runtime's readers are generated from
//===----------------------------------------------------------------------===//

// The optional operand `addend` has the type of `result`.
def Graft_AddendIsLikeResult : NativeOpTrait<"AddendIsLikeResult"> { let cppNamespace = "::graft"; }

// `getAdapterInput` for `adapter_input`.
class Graft_Getter<string name> {
  string text = "get" # !foldl("_" # name,
    ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n", "o", "p", "q", "r", "s",
     "t", "u", "v", "w", "x", "y", "z"], done, letter, !subst("_" # letter, !toupper(letter), done));
}

class Graft_ListOfGetters<list<string> names, string suffix = ""> {
  string text = "{" # !interleave(!foreach(name, names, Graft_Getter<name>.text # suffix # "()"), ", ") # "}";
}

// Pairs of a tensor and a letter for each of its last dims. Dims with one letter have one size.
class Graft_Dims<list<list<string>> tensors> : NativeOpTrait<"HasNamedDims", [],
    "::llvm::SmallVector<::graft::TensorWithDims, 8> getNamedDims() { return {" #
    !interleave(!foreach(tensor, tensors, "{\"" # tensor[0] # "\", " #
      Graft_Getter<tensor[0]>.text # "(), \"" # tensor[1] # "\"}"), ", ") # "}; }"> {
  let cppNamespace = "::graft";
  list<list<string>> dims = tensors;
}

class Graft_OverwritesTrait<list<list<string>> operands> : NativeOpTrait<"Overwrites", [],
    "::llvm::SmallVector<::mlir::Value, 2> getOverwritableOperands(unsigned result) {" #
    " const ::llvm::SmallVector<::mlir::Value, 2> operands[] = {" #
    !interleave(!foreach(names, operands, Graft_ListOfGetters<names>.text), ", ") #
    "}; return operands[result]; }"> {
  let cppNamespace = "::graft";
  list<list<string>> overwritten = operands;
}

// For each result, the operands that every kernel can write it over, the best first.
class Graft_Overwrites<list<list<string>> operands>
    : TraitList<[Graft_InPlaceOpInterface, Graft_OverwritesTrait<operands>]>;

class Graft_ChangesSlotsTrait<list<string> names, Type type> : NativeOpTrait<"ChangesSlots", [],
    "::llvm::SmallVector<::mlir::FlatSymbolRefAttr, 4> getChangedSlots() { return " #
    Graft_ListOfGetters<names, "Attr">.text # "; }"> {
  let cppNamespace = "::graft";
  list<string> slots = names;
  Type slotType = type;
}

// These attributes name slots that the op changes. They are its instruction's last outputs.
class Graft_ChangesSlots<list<string> names, Type type>
    : TraitList<[Graft_SlotWriterOpInterface, Graft_ChangesSlotsTrait<names, type>]>;

// The variadic result `gradients` has those of the operands that the attribute `wrt` picks from
// these, in this order.
class Graft_Gradients<list<string> names> : NativeOpTrait<"GivesGradients", [],
    "::llvm::SmallVector<::graft::NamedValue, 8> getGradientCandidates() {" #
    " return ::graft::keepPresent({" #
    !interleave(!foreach(name, names, "{\"" # name # "\", " # Graft_Getter<name>.text # "()}"), ", ") #
    "}); }"> {
  let cppNamespace = "::graft";
  list<string> candidates = names;
}

#endif // GRAFT_DIALECT_INTERFACES_TD
