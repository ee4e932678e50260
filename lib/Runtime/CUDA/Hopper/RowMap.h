// Tells bulk copies where the rows of a bf16 tensor lie.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_ROWMAP_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_ROWMAP_H

#include "Hopper/BulkCopies.h"

namespace graft::runtime::cuda::hopper {

/// The columns of one copy: 128 bytes, which span the banks of shared memory once.
inline constexpr int kPanelColumns = 64;
/// Rows must be made of whole chunks of 16 bytes.
inline constexpr int kChunkColumns = 8;

/// The rows from `first` up to `end` of one head.
struct RowRange {
  int first, end;
  int head = 0;

  __device__ RowRange after(int rows) const { return {first + rows, end, head}; }
};

/// A dense matrix, for copies of `BoxRows` rows by a panel. They stop only where it ends.
template <int BoxRows> struct MatrixMap {
  CUtensorMap map;

  __device__ Corner cornerOf(RowRange rows, int column) const { return {{column, rows.first}}; }
};

/// A tensor of `[rows, heads, columns]`, for copies that stop at the end of any range of rows.
///
/// The hardware checks only the bounds of a tensor. So this one has `kSpan` rows, and a copy of n
/// rows starts n before their end. Of two more dims, one goes back by `kSpan` rows, as the address
/// wraps around, and the other forward to the range's end. Triton's ragged copies work the same
/// way. Moving the tensor's start back instead would be simpler, but loads may fault if that is not
/// mapped.
template <int BoxRows> struct RowMap {
  static constexpr int kSpan = 1 << 30;

  CUtensorMap map;

  __device__ Corner cornerOf(RowRange rows, int column) const {
    return {{column, kSpan - (rows.end - rows.first), rows.head, kSpan, rows.end}};
  }
};

struct RowTensor {
  const void *data;
  int64_t rows, columns;
  int64_t heads = 1;
};

/// Panels are swizzled in shared memory. A tensor that is one chunk wide may be copied plainly.
enum class BoxShape : uint8_t { Panel, Chunk };

CUtensorMap encodeMatrixMap(const RowTensor &matrix, int boxRows);
CUtensorMap encodeRowMap(const RowTensor &tensor, int boxRows, BoxShape shape);

template <int BoxRows> MatrixMap<BoxRows> mapMatrix(const RowTensor &matrix) {
  return {encodeMatrixMap(matrix, BoxRows)};
}

template <int BoxRows>
RowMap<BoxRows> mapRows(const RowTensor &tensor, BoxShape shape = BoxShape::Panel) {
  return {encodeRowMap(tensor, BoxRows, shape)};
}

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_ROWMAP_H
