// The second half of graft-partition: every value's sharding, and the reshards between them.

#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_SHARDINGCHOICE_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_SHARDINGCHOICE_H

#include "SplitPropagation.h"

namespace graft {

/// Gives slots and results their shardings. An op that `plan` does not divide works on shares of
/// the tokens, on partial sums or on whole tensors, whichever costs least.
mlir::LogicalResult chooseShardings(mlir::ModuleOp module, llvm::ArrayRef<mlir::Operation *> ops,
                                    const SplitPlan &plan, int64_t ranks);

inline mlir::LogicalResult refuseAsUnshardable(mlir::Operation *op) {
  return op->emitOpError() << "has no sharding rule: it does not implement ShardableOpInterface";
}

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_SHARDINGCHOICE_H
