// The dialect's ops, with their traits and interfaces.

#ifndef GRAFT_DIALECT_OPS_H
#define GRAFT_DIALECT_OPS_H

#include "graft/Dialect/Dialect.h"
#include "graft/Dialect/Shapes.h"
#include "graft/Support/Axis.h"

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

mlir::LogicalResult verifySameShapes(mlir::Operation *op);

// Interfaces.td describes these traits.
template <typename Op> struct SameShapes : mlir::OpTrait::TraitBase<Op, SameShapes> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) { return verifySameShapes(op); }
};
template <typename Op> struct Primitive : mlir::OpTrait::TraitBase<Op, Primitive> {};
template <typename Op> struct ComputeTyped : mlir::OpTrait::TraitBase<Op, ComputeTyped> {};
template <typename Op> struct FullPrecision : mlir::OpTrait::TraitBase<Op, FullPrecision> {};
template <typename Op> struct Tokenwise : mlir::OpTrait::TraitBase<Op, Tokenwise> {};

} // namespace graft

#include "graft/Dialect/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "graft/Dialect/Ops.h.inc"

namespace graft {

/// The value of a constant with one element.
std::optional<float> getScalarConstant(mlir::Value value);

} // namespace graft

#endif // GRAFT_DIALECT_OPS_H
