// Chooses a mesh and the settings that fit a memory budget. See docs/internals/cost-models.md.

#ifndef GRAFT_PLANNER_PLANNER_H
#define GRAFT_PLANNER_PLANNER_H

#include "graft/Planner/Choice.h"
#include "graft/Planner/Job.h"
#include "graft/Transforms/Passes.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace graft::planner {

struct Plan {
  Choice choice;
  /// The graph after the train pipeline, with that choice.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// Its translation, for the runtime.
  std::string program;
};

/// Compiles copies of `graph`, a valid exported module, until it knows the fastest that fits. The
/// axes and settings that were given a value in `options` keep it.
///
/// Only the chosen candidate's diagnostics are emitted. Returns nothing, after an error, for bad
/// input. A budget that is too small is no error: see `Choice::shortfall`.
std::optional<Plan> findPlan(mlir::ModuleOp graph, const TrainPipelineOptions &options,
                             const Request &request, const TrainPipelineHooks &hooks = {});

} // namespace graft::planner

#endif // GRAFT_PLANNER_PLANNER_H
