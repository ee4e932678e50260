// The first half of graft-partition: which static dims are split.

#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_SPLITPROPAGATION_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_SPLITPROPAGATION_H

#include "graft/Dialect/ShardingRule.h"

namespace graft {

struct SplitPlan {
  /// The ops that work on parts of a factor.
  llvm::DenseMap<mlir::Operation *, Division> divisions;
  /// A parameter that is absent or null is replicated.
  llvm::DenseMap<ParameterOp, ShardingAttr> parameters;
  /// The shardings that annotations ask of results.
  llvm::DenseMap<mlir::Value, ShardingAttr> requests;
};

/// Spreads splits through the ops' rules, in both directions: first from annotations, and then from
/// each factor that an op prefers to have split. `ops` are those of all functions, in order, with
/// `@backward` unlinked.
std::optional<SplitPlan> propagateSplits(mlir::ModuleOp module,
                                         llvm::ArrayRef<mlir::Operation *> ops, int64_t ranks);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_SPLITPROPAGATION_H
