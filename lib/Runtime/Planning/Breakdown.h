// A rank's memory, by what it is for.

#ifndef GRAFT_LIB_RUNTIME_PLANNING_BREAKDOWN_H
#define GRAFT_LIB_RUNTIME_PLANNING_BREAKDOWN_H

#include "DryRun.h"
#include "Liveness.h"

#include "graft/Runtime/Plan.h"

namespace graft::runtime::planning {

/// As `RankNeeds` describes them.
struct Breakdown {
  MemoryParts memory, hostMemory;
};

/// What is known of a rank before it runs.
struct RankSizes {
  Allocations allocations;
  Backend::Overhead overhead;
  int64_t communicationBytes = 0;
  int64_t snapshotBytes = 0;
  int64_t programTextBytes = 0;
};

/// `programs` are all of the mesh's, and `program` is one of them.
Breakdown breakDown(const PlanRequest &request, const std::vector<Program> &programs,
                    const Program &program, const RankSizes &sizes);

} // namespace graft::runtime::planning

#endif // GRAFT_LIB_RUNTIME_PLANNING_BREAKDOWN_H
