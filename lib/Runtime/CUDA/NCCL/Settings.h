// How NCCL is set up, so that a run repeats its bits and its memory stays within the plan.

#ifndef GRAFT_LIB_RUNTIME_CUDA_NCCL_SETTINGS_H
#define GRAFT_LIB_RUNTIME_CUDA_NCCL_SETTINGS_H

#include "graft/Runtime/Communicator.h"

#include <nccl.h>

namespace graft::runtime::cuda::nccl {

/// Sets what NCCL takes only from the environment, unless the user has. NCCL reads each variable
/// once, so this must come before any call to it.
void setDefaultVariables();

/// The same on all of the group's ranks, which must all call it.
ncclConfig_t agreeOnConfig(const RankGroup &group, World &world);

} // namespace graft::runtime::cuda::nccl

#endif // GRAFT_LIB_RUNTIME_CUDA_NCCL_SETTINGS_H
