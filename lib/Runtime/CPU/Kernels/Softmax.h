// Cross-entropy over rows of logits, of which the tensor-parallel ranks may hold a part each.

#ifndef GRAFT_LIB_RUNTIME_CPU_KERNELS_SOFTMAX_H
#define GRAFT_LIB_RUNTIME_CPU_KERNELS_SOFTMAX_H

#include "RowMeasures.h"

namespace graft::runtime::cpu {

struct SoftmaxArguments {
  /// One for each row. A row with a negative label is not read, and gets zeros.
  std::span<const int32_t> labels;
  /// Before the formula's scale and cap.
  Elements logits;
  /// Either may be null. The gradient may be the logits.
  TokenOutcome *outcomes = nullptr;
  Elements gradient = {};
  /// What the gradient is multiplied by.
  float factor = 1;
};

class Softmax {
public:
  Softmax(KernelBuilder &builder, const TablePart &vocabulary, const LossFormula &formula,
          int64_t maxRows);

  /// On a split vocabulary it makes one exchange, and all ranks get the same bits.
  void run(const SoftmaxArguments &arguments, std::byte *workspace) const;

private:
  /// One token's values, in fp32.
  struct Row {
    int64_t index;
    const float *logits;
    /// Where its e^(logit - largest) go, or null if no gradient is wanted. May be the logits.
    float *weights;
  };

  template <typename Body>
  void forEachSupervised(const SoftmaxArguments &arguments, std::byte *workspace,
                         const Body &body) const;
  Measure measure(const float *logits, int32_t label, float *weights) const;
  void finish(const SoftmaxArguments &arguments, const Row &row, const Measure &whole) const;

  TablePart vocabulary;
  LossFormula formula;
  Scratch<float> logitBuffer, weightBuffer;
  /// Only for a split vocabulary.
  std::optional<MeasureExchange> exchange;
};

/// Throws `InputError` for a label outside the vocabulary.
std::span<const int32_t> checkedLabels(const Operand &labels, const Rows &rows,
                                       const TablePart &vocabulary);

/// Writes the sum of the losses, taken in order, and adds to `correctTokens` unless that is null.
void sumOutcomes(std::span<const TokenOutcome> outcomes, const Operand &loss,
                 uint32_t *correctTokens);

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_KERNELS_SOFTMAX_H
