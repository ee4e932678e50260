#include "PairTile.h"

namespace graft::runtime::cpu {

int64_t pairStageElements(int64_t maxSteps, int64_t maxColumns) {
  // Half of it takes a slice of rows as bf16, and the rest their scales.
  return kBlockSide * roundUp(std::max(maxSteps, maxColumns), kBlockSide);
}

/// Expands some stored rows to bf16 in `stage`, whose rows are padded to whole slices.
static HalfBlock stageHalves(const PairLoops &pairs, const WeightReader &reader, Span rows,
                             Span columns, float *stage) {
  const int64_t width = roundUp(columns.count, kBlockSide);
  const Elements halves(ElementType::BF16, Elements(stage).data);
  const int64_t first = rows.first * reader.storedColumns() + columns.first;
  const std::optional<StoredBlock> codes =
      reader.describeCodes(first, rows.count, columns.count, stage + kRegisterSide * width);
  if (codes && width == columns.count && codes->phase % kBlockSide == 0 &&
      (int64_t{1} << codes->blockLog) >= kBlockSide) {
    pairs.expandNibbles(*codes, halves.data, 2 * width);
  } else {
    for (int64_t row = 0; row < rows.count; ++row)
      reader.expand(first + row * reader.storedColumns(), columns.count, halves + row * width);
  }
  return {halves.data, 2 * width, rows.count, columns.count};
}

static HalfBlock storedHalves(const WeightReader &reader, Span rows, Span columns) {
  const int64_t stride = reader.storedColumns();
  return {(reader.elements() + (rows.first * stride + columns.first)).data, 2 * stride, rows.count,
          columns.count};
}

/// No matmul before an op's first tile has fetched it, and the hardware does not follow so many
/// short rows at once.
static void fetchRows(const HalfBlock &block) {
  for (int64_t row = 0; row < block.rows; ++row)
    for (int64_t offset = 0; offset < 2 * block.columns; offset += kCacheLineBytes)
      __builtin_prefetch(block.start + row * block.strideBytes + offset);
}

/// Stored rows are steps of the depth, so every two are interleaved.
static void packRows(const PairLoops &pairs, const WeightReader &reader, Span steps, Span columns,
                     float *panels, int64_t panelWords, float *stage) {
  const bool isHalves = reader.elements().type == ElementType::BF16;
  forEachPiece(steps.count, kBlockSide, [&](int64_t offset, int64_t count) {
    const Span rows{steps.first + offset, count};
    if (isHalves && rows.end() < steps.end())
      fetchRows(storedHalves(reader, {rows.end(), count}, columns));
    pairs.interleaveRows(isHalves ? storedHalves(reader, rows, columns)
                                  : stageHalves(pairs, reader, rows, columns, stage),
                         panels + offset / 2 * kRegisterSide, kRegisterSide, panelWords);
  });
}

/// Stored rows are columns, so their pairs are transposed as words.
static void packColumns(const PairLoops &pairs, const WeightReader &reader, Span steps,
                        Span columns, float *panels, int64_t panelWords, float *stage) {
  const int64_t depth = roundUp(steps.count, kBlockSide);
  const bool isWords =
      reader.elements().type == ElementType::BF16 && reader.storedColumns() % 2 == 0;
  forEachPiece(columns.count, kRegisterSide, [&](int64_t offset, int64_t count) {
    const Span rows{columns.first + offset, count};
    if (isWords && rows.end() < columns.end())
      fetchRows(storedHalves(reader, {rows.end(), count}, steps));
    const bool isWhole = count == kRegisterSide && depth == steps.count;
    if (!isWhole)
      std::fill_n(stage, kRegisterSide * depth / 2, 0.0F);
    const HalfBlock block = isWords && isWhole ? storedHalves(reader, rows, steps)
                                               : stageHalves(pairs, reader, rows, steps, stage);
    simd().transpose(reinterpret_cast<const float *>(block.start), block.strideBytes / 4,
                     panels + offset / kRegisterSide * panelWords, kRegisterSide, kRegisterSide,
                     depth / 2);
  });
}

void packPairs(const PairLoops &pairs, const StackedWeights &weights, Span steps, Span columns,
               float *panels, float *stage) {
  const int64_t panelWords = roundUp(steps.count, kBlockSide) / 2 * kRegisterSide;
  const auto pack = weights.isTransposed() ? packColumns : packRows;
  weights.forEachTerm(steps, [&](size_t term, Span own, int64_t offset) {
    pack(pairs, weights.readerOf(term), own, columns, panels + offset / 2 * kRegisterSide,
         panelWords, stage);
  });
}

} // namespace graft::runtime::cpu
