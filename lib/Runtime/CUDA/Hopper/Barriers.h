// How the warps and blocks of a Hopper kernel wait for each other, and for bulk copies.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_BARRIERS_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_BARRIERS_H

#include "Device.h"

namespace graft::runtime::cuda::hopper {

/// An `mbarrier` in shared memory. A phase ends when all its arrivals, and all the bytes that they
/// announced, have come.
struct Barrier {
  uint64_t state;
};

} // namespace graft::runtime::cuda::hopper

#ifndef __CUDACC__
#include "Emulation/Hopper/Barriers.h"
#else

namespace graft::runtime::cuda::hopper {

__device__ inline uint32_t sharedAddress(const void *pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Other threads may use it after the next `syncCluster` or `__syncthreads`.
__device__ inline void initBarrier(Barrier &barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;\n"
               "fence.mbarrier_init.release.cluster;" ::"r"(sharedAddress(&barrier)),
               "r"(arrivals)
               : "memory");
}

__device__ inline void arrive(Barrier &barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(sharedAddress(&barrier))
               : "memory");
}

/// Arrives at the barrier that lies in the same place in one of the cluster's blocks.
__device__ inline void arriveInBlock(Barrier &barrier, int block) {
  asm volatile("{\n.reg .b32 remote;\n"
               "mapa.shared::cluster.u32 remote, %0, %1;\n"
               "mbarrier.arrive.shared::cluster.b64 _, [remote];\n}" ::"r"(sharedAddress(&barrier)),
               "r"(block)
               : "memory");
}

__device__ inline void arriveExpecting(Barrier &barrier, int bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(sharedAddress(&barrier)),
      "r"(bytes)
      : "memory");
}

/// Waits until the phase of that parity is over. On a new barrier, an odd one has just ended.
__device__ inline void awaitPhase(Barrier &barrier, int parity) {
  asm volatile("{\n.reg .pred done;\nagain:\n"
               "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
               "@!done bra again;\n}" ::"r"(sharedAddress(&barrier)),
               "r"(parity)
               : "memory");
}

/// The block's numbered barriers, from 1 to 15. `threads` counts those that wait and that signal.
__device__ inline void awaitSignal(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}
__device__ inline void sendSignal(int number, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

/// `__syncthreads` for all blocks of the cluster.
__device__ inline void syncCluster() {
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

} // namespace graft::runtime::cuda::hopper

#endif // __CUDACC__
#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_BARRIERS_H
