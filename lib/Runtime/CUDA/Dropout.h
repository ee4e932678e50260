// The masks of dropout, which are the CPU's.

#ifndef GRAFT_LIB_RUNTIME_CUDA_DROPOUT_H
#define GRAFT_LIB_RUNTIME_CUDA_DROPOUT_H

#include "Context.h"
#include "Device.h"
#include "Operands/Dropout.h"

namespace graft::runtime::cuda {

/// What element `index` under `key` is multiplied by.
__device__ __forceinline__ float dropoutFactor(DropoutRate rate, uint64_t key, uint32_t index) {
  const uint32_t bits =
      getDropoutBits(static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32), index);
  return bits >= rate.threshold ? rate.scale : 0;
}

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_DROPOUT_H
