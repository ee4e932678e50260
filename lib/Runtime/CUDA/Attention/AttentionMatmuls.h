// Attention's two matmuls, on tensor cores and in fp32. Each is a warp's own, reads tiles in
// shared memory that have a row of `Width` features for each token, and sums in registers.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONMATMULS_H
#define GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONMATMULS_H

#include "CUDA/TensorCore.h"
#include "CUDA/WarpMatrix.h"

namespace graft::runtime::cuda::attention {

template <int Width> struct TensorCoreMatmuls {
  using Element = __nv_bfloat16;
  static constexpr int kWidth = Width;
  static constexpr int kStride = Width;
  /// The elements that span all banks of shared memory once.
  static constexpr int kBankSpan = 64;

  /// Each row permutes its 16-byte chunks, so that a column of eight of them has no bank conflict.
  __device__ static int offsetOf(int row, int column) {
    return row * kStride + (column ^ (row % 8 * 8));
  }

  /// sums += lhs · rhsᵀ
  template <int Rows, int Columns>
  __device__ static void addDots(WarpMatrix<Rows, Columns> &sums, const Element *lhs,
                                 const Element *rhs) {
    repeat<Width / 16>([&](int depth) {
      uint32_t left[Rows / 16][4];
      repeat<Rows / 16>(
          [&](int band) { loadMatrices<false>(left[band], lhs + square(down(), band, depth)); });
      repeat<Columns / 16>([&](int strip) {
        uint32_t right[4];
        loadMatrices<false>(right, rhs + square(across(), strip, depth));
        addSquares(sums, strip, left, right);
      });
    });
  }

  /// sums += weights · vectors, with the weights rounded to bf16.
  template <int Rows, int Columns, int Depth>
  __device__ static void addWeighted(WarpMatrix<Rows, Columns> &sums,
                                     const WarpMatrix<Rows, Depth> &weights,
                                     const Element *vectors) {
    repeat<Depth / 16>([&](int depth) {
      uint32_t left[Rows / 16][4];
      repeat<Rows / 16>([&](int band) { weights.roundSquare(band, depth, left[band]); });
      repeat<Columns / 16>([&](int strip) {
        uint32_t right[4];
        loadMatrices<true>(right, vectors + square(down(), depth, strip));
        addSquares(sums, strip, left, right);
      });
    });
  }

  __device__ static void storePair(Element *destination, const float *pair) {
    *reinterpret_cast<__nv_bfloat162 *>(destination) = __floats2bfloat162_rn(pair[0], pair[1]);
  }

private:
  /// This lane's address in a tile's first 16 x 16 square, for either order of its four matrices.
  __device__ static int down() { return offsetOf(lane() % 16, lane() / 16 * 8); }
  __device__ static int across() {
    return offsetOf(lane() / 16 * 8 + lane() % 8, lane() / 8 % 2 * 8);
  }
  /// The same address in another square. In this form all squares share four registers.
  __device__ static int square(int first, int row, int column) {
    int feature = column * 16;
    return (first ^ (feature % kBankSpan)) + (row * 16 * kStride + feature / kBankSpan * kBankSpan);
  }

  /// Adds to the `strip`th 16 columns.
  template <int Rows, int Columns>
  __device__ static void addSquares(WarpMatrix<Rows, Columns> &sums, int strip,
                                    const uint32_t (*left)[4], const uint32_t *right) {
    repeat<Rows / 16>([&](int band) {
      repeat<2>([&](int half) {
        int upper = 2 * band;
        int j = 4 * strip + 2 * half;
        multiplyAdd(&sums.at[upper][j], &sums.at[upper + 1][j], left[band], &right[half << 1]);
      });
    });
  }
};

template <int Width> struct FloatMatmuls {
  using Element = float;
  static constexpr int kWidth = Width;
  /// Neighbouring rows start in different banks.
  static constexpr int kStride = Width + 4;

  __device__ static int offsetOf(int row, int column) { return row * kStride + column; }

  template <int Rows, int Columns>
  __device__ static void addDots(WarpMatrix<Rows, Columns> &sums, const float *lhs,
                                 const float *rhs) {
#pragma unroll 2
    for (int depth = 0; depth < Width; depth += 4)
      sums.forEach([&](float &sum, int i, int j) {
        float4 left = *reinterpret_cast<const float4 *>(lhs + offsetOf(rowOf(i), depth));
        float4 right = *reinterpret_cast<const float4 *>(rhs + offsetOf(columnOf(j), depth));
        sum = sum + left.x * right.x + left.y * right.y + left.z * right.z + left.w * right.w;
      });
  }

  /// The lanes of a quad take turns to hand their weights to the others.
  template <int Rows, int Columns, int Depth>
  __device__ static void addWeighted(WarpMatrix<Rows, Columns> &sums,
                                     const WarpMatrix<Rows, Depth> &weights, const float *vectors) {
#pragma unroll 1
    for (int giver = 0; giver < kQuad; ++giver)
      repeat<Depth / kQuad>([&](int k) {
        float given[Rows / 8];
        repeat<Rows / 8>([&](int i) {
          given[i] = __shfl_sync(kAllLanes, weights.at[i][k], lane() / kQuad * kQuad + giver);
        });
        const float *vector = vectors + offsetOf(k / 2 * 8 + giver * 2 + k % 2, 0);
        repeat<Columns / 8>([&](int pair) {
          int j = 2 * pair;
          float2 features = *reinterpret_cast<const float2 *>(vector + columnOf(j));
          repeat<Rows / 8>([&](int i) {
            sums.at[i][j] += given[i] * features.x;
            sums.at[i][j + 1] += given[i] * features.y;
          });
        });
      });
  }

  __device__ static void storePair(float *destination, const float *pair) {
    *reinterpret_cast<float2 *>(destination) = {pair[0], pair[1]};
  }
};

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONMATMULS_H
