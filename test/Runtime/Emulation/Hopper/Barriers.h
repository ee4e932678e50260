// The host's twins of the wrappers in lib/Runtime/CUDA/Hopper/Barriers.h.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_HOPPER_BARRIERS_H
#define GRAFT_TEST_RUNTIME_EMULATION_HOPPER_BARRIERS_H

#include <cstdint>
#include <functional>

namespace graft::runtime::cuda::hopper {

struct Barrier;

uint32_t sharedAddress(const void *pointer);
void initBarrier(Barrier &barrier, int arrivals);
void arrive(Barrier &barrier);
void arriveInBlock(Barrier &barrier, int block);
void arriveExpecting(Barrier &barrier, int bytes);
void awaitPhase(Barrier &barrier, int parity);
void awaitSignal(int number, int threads);
void sendSignal(int number, int threads);
void syncCluster();

} // namespace graft::runtime::cuda::hopper

namespace graft::runtime::cuda::emulation {

/// Runs `land` only once a thread waits at `barrier`, and then counts `bytes` there.
void landAt(hopper::Barrier &barrier, int bytes, std::function<void()> land);

/// The same place as `own`, in the shared memory of one of the cluster's blocks.
void *placeInBlock(void *own, int block);

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_HOPPER_BARRIERS_H
