// Copies of a box of a five-dimensional tensor, between device and shared memory, that one thread
// starts and the tensor memory accelerator carries out. What lies outside the tensor is read as
// zeros, and is not written.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_BULKCOPIES_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_BULKCOPIES_H

#include "Hopper/Barriers.h"

#include <cuda.h>

namespace graft::runtime::cuda::hopper {

inline constexpr int kMapRank = 5;

/// A box's first element.
struct Corner {
  int at[kMapRank];
};

} // namespace graft::runtime::cuda::hopper

#ifndef __CUDACC__
#include "Emulation/Hopper/BulkCopies.h"
#else

namespace graft::runtime::cuda::hopper {

/// `map` must be a `__grid_constant__` parameter. All of the box's bytes count at `barrier`.
__device__ inline void loadBox(void *shared, const CUtensorMap &map, Corner corner,
                               Barrier &barrier) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%2, %3, %4, %5, %6}], [%7];" ::"r"(sharedAddress(shared)),
               "l"(&map), "r"(corner.at[0]), "r"(corner.at[1]), "r"(corner.at[2]),
               "r"(corner.at[3]), "r"(corner.at[4]), "r"(sharedAddress(&barrier))
               : "memory");
}

/// The same, to the same places in each of the cluster's first `blocks`.
__device__ inline void loadBoxForBlocks(void *shared, const CUtensorMap &map, Corner corner,
                                        Barrier &barrier, int blocks) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
               ".multicast::cluster [%0], [%1, {%2, %3, %4, %5, %6}], [%7], %8;" ::"r"(
                   sharedAddress(shared)),
               "l"(&map), "r"(corner.at[0]), "r"(corner.at[1]), "r"(corner.at[2]),
               "r"(corner.at[3]), "r"(corner.at[4]), "r"(sharedAddress(&barrier)),
               "h"(static_cast<uint16_t>((1 << blocks) - 1))
               : "memory");
}

/// Orders the calling thread's reads and writes of shared memory before later bulk copies.
__device__ inline void fenceBulkCopies() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void storeBox(const void *shared, const CUtensorMap &map, Corner corner) {
  asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5, %6}], "
               "[%0];\n"
               "cp.async.bulk.commit_group;" ::"r"(sharedAddress(shared)),
               "l"(&map), "r"(corner.at[0]), "r"(corner.at[1]), "r"(corner.at[2]),
               "r"(corner.at[3]), "r"(corner.at[4])
               : "memory");
}

/// Waits until all but the calling thread's last `Left` stores have read their shared memory.
template <int Left> __device__ inline void awaitStores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Left) : "memory");
}

} // namespace graft::runtime::cuda::hopper

#endif // __CUDACC__
#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_BULKCOPIES_H
