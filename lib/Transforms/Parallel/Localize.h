#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_LOCALIZE_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_LOCALIZE_H

#include "mlir/IR/BuiltinOps.h"

namespace graft {

/// Does what `graft-localize` does, if that is still to do.
mlir::LogicalResult localize(mlir::ModuleOp module);

/// Localizes, and then runs `action` on each rank's module until it fails. Ranks run in parallel.
mlir::LogicalResult forEachRank(mlir::ModuleOp module,
                                llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp)> action);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_LOCALIZE_H
