// The emulated GPUs, and the state that all stand-ins share.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_MACHINE_H
#define GRAFT_TEST_RUNTIME_EMULATION_MACHINE_H

#include "graft/Runtime/Error.h"

#include <cstdint>
#include <functional>

namespace graft::runtime::cuda::emulation {

// The limits of sm_80.
inline constexpr int kMaxBlockThreads = 1024;
inline constexpr int kMaxPlainSharedBytes = 48 << 10;
inline constexpr int kMaxHopperSharedBytes = 227 << 10;
/// Only clusters of two are emulated.
inline constexpr int kMaxClusterBlocks = 2;

int deviceCount();
/// Among the machine's GPUs, the first that this process sees. It only decides their UUIDs.
int firstDevice();
size_t deviceBytes();
/// Few by default, so that persistent kernels go round their loops on small inputs.
int multiprocessorCount();
/// As in `sm_80`. From 90 on there are clusters, and more shared memory.
int computeCapability();
inline bool isHopperOrNewer() { return computeCapability() >= 90; }
inline int maxSharedBytes() { return isHopperOrNewer() ? kMaxHopperSharedBytes : 163 << 10; }
/// How long an exchange may wait for its peers before that counts as a deadlock.
double deadlockSeconds();

/// The calling thread's.
int &currentDevice();

template <typename... Parts> void require(bool rule, const Parts &...violation) {
  if (!rule)
    throw Error(violation...);
}

/// Runs the body of a stand-in, one at a time and with access to device memory. An `Error` from it
/// is a violation. The first one sticks, as a GPU's faults do: from then on no body runs and the
/// result is false.
bool serve(const char *call, const std::function<void()> &body);
/// The same, for what must work after a violation.
void serveAlways(const std::function<void()> &body);
/// Serves `isDone` until it holds, letting other threads in between.
bool serveUntil(const char *call, const std::function<bool()> &isDone);
/// Leaves the processor to the ranks that are being waited for.
void yieldToPeers();

/// Empty if there has been none.
const std::string &violation();
void forgetViolation();

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_MACHINE_H
