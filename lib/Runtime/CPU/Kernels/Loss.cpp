// Cross-entropy of logits that are given. A task is a token.

#include "Kernels.h"
#include "Softmax.h"

namespace graft::runtime::cpu {

Launch buildCrossEntropy(KernelBuilder &builder) {
  CrossEntropyOperands op = readCrossEntropy(builder);
  Softmax softmax(builder, op.vocabulary, op.formula, builder.tokenCapacity());
  auto outcomeBuffer = builder.shared<TokenOutcome>(builder.tokenCapacity());
  return [=](const Rows &rows, std::byte *workspace) {
    std::span<const int32_t> labels = checkedLabels(op.labels, rows, op.vocabulary);
    std::span<TokenOutcome> outcomes(outcomeBuffer.in(workspace), labels.size());
    softmax.run({.labels = labels, .logits = Elements(op.logits), .outcomes = outcomes.data()},
                workspace);
    for (int64_t token = 0; token < rows.tokens(); ++token)
      writeOutcome(outcomes[token], token, op.losses, op.correct);
  };
}

Launch buildCrossEntropyGrad(KernelBuilder &builder) {
  CrossEntropyGradOperands op = readCrossEntropyGrad(builder);
  Softmax softmax(builder, op.vocabulary, op.formula, builder.tokenCapacity());
  return [=](const Rows &rows, std::byte *workspace) {
    softmax.run({.labels = checkedLabels(op.labels, rows, op.vocabulary),
                 .logits = Elements(op.logits),
                 .gradient = Elements(op.result),
                 .factors = op.gradient.as<float>()},
                workspace);
  };
}

} // namespace graft::runtime::cpu
