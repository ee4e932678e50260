// The harness as kernels, and the code that launches them, see it.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_LAUNCH_H
#define GRAFT_TEST_RUNTIME_EMULATION_LAUNCH_H

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

// One thread runs at a time, so these need not be thread-local.
inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;

namespace graft::runtime::cuda::emulation {

inline constexpr int kLanes = 32;
inline constexpr unsigned kWholeWarp = 0xffffffff;

/// The address of a block's shared memory in its own window, after the part that CUDA keeps.
inline constexpr uint32_t kSharedStart = 1024;

struct GridShape {
  dim3 blocks;
  dim3 threads;
  size_t sharedBytes = 0;
  unsigned clusterBlocks = 1;
};

struct Grid : GridShape {
  const void *kernel;
  /// The kernel with its arguments.
  std::function<void()> runThread;
};

struct Parameter {
  size_t bytes;
  size_t alignment;
  /// Null unless the parameter is a pointer.
  const void *address;
};

cudaError_t launchGrid(Grid grid, std::span<const Parameter> parameters, cudaStream_t stream);

template <typename T> Parameter describeParameter(const T &argument) {
  if constexpr (std::is_pointer_v<T>)
    return {sizeof(void *), alignof(void *), argument};
  else
    return {sizeof(T), alignof(T), nullptr};
}

template <typename... Parameters>
cudaError_t launch(void (*kernel)(Parameters...), const GridShape &shape, cudaStream_t stream,
                   const std::type_identity_t<Parameters> &...arguments) {
  const std::array<Parameter, sizeof...(Parameters)> parameters{describeParameter(arguments)...};
  return launchGrid({shape, reinterpret_cast<const void *>(kernel), [=] { kernel(arguments...); }},
                    parameters, stream);
}

// The rest is for kernels only.

void *sharedMemory();
/// That of one of the cluster's blocks, which must still be running.
void *sharedMemoryOf(int block);
bool isInSharedMemory(const void *address, size_t bytes);
/// Ends the launch, with an error that names the thread.
[[noreturn]] void failKernel(const char *cause);

/// Counts a tile of a persistent block, for `GRAFT_EMULATED_TILE_LOG`.
void countTile();

/// `line` tells one barrier from another.
void meetBlock(int line);

/// Lets the cluster's other threads run until `isOver`, which any of them may call.
void waitUntil(const std::function<bool()> &isOver);

/// The threads that have come to a barrier, and how often it has been passed.
struct Gathering {
  int threads = 0;
  uint64_t rounds = 0;
};
Gathering &blockGathering(int number);
Gathering &clusterGathering();
int countClusterThreads();

/// Takes every lane's record, which is null outside the mask.
using Combine = void (*)(void *const *records);
/// Waits for the lanes of `mask`. The last to come runs `combine`, once for all of them.
void meetWarp(unsigned mask, void *record, Combine combine);

/// Fills `all` with the `mine` of each of the 32 lanes, in order.
void warpExchange(const void *mine, size_t bytes, void *all);
int laneIndex();

/// The destination is poisoned at once, and written only when the copy is waited for.
void startCopy(void *destination, const void *source, size_t bytes, size_t zeroBytes);
void commitCopies();
void awaitCopies(size_t groupsLeft);

/// One lane's operands of a `wgmma`. The left factor is in registers, or else has a descriptor.
struct GroupMatmul {
  float *sums;
  int columns;
  const uint32_t *lhsRegisters;
  uint64_t lhs, rhs;
  bool isDepthAcrossRows, adds;
};
using MatmulBatch = std::vector<GroupMatmul>;

/// What a thread has started, and must wait for before it ends.
struct BackgroundWork {
  std::list<std::function<void()>> stores;
  std::list<MatmulBatch> batches;
  std::optional<MatmulBatch> openBatch;

  bool isDone() const { return stores.empty() && batches.empty() && !openBatch; }
};
BackgroundWork &backgroundWork();

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_LAUNCH_H
