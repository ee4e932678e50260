// The time of a step on nominal hardware. It only ranks candidates against each other.

#ifndef GRAFT_LIB_PLANNER_STEPTIME_H
#define GRAFT_LIB_PLANNER_STEPTIME_H

#include "Task.h"

#include <span>

namespace graft::planner {

/// Those that the runtime cuts a step into at least, to keep a pipeline busy.
int64_t countMicroBatchesToFill(const Mesh &mesh);

Step describeStep(const Task &task, const Candidate &candidate);

/// The slowest rank sets the pace. Only the overlap of a dual batch is credited.
double estimateStepSeconds(const Task &task, const Candidate &candidate,
                           std::span<const runtime::Work> ranks);

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_STEPTIME_H
