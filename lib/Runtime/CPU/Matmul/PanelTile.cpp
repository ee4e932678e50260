#include "PanelTile.h"

namespace graft::runtime::cpu {

StackedWeights::StackedWeights(const std::vector<Weight> &weights, int64_t alignment)
    : outputs(weights.front().outputs()), transposed(weights.front().transposed) {
  for (const Weight &weight : weights)
    terms.push_back(
        {WeightReader(weight), {terms.empty() ? 0 : roundUp(depth(), alignment), weight.inputs()}});
}

int64_t StackedWeights::stageElements(int64_t maxSteps, int64_t maxColumns) {
  return 2 * kColumnGroup * std::max(maxSteps, maxColumns);
}

void StackedWeights::pack(Span steps, Span columns, float *panels, float *stage) const {
  forEachTerm(steps, [&](size_t term, Span own, int64_t offset) {
    PanelPlace place{panels, offset, steps.count};
    if (transposed)
      packColumns(terms[term], own, columns, place, stage);
    else
      packRows(terms[term], own, columns, place, stage);
  });
}

/// Expands a block of a stored matrix of `stride` columns into `kColumnGroup` rows of `width`, with
/// zeros around it.
static void stageBlock(const WeightReader &reader, Span rows, Span columns, int64_t stride,
                       int64_t width, float *stage) {
  if (rows.count < kColumnGroup || columns.count < width)
    std::fill_n(stage, kColumnGroup * width, 0.0F);
  for (int64_t row = 0; row < rows.count; ++row)
    reader.expand((rows.first + row) * stride + columns.first, columns.count,
                  Elements(stage + row * width));
}

void StackedWeights::packRows(const Term &term, Span steps, Span columns, PanelPlace place,
                              float *stage) const {
  forEachPiece(steps.count, kColumnGroup, [&](int64_t offset, int64_t count) {
    Span rows{steps.first + offset, count};
    std::optional<StoredBlock> block =
        term.reader.describe(rows.first * outputs + columns.first, count, columns.count, stage);
    if (!block) {
      int64_t width = roundUp(columns.count, kColumnGroup);
      stageBlock(term.reader, rows, columns, outputs, width, stage);
      block = {32, Elements(stage).data, 4 * width, count, width};
    }
    simd().packRows(*block, {place.panels, place.firstRow + offset, place.depth});
  });
}

void StackedWeights::packColumns(const Term &term, Span steps, Span columns, PanelPlace place,
                                 float *stage) {
  int64_t stride = term.steps.count;
  float *scales = stage + kColumnGroup * steps.count;
  int64_t paddedColumns = roundUp(columns.count, kColumnGroup);
  forEachPiece(paddedColumns, simd().panelColumns, [&](int64_t start, int64_t width) {
    float *panel = place.panels + start * place.depth + place.firstRow * width;
    for (int64_t offset = 0; offset < width; offset += kColumnGroup) {
      Span rows{columns.first + start + offset,
                std::min(kColumnGroup, columns.count - start - offset)};
      std::optional<StoredBlock> block;
      if (rows.count == kColumnGroup)
        block = term.reader.describe(rows.first * stride + steps.first, rows.count, steps.count,
                                     scales);
      if (block) {
        simd().packColumns(*block, panel + offset, width, stage);
        continue;
      }
      stageBlock(term.reader, rows, steps, stride, steps.count, stage);
      simd().transpose(stage, steps.count, panel + offset, width, kColumnGroup, steps.count);
    }
  });
}

void StackedWeights::list(Span steps, Span columns, int64_t part, int64_t parts,
                          Lookahead &ahead) const {
  forEachTerm(steps, [&](size_t term, Span own, int64_t) {
    Span rows = transposed ? columns : own;
    Span run = transposed ? own : columns;
    int64_t stride = transposed ? depthOf(term) : outputs;
    int64_t each = ceilDiv(rows.count, parts);
    int64_t first = rows.first + part * each;
    if (first < rows.end())
      terms[term].reader.list(first * stride + run.first, std::min(each, rows.end() - first),
                              run.count, ahead);
  });
}

} // namespace graft::runtime::cpu
