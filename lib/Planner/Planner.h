#ifndef GRAFT_LIB_PLANNER_PLANNER_H
#define GRAFT_LIB_PLANNER_PLANNER_H

#include "graft/Planner/Planner.h"

namespace graft::planner {

/// `findPlan` without its copy of `options`, which MLIR cannot make of a derived class.
std::optional<Plan> findPlanOverwriting(mlir::ModuleOp graph, TrainPipelineOptions &options,
                                        const Request &request, const TrainPipelineHooks &hooks);

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_PLANNER_H
