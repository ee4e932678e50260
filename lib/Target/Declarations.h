// What a program declares, so that the runtime need not know its ops: the mesh, the objective,
// extents and costs.

#ifndef GRAFT_LIB_TARGET_DECLARATIONS_H
#define GRAFT_LIB_TARGET_DECLARATIONS_H

#include "Json.h"

#include "graft/Dialect/MemoryPlan.h"
#include "graft/Dialect/Objective.h"

namespace graft {

Json describeMesh(const Mesh &mesh);
Json describeExtent(const Extent &extent);

/// With the metrics of all ranks. Nothing, after an error, if they disagree or are too many.
std::optional<Objective> collectObjective(mlir::ModuleOp module);
Json describeObjective(const Objective &objective);

/// The costs of one rank's ops.
class CostWriter {
public:
  explicit CostWriter(mlir::ModuleOp rank);

  /// Nothing for an op without matmuls.
  std::optional<Json> describe(mlir::Operation *op) const;

private:
  bool repeatsForward(mlir::Operation *op) const;

  /// The layers whose weights are `[in, out]`, so that it is their gradient that transposes.
  llvm::DenseSet<mlir::Location> untransposedLayers;
};

} // namespace graft

#endif // GRAFT_LIB_TARGET_DECLARATIONS_H
