// How kernels share out their work, and combine what their threads found.

#ifndef GRAFT_LIB_RUNTIME_CUDA_THREADS_H
#define GRAFT_LIB_RUNTIME_CUDA_THREADS_H

#include "Elements.h"

#include <algorithm>

namespace graft::runtime::cuda {

inline constexpr int kBlockThreads = 256;
inline constexpr int kMaxBlockThreads = 1024;

/// A thread for each of `count` items, and some to spare.
inline LaunchShape overItems(int64_t count) {
  const int64_t threads = std::clamp<int64_t>(roundUp(count, kWarpSize), kWarpSize, kBlockThreads);
  const int64_t blocks = ceilDiv(count, threads);
  if (blocks > std::numeric_limits<int32_t>::max())
    throw InputError("a tensor is too large for one launch");
  return {dim3(static_cast<unsigned>(blocks)), dim3(static_cast<unsigned>(threads))};
}

__device__ __forceinline__ int64_t myItem() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

/// A warp for each of `count` items.
inline LaunchShape overWarps(int64_t count) { return overItems(count * kWarpSize); }
__device__ __forceinline__ int64_t myWarp() { return myItem() / kWarpSize; }

/// How many of the elements from `first` on, out of `total`, go into a pack.
__device__ __forceinline__ int packCount(int64_t first, int64_t total) {
  return total - first < kPackElements ? static_cast<int>(total - first) : kPackElements;
}

/// A thread's pack, in rows that are each cut into packs.
struct Place {
  int64_t row;
  int64_t column;
  /// Zero for a spare thread.
  int count;
};

inline LaunchShape overPacks(int64_t rows, int64_t width) {
  return overItems(rows * ceilDiv(width, kPackElements));
}

__device__ __forceinline__ Place myPlace(int64_t rows, int64_t width) {
  const int64_t packs = ceilDiv(width, kPackElements);
  const int64_t row = rows == 1 ? 0 : myItem() / packs;
  const int64_t column = (myItem() - row * packs) * kPackElements;
  return {row, column, row < rows && column < width ? packCount(column, width) : 0};
}

/// Calls `body(column, count)` for this thread's packs of a row that `threads` share.
template <typename Body>
__device__ __forceinline__ void forEachPack(int64_t width, int thread, int threads,
                                            const Body &body) {
  for (int64_t column = int64_t{thread} * kPackElements; column < width;
       column += int64_t{threads} * kPackElements)
    body(column, packCount(column, width));
}

/// Every lane gets the same bits, in these and in `reduceBlock`.
template <typename T, typename Combine>
__device__ __forceinline__ T reduceWarp(T value, const Combine &combine) {
  GRAFT_UNROLL
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

template <typename T> __device__ __forceinline__ T sumWarp(T value) {
  return reduceWarp(value, [](T lhs, T rhs) { return lhs + rhs; });
}

/// The shared memory that `reduceBlock` needs.
inline constexpr size_t kReductionBytes = kMaxBlockThreads / kWarpSize * sizeof(double);

template <typename T, typename Combine>
__device__ __forceinline__ T reduceBlock(T value, const Combine &combine) {
  T *byWarp = sharedMemory<T>();
  value = reduceWarp(value, combine);
  if (lane() == 0)
    byWarp[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = byWarp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp)
    value = combine(value, byWarp[warp]);
  // The next reduction writes there again.
  __syncthreads();
  return value;
}

template <typename T> __device__ __forceinline__ T sumBlock(T value) {
  return reduceBlock(value, [](T lhs, T rhs) { return lhs + rhs; });
}

/// `blocks` that can reduce, with a thread for every few of `items`.
inline LaunchShape overBlocks(int64_t blocks, int64_t items, int64_t itemsPerThread = 4) {
  const int64_t threads =
      std::clamp<int64_t>(roundUp(items / itemsPerThread, kWarpSize), kWarpSize, kMaxBlockThreads);
  return {dim3(static_cast<unsigned>(blocks)), dim3(static_cast<unsigned>(threads)),
          kReductionBytes};
}

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_THREADS_H
