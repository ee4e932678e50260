// Copies of a box of a four-dimensional tensor, between device and shared memory, that one thread
// starts and the tensor memory accelerator carries out. What lies outside the tensor is read as
// zeros, and is not written.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_BULKCOPIES_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_BULKCOPIES_H

#include "Hopper/Barriers.h"

#include <cuda.h>

#ifndef __CUDACC__
#include "Emulation/Hopper/BulkCopies.h"
#else

namespace graft::runtime::cuda::hopper {

/// `map` must be a `__grid_constant__` parameter. All of the box's bytes count at `barrier`.
__device__ inline void loadBox(void *shared, const CUtensorMap &map, int4 corner,
                               Barrier &barrier) {
  asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(sharedAddress(shared)),
               "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w),
               "r"(sharedAddress(&barrier))
               : "memory");
}

/// The same, to the same places in each of the cluster's first `blocks`.
__device__ inline void loadBoxForBlocks(void *shared, const CUtensorMap &map, int4 corner,
                                        Barrier &barrier, int blocks) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(sharedAddress(shared)),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w),
      "r"(sharedAddress(&barrier)), "h"(static_cast<uint16_t>((1 << blocks) - 1))
      : "memory");
}

/// Lets bulk copies see what the calling thread wrote to shared memory.
__device__ inline void publishSharedWrites() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void storeBox(const void *shared, const CUtensorMap &map, int4 corner) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], "
               "[%0];\n"
               "cp.async.bulk.commit_group;" ::"r"(sharedAddress(shared)),
               "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w)
               : "memory");
}

/// Waits until all but the calling thread's last `Left` stores have read their shared memory.
template <int Left> __device__ inline void awaitStores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Left) : "memory");
}

} // namespace graft::runtime::cuda::hopper

#endif // __CUDACC__
#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_BULKCOPIES_H
