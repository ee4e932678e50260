// How kernels cut packed rows into tiles. Those count from the start of their row, so a row's
// results do not depend on the packing. A device can find its tiles itself.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_ROWTILES_H
#define GRAFT_LIB_RUNTIME_OPERANDS_ROWTILES_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/Error.h"

namespace graft::runtime {

/// Throws `InputError` for a shard of the tokens.
inline void requireWholeRows(const Rows &rows) {
  if (rows.count() > 0 && rows.offsets.front() != 0)
    throw InputError("a token mixer needs whole rows, not a shard of the tokens");
}

/// Consecutive tokens of a packed row.
struct RowTile {
  int64_t row;
  /// The token that the row starts at.
  int64_t rowStart;
  int rowLength;
  /// The first token's place in the row.
  int first;

  constexpr bool isEmpty() const { return first >= rowLength; }
  constexpr RowTile from(int place) const { return {row, rowStart, rowLength, place}; }
};

/// The last of `count` rows whose `startOf(row)` is at most `place`.
template <typename StartOf>
constexpr int64_t searchRows(int64_t count, int64_t place, const StartOf &startOf) {
  int64_t row = 0;
  for (int64_t end = count; end - row > 1;) {
    const int64_t middle = (row + end) / 2;
    if (startOf(middle) <= place)
      row = middle;
    else
      end = middle;
  }
  return row;
}

constexpr RowTile firstTileOf(const int64_t *offsets, int64_t row) {
  return {row, offsets[row], static_cast<int>(offsets[row + 1] - offsets[row]), 0};
}

/// Row r's tiles have the slots from `offsets[r] / Size + r` on. That leaves at most one empty slot
/// a row, and needs no table.
template <int Size>
constexpr RowTile findRowTile(const int64_t *offsets, int64_t rows, int64_t slot) {
  const auto firstSlotOf = [&](int64_t row) { return offsets[row] / Size + row; };
  const int64_t row = searchRows(rows, slot, firstSlotOf);
  return firstTileOf(offsets, row).from(static_cast<int>(slot - firstSlotOf(row)) * Size);
}

template <int Size> unsigned countSlots(const Rows &rows) {
  return static_cast<unsigned>(rows.tokens() / Size + rows.count());
}

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_ROWTILES_H
