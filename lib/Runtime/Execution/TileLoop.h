// `for_tiles`, which is the same on every back end.

#ifndef GRAFT_LIB_RUNTIME_EXECUTION_TILELOOP_H
#define GRAFT_LIB_RUNTIME_EXECUTION_TILELOOP_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/Program.h"

namespace graft::runtime {

/// Gives the request for an instruction, with its buffers resolved.
using RequestMaker = std::function<KernelRequest(const Instruction &)>;

/// `loop` has a body. Throws `InputError`.
std::unique_ptr<Kernel> createTileLoop(const Instruction &loop, Backend &backend,
                                       const RequestMaker &makeRequest);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_EXECUTION_TILELOOP_H
