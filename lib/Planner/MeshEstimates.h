#ifndef GRAFT_LIB_PLANNER_MESHESTIMATES_H
#define GRAFT_LIB_PLANNER_MESHESTIMATES_H

#include "Task.h"

#include "graft/Transforms/ModelShape.h"

namespace graft::planner {

/// Rates meshes without compiling them, by scaling what one device needs with its fastest settings.
struct MeshEstimates {
  const Task &task;
  const ModelShape &shape;
  const runtime::RankNeeds &alone;

  /// With the fastest settings.
  double getStepSeconds(const Parallelism &parallelism) const;
  /// An even share of the weights and their state. No rank gets by on less.
  double getLeastBytes(const Parallelism &parallelism) const;
};

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_MESHESTIMATES_H
