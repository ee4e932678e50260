// What a rank computes in a step.

#ifndef GRAFT_LIB_RUNTIME_PLANNING_FLOPS_H
#define GRAFT_LIB_RUNTIME_PLANNING_FLOPS_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/Needs.h"
#include "graft/Runtime/Program.h"

namespace graft::runtime::planning {

Flops countFlops(const Program &program, int64_t rowTokens);

/// Of one call on the micro-batch `rows`.
double countFlops(const Instruction &instruction, const Rows &rows);
/// Without those that repeat the forward pass, as docs/guide/profiling.md defines it.
double countNecessaryFlops(const Instruction &instruction, const Rows &rows);

} // namespace graft::runtime::planning

#endif // GRAFT_LIB_RUNTIME_PLANNING_FLOPS_H
