#ifndef GRAFT_LIB_RUNTIME_CUDA_NCCL_COMMUNICATOR_H
#define GRAFT_LIB_RUNTIME_CUDA_NCCL_COMMUNICATOR_H

#include "CUDA/Context.h"

#include "graft/Runtime/Communicator.h"

namespace graft::runtime::cuda::nccl {

/// The arguments must outlive it. `world` carries only what connecting needs.
std::unique_ptr<Communicator> createCommunicator(Context &context, World &world);

} // namespace graft::runtime::cuda::nccl

#endif // GRAFT_LIB_RUNTIME_CUDA_NCCL_COMMUNICATOR_H
