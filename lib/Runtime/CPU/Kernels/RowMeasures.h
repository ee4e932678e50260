// The sums that a token's loss is made of, over parts of its logits and over tensor-parallel ranks.

#ifndef GRAFT_LIB_RUNTIME_CPU_KERNELS_ROWMEASURES_H
#define GRAFT_LIB_RUNTIME_CPU_KERNELS_ROWMEASURES_H

#include "KernelBuilder.h"
#include "Operands/Losses.h"

#include <cmath>

namespace graft::runtime::cpu {

using Measure = RowMeasure<double>;

inline constexpr Measure kEmptyMeasure{-HUGE_VAL, 0, 0, 0, 0};

struct TokenOutcome {
  float loss;
  bool isCorrect;
};

/// What the head gave, after the formula's scale and cap: where it lies, or else in `buffer`.
const float *readLogits(const LossFormula &formula, Elements products, int64_t count,
                        float *buffer);

/// Takes in the logits of some `classes`, which must come after those that `measure` has. Writes
/// their e^(logit - largest) unless `weights` is null; they may replace the logits. Returns what
/// earlier weights must be multiplied by, to be relative to the same largest logit.
double extendMeasure(Measure &measure, const LossFormula &formula, Span classes, int32_t label,
                     const float *logits, float *weights);

/// Joins the measures of the ranks' parts of a vocabulary. All ranks get the same bits.
class MeasureExchange {
public:
  MeasureExchange(KernelBuilder &builder, int64_t maxRows);

  void offer(int64_t row, const Measure &part, std::byte *workspace) const;
  /// All ranks must call it together, outside a parallel region.
  void trade(int64_t rows, std::byte *workspace) const;
  Measure wholeOf(int64_t row, int64_t rows, std::byte *workspace) const;

private:
  Exchange *group;
  Scratch<RowMeasure<float>> mineBuffer, allBuffer;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_KERNELS_ROWMEASURES_H
