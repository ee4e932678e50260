// What a module declares about its objective.

#ifndef GRAFT_DIALECT_OBJECTIVE_H
#define GRAFT_DIALECT_OBJECTIVE_H

#include "graft/Dialect/Ops.h"

namespace graft {

inline constexpr llvm::StringLiteral kObjectiveAttr = "graft.objective";

/// The columns and the normalizer of the nearest module that has a `graft.objective`, or else the
/// defaults. It has no metrics, which the `metric` ops declare.
Objective getObjective(mlir::Operation *op);

} // namespace graft

#endif // GRAFT_DIALECT_OBJECTIVE_H
