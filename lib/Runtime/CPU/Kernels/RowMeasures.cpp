#include "RowMeasures.h"

namespace graft::runtime::cpu {

const float *readLogits(const LossFormula &formula, Elements products, int64_t count,
                        float *buffer) {
  const float *values = products.read(count, buffer);
  if (formula.softcap != 0)
    simd().capLogits(values, formula.scale / formula.softcap, formula.softcap, buffer, count);
  else if (formula.scale != 1)
    simd().scale(values, formula.scale, buffer, count);
  else
    return values;
  return buffer;
}

double extendMeasure(Measure &measure, const LossFormula &formula, Span classes, int32_t label,
                     const float *logits, float *weights) {
  const int64_t column = label - classes.first;
  const bool hasLabel = column >= 0 && column < classes.count;
  if (hasLabel)
    measure.labelLogit = logits[column];
  if (formula.smoothing != 0)
    measure.sum += simd().sum(logits, classes.count);

  double correction = 1;
  if (const float largest = simd().largest(logits, classes.count); largest > measure.largest) {
    correction = std::exp(measure.largest - largest);
    measure.largest = largest;
    const bool labelLeads =
        hasLabel && logits[column] == largest && simd().largest(logits, column) < largest;
    measure.labelLeads = labelLeads ? 1 : 0;
  }
  measure.total =
      measure.total * correction +
      simd().weighLogits(logits, static_cast<float>(measure.largest), weights, classes.count);
  return correction;
}

MeasureExchange::MeasureExchange(KernelBuilder &builder, int64_t maxRows)
    : group(builder.tensorGroup()), mineBuffer(builder.shared<RowMeasure<float>>(maxRows)),
      allBuffer(builder.shared<RowMeasure<float>>(maxRows * group->size())) {}

void MeasureExchange::offer(int64_t row, const Measure &part, std::byte *workspace) const {
  const auto [largest, total, labelLogit, sum, leads] = part;
  mineBuffer.in(workspace)[row] = {static_cast<float>(largest), static_cast<float>(total),
                                   static_cast<float>(labelLogit), static_cast<float>(sum),
                                   static_cast<float>(leads)};
}

void MeasureExchange::trade(int64_t rows, std::byte *workspace) const {
  const auto asFloats = [](RowMeasure<float> *measures, int64_t count) {
    return std::span(reinterpret_cast<float *>(measures),
                     count * sizeof(RowMeasure<float>) / sizeof(float));
  };
  group->allGather(asFloats(mineBuffer.in(workspace), rows),
                   asFloats(allBuffer.in(workspace), rows * group->size()));
}

Measure MeasureExchange::wholeOf(int64_t row, int64_t rows, std::byte *workspace) const {
  return combineRanks<double>(allBuffer.in(workspace) + row, rows, group->size(),
                              [](double value) { return std::exp(value); });
}

} // namespace graft::runtime::cpu
