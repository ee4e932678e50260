// Tells bulk copies where the rows of a bf16 tensor lie.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_ROWMAP_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_ROWMAP_H

#include "Device.h"

#include <cuda.h>

namespace graft::runtime::cuda::hopper {

/// The columns of one copy: 128 bytes, which span the banks of shared memory once.
inline constexpr int kPanelColumns = 64;
/// Rows must be made of whole chunks of 16 bytes.
inline constexpr int kChunkColumns = 8;

/// The rows from `first` up to `end` of one head. `end` may come before `first`.
struct RowRange {
  int first, end;
  int head = 0;

  __device__ RowRange after(int rows) const { return {first + rows, end, head}; }
};

/// A tensor of `[rows, heads, columns]`, for copies of `BoxRows` rows by a panel.
///
/// A copy must stop where its packed row of tokens ends, but the hardware checks only the bounds of
/// a tensor. So the map has two dims that both step by a row. The first is as long as the box, and
/// a copy of n rows starts n before its end. The second then moves the box to where it belongs.
template <int BoxRows> struct RowMap {
  CUtensorMap map;

  __device__ int4 cornerOf(RowRange rows, int column) const {
    const int count = min(max(rows.end - rows.first, 0), BoxRows);
    return {column, BoxRows - count, rows.head, rows.first + count};
  }
};

struct RowTensor {
  const void *data;
  int64_t rows, columns;
  int64_t heads = 1;
};

/// Panels are swizzled in shared memory. A tensor that is one chunk wide may be copied plainly.
enum class BoxShape : uint8_t { Panel, Chunk };

CUtensorMap encodeRowMap(const RowTensor &tensor, int boxRows, BoxShape shape);

template <int BoxRows>
RowMap<BoxRows> mapRows(const RowTensor &tensor, BoxShape shape = BoxShape::Panel) {
  return {encodeRowMap(tensor, BoxRows, shape)};
}

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_ROWMAP_H
