// An all-to-all is a transfer to and from each other rank, on any transport.

#ifndef GRAFT_LIB_RUNTIME_EXECUTION_ALLTOALL_H
#define GRAFT_LIB_RUNTIME_EXECUTION_ALLTOALL_H

#include "graft/Runtime/Communicator.h"
#include "graft/Runtime/Program.h"

namespace graft::runtime {

/// `request` has the instruction's operands, with their extents. Throws `InputError`.
std::unique_ptr<Collective> createAllToAll(const CollectiveStart &start,
                                           const KernelRequest &request, const Program &program,
                                           Backend &backend, Communicator &communicator);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_EXECUTION_ALLTOALL_H
