// Expands stored weights into the panels of a matmul, with no copy in between.
//
// A weight whose rows become the panels' columns is transposed while it is still packed, as 32-bit
// words. That moves two bf16 values, or eight 4-bit codes, for the price of one.

#include "Simd/Nibbles.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

constexpr int64_t kWordBytes = 4;

/// Calls `body(row, column, to)` for each vector of the block, which has whole groups of columns.
template <typename Body>
[[gnu::flatten]] void fillRows(const StoredBlock &block, const PanelPlace &place, Body body) {
  for (int64_t row = 0; row < block.rows; ++row)
    for (int64_t first = 0; first < block.columns; first += kPanelColumns) {
      const int64_t width = lesser(kPanelColumns, block.columns - first);
      float *to = place.panels + first * place.depth + (place.firstRow + row) * width;
      for (int64_t offset = 0; offset < width; offset += kLanes)
        store(to + offset, body(row, first + offset));
    }
}

template <bool IsHighHalfFirst>
void fillRowsFromNibbles(const StoredBlock block, const PanelPlace place) {
  fillRows(block, place, [&](int64_t row, int64_t column) {
    const float scale =
        block.scales[row * block.scalesInRow + ((block.phase + column) >> block.blockLog)];
    const std::byte *codes = block.start + row * block.strideBytes + column / 2;
    return lookUp(block.levels, nibblesAt<IsHighHalfFirst>(codes)) * scale;
  });
}

void packRows(const StoredBlock &stored, const PanelPlace &target) {
  // Copies, which no store can be taken to change.
  const StoredBlock block = stored;
  const PanelPlace place = target;
  const auto rowAt = [&](int64_t row) { return block.start + row * block.strideBytes; };
  if (block.bits == 32) {
    fillRows(block, place,
             [&](int64_t row, int64_t column) { return loadAs<Floats>(rowAt(row) + 4 * column); });
  } else if (block.bits == 16) {
    fillRows(block, place, [&](int64_t row, int64_t column) {
      return fromBits(extend(loadAs<Shorts>(rowAt(row) + 2 * column)) << 16);
    });
  } else if (block.isHighHalfFirst) {
    fillRowsFromNibbles<true>(block, place);
  } else {
    fillRowsFromNibbles<false>(block, place);
  }
}

void spreadHalves(const float *words, int64_t count, float *panel, int64_t width) {
  for (int64_t word = 0; word < count; ++word, words += kColumnGroup, panel += 2 * width)
    for (int64_t lane = 0; lane < kColumnGroup; lane += kLanes) {
      const auto pairs = loadAs<Bits>(words + lane);
      store(panel + lane, fromBits(pairs << 16));
      store(panel + width + lane, fromBits(pairs & 0xffff0000U));
    }
}

/// `scales` has a row of the group's for each block.
template <bool IsHighHalfFirst>
void spreadNibbles(const StoredBlock block, const float *words, const float *scales, float *panel,
                   int64_t width) {
  for (int64_t step = 0; step < block.columns; step += 8, words += kColumnGroup)
    for (int64_t lane = 0; lane < kColumnGroup; lane += kLanes) {
      const auto codes = loadAs<Bits>(words + lane);
      const Floats scale =
          load(scales + ((block.phase + step) >> block.blockLog) * kColumnGroup + lane);
#pragma GCC unroll 8
      for (int index = 0; index < 8; ++index)
        store(panel + (step + index) * width + lane,
              lookUp(block.levels, codes >> (4 * (index ^ int{IsHighHalfFirst}))) * scale);
    }
}

void packColumns(const StoredBlock &block, float *panel, int64_t width, float *stage) {
  const auto *words = reinterpret_cast<const float *>(block.start);
  const int64_t stride = block.strideBytes / kWordBytes;
  const int64_t count = block.columns * block.bits / 32;
  if (block.bits == 32)
    return transpose(words, stride, panel, width, kColumnGroup, count);
  transpose(words, stride, stage, kColumnGroup, kColumnGroup, count);
  if (block.bits == 16)
    return spreadHalves(stage, count, panel, width);
  float *scales = stage + count * kColumnGroup;
  transpose(block.scales, block.scalesInRow, scales, kColumnGroup, kColumnGroup, block.scalesInRow);
  if (block.isHighHalfFirst)
    spreadNibbles<true>(block, stage, scales, panel, width);
  else
    spreadNibbles<false>(block, stage, scales, panel, width);
}

} // namespace

void installPanels(Simd &table) {
  table.packRows = packRows;
  table.packColumns = packColumns;
}

} // namespace graft::runtime::cpu::GRAFT_ISA
