// The dialect's ops, with their traits and interfaces.

#ifndef GRAFT_DIALECT_OPS_H
#define GRAFT_DIALECT_OPS_H

#include "graft/Dialect/Dialect.h"
#include "graft/Dialect/Shapes.h"
#include "graft/Support/Cost.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <cmath>

namespace graft {

class Adjoints;
class ShardingRule;

/// The value is null for an optional operand that is absent.
struct NamedValue {
  llvm::StringRef name;
  mlir::Value value;
};

struct TensorWithDims {
  llvm::StringRef name;
  mlir::Value value;
  llvm::StringRef letters;
};

llvm::SmallVector<NamedValue, 8> keepPresent(llvm::ArrayRef<NamedValue> values);

mlir::LogicalResult verifySameShapes(mlir::Operation *op);
mlir::LogicalResult verifySameExtent(mlir::Operation *op);
mlir::LogicalResult verifyNamedDims(mlir::Operation *op, llvm::ArrayRef<TensorWithDims> tensors);
mlir::LogicalResult verifyAddend(mlir::Operation *op, mlir::Value addend);

// Interfaces.td describes these traits.
template <typename Op> struct SameShapes : mlir::OpTrait::TraitBase<Op, SameShapes> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) { return verifySameShapes(op); }
};
template <typename Op> struct SameExtent : mlir::OpTrait::TraitBase<Op, SameExtent> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) { return verifySameExtent(op); }
};
template <typename Op> struct HasNamedDims : mlir::OpTrait::TraitBase<Op, HasNamedDims> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    return verifyNamedDims(op, llvm::cast<Op>(op).getNamedDims());
  }
};
template <typename Op>
struct AddendIsLikeResult : mlir::OpTrait::TraitBase<Op, AddendIsLikeResult> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    return verifyAddend(op, llvm::cast<Op>(op).getAddend());
  }
};
template <typename Op> struct Overwrites : mlir::OpTrait::TraitBase<Op, Overwrites> {};
template <typename Op> struct ChangesSlots : mlir::OpTrait::TraitBase<Op, ChangesSlots> {};
template <typename Op> struct GivesGradients : mlir::OpTrait::TraitBase<Op, GivesGradients> {};
template <typename Op> struct NoFlops : mlir::OpTrait::TraitBase<Op, NoFlops> {};
template <typename Op> struct NoInstruction : mlir::OpTrait::TraitBase<Op, NoInstruction> {};
template <typename Op> struct Primitive : mlir::OpTrait::TraitBase<Op, Primitive> {};
template <typename Op> struct ComputeTyped : mlir::OpTrait::TraitBase<Op, ComputeTyped> {};
template <typename Op> struct FullPrecision : mlir::OpTrait::TraitBase<Op, FullPrecision> {};
template <typename Op> struct Tokenwise : mlir::OpTrait::TraitBase<Op, Tokenwise> {};
template <typename Op>
struct ActivationFunction : mlir::OpTrait::TraitBase<Op, ActivationFunction> {};

} // namespace graft

#include "graft/Dialect/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "graft/Dialect/Ops.h.inc"

namespace graft {

/// Nothing for an op that says `Graft_NoFlops`.
inline Cost getCost(mlir::Operation *op) {
  auto costly = llvm::dyn_cast<CostOpInterface>(op);
  return costly ? costly.getCost() : Cost();
}

/// The value of a constant with one element.
std::optional<float> getScalarConstant(mlir::Value value);

} // namespace graft

#endif // GRAFT_DIALECT_OPS_H
