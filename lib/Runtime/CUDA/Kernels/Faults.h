#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_FAULTS_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_FAULTS_H

#include "CUDA/Context.h"
#include "CUDA/Device.h"

namespace graft::runtime::cuda {

/// Keeps the first fault that any thread reports.
__device__ __forceinline__ void report(Fault *fault, Fault::Kind kind, int32_t value,
                                       int64_t entries) {
  if (atomicCAS(&fault->kind, static_cast<int32_t>(Fault::None), static_cast<int32_t>(kind)) ==
      Fault::None) {
    fault->value = value;
    fault->entries = entries;
  }
}

/// Whether it is one of `entries`. Reports it otherwise.
__device__ __forceinline__ bool checkIndex(int32_t index, int64_t entries, Fault *fault) {
  if (index >= 0 && index < entries)
    return true;
  report(fault, Fault::Index, index, entries);
  return false;
}

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_FAULTS_H
