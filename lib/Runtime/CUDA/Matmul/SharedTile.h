#ifndef GRAFT_LIB_RUNTIME_CUDA_MATMUL_SHAREDTILE_H
#define GRAFT_LIB_RUNTIME_CUDA_MATMUL_SHAREDTILE_H

#include "CUDA/TensorCore.h"

namespace graft::runtime::cuda {

/// The bf16 elements of one asynchronous copy.
inline constexpr int kChunk = sizeof(uint4) / sizeof(__nv_bfloat16);
/// The side of the tensor cores' matrices.
inline constexpr int kSquare = 16;

/// A part of a bf16 factor in shared memory. Its chunks are permuted, so that eight rows of one
/// column fall in different banks. If it `IsDepthMajor`, the matmul sums over its rows.
template <int Rows, int Columns, bool IsDepthMajor> struct SharedTile {
  static constexpr int kRowChunks = Columns / kChunk;

  __nv_bfloat16 *elements;

  __device__ __nv_bfloat16 *chunkAt(int row, int chunk) const {
    const int swizzle = kRowChunks >= 8 ? row % 8 : row * kRowChunks / 8 % kRowChunks;
    return elements + (row * Columns + (chunk ^ swizzle) * kChunk);
  }

  /// A square as `multiplyAdd` takes its left factor: the depth's halves are the outer ones.
  __device__ __forceinline__ void loadSquare(uint32_t (&pairs)[4], int square, int step) const {
    const int half = lane() / 8 % 2;
    const int depthHalf = lane() / 16;
    if constexpr (IsDepthMajor)
      loadMatrices<true>(pairs,
                         chunkAt(step * kSquare + depthHalf * 8 + lane() % 8, 2 * square + half));
    else
      loadMatrices<false>(pairs,
                          chunkAt(square * kSquare + half * 8 + lane() % 8, 2 * step + depthHalf));
  }
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_MATMUL_SHAREDTILE_H
