#ifndef GRAFT_LIB_RUNTIME_EXECUTION_LONEKERNEL_H
#define GRAFT_LIB_RUNTIME_EXECUTION_LONEKERNEL_H

#include "graft/Runtime/Backend.h"

namespace graft::runtime {

/// Runs one instruction outside any program, on a single row of `tokens`, and waits for it.
void runAlone(Backend &backend, KernelRequest request, int64_t tokens = 0);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_EXECUTION_LONEKERNEL_H
