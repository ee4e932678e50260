// What stands for each of Graft's types.

#ifndef GRAFT_LIB_CONVERSION_LOWER_TYPES_H
#define GRAFT_LIB_CONVERSION_LOWER_TYPES_H

#include "mlir/IR/BuiltinOps.h"

namespace graft::lowering {

/// Null for a type that nothing upstream stands for.
mlir::Type lowerType(mlir::Type type);

/// Whether ops see more change than the loss of an encoding: the rows, and packed weights.
bool changesElements(mlir::Type type);

/// An operand whose elements change is a cast of the tensor that stands for it.
inline mlir::Value loweredFormOf(mlir::Value operand) {
  auto cast = operand.getDefiningOp<mlir::UnrealizedConversionCastOp>();
  return cast ? cast.getInputs().front() : operand;
}

/// Those of its operands, then those of its results.
llvm::SmallVector<mlir::Type> getAllTypes(mlir::Operation *op);

/// Whether the token dim is a tensor-parallel rank's share.
bool isTokenShare(mlir::Type type);
bool isRouted(mlir::Type type);

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_TYPES_H
