// How attention cuts packed rows into tiles. Those count from the start of their row, so a row's
// results do not depend on the packing.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONROWS_H
#define GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONROWS_H

#include "AttentionProblem.h"

namespace graft::runtime::cuda::attention {

/// Consecutive tokens of a packed row.
struct Tile {
  int64_t row;
  /// The token that the row starts at.
  int64_t rowStart;
  int rowLength;
  /// The first token's place in the row.
  int first;

  __device__ bool isEmpty() const { return first >= rowLength; }
  __device__ Tile from(int place) const { return {row, rowStart, rowLength, place}; }
};

/// Row r's tiles have the slots from `offsets[r] / Size + r` on. That leaves at most one empty slot
/// a row, and needs no table.
template <int Size> __device__ inline Tile findTile(const DeviceRows &rows, int64_t slot) {
  auto firstSlotOf = [&](int64_t row) { return rows.offsets[row] / Size + row; };
  int64_t row = 0;
  for (int64_t end = rows.count; end - row > 1;) {
    int64_t middle = (row + end) / 2;
    if (firstSlotOf(middle) <= slot)
      row = middle;
    else
      end = middle;
  }
  return {row, rows.offsets[row], static_cast<int>(rows.offsets[row + 1] - rows.offsets[row]),
          static_cast<int>(slot - firstSlotOf(row)) * Size};
}

template <int Size> unsigned countSlots(const Rows &rows) {
  return static_cast<unsigned>(rows.tokens() / Size + rows.count());
}

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONROWS_H
