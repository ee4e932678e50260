// What the optimizer needs on a mesh: summed gradients, and a norm that counts each element once.

#ifndef GRAFT_LIB_TRANSFORMS_OPTIMIZER_MESHGRADIENTS_H
#define GRAFT_LIB_TRANSFORMS_OPTIMIZER_MESHGRADIENTS_H

#include "graft/Dialect/Ops.h"

namespace graft {

/// Adds `@reduce` to a rank's module, unless no other rank has a term of any of its `gradients`.
mlir::LogicalResult addReduce(mlir::SymbolTable &symbols, llvm::ArrayRef<StateOp> gradients,
                              int64_t bucketBytes);

/// The norm of the whole model's gradient, once `@reduce` has run. All ranks get the same bits.
mlir::Value buildGradientNorm(mlir::ImplicitLocOpBuilder &builder, const mlir::SymbolTable &symbols,
                              llvm::ArrayRef<StateOp> gradients);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_OPTIMIZER_MESHGRADIENTS_H
