// Matrices in a warp's registers, laid out as the tensor cores leave their sums.

#ifndef GRAFT_LIB_RUNTIME_CUDA_WARPMATRIX_H
#define GRAFT_LIB_RUNTIME_CUDA_WARPMATRIX_H

#include "Device.h"

namespace graft::runtime::cuda {

/// The lanes that share a row of a `WarpMatrix`.
inline constexpr int kQuad = 4;

/// Where a lane's `WarpMatrix::at[i][j]` lies in the whole matrix.
__device__ inline int rowOf(int i) { return i * 8 + lane() / kQuad; }
__device__ inline int columnOf(int j) { return j / 2 * 8 + lane() % kQuad * 2 + j % 2; }

template <int Rows, int Columns> struct WarpMatrix {
  static constexpr int kLaneRows = Rows / 8;
  static constexpr int kLaneColumns = Columns / kQuad;

  float at[kLaneRows][kLaneColumns];

  /// Calls `body(element, i, j)` for each of this lane's elements.
  template <typename Body> __device__ void forEach(const Body &body) {
    repeat<kLaneRows>([&](int i) { repeat<kLaneColumns>([&](int j) { body(at[i][j], i, j); }); });
  }

  /// One of the 16 x 16 squares in bf16, as tensor cores take a left factor.
  __device__ void roundSquare(int band, int strip, uint32_t (&pairs)[4]) const {
    repeat<4>([&](int part) {
      pairs[part] = roundPair(&at[2 * band + part % 2][4 * strip + part / 2 * 2]);
    });
  }
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_WARPMATRIX_H
