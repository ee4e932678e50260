#include "Losses.h"

#include <algorithm>

namespace graft::runtime {

template <typename Op> static LossFormula regularizersOf(const Op &op) {
  return {.smoothing = static_cast<float>(op.labelSmoothing.value_or(0)),
          .zLoss = static_cast<float>(op.zLoss.value_or(0))};
}

static TablePart wholeVocabulary(const Operand &logits) {
  return {.first = 0, .rows = logits.dim(1), .entries = logits.dim(1), .isSplit = false};
}

CrossEntropyOperands readCrossEntropy(OperandReader &reader) {
  const ops::CrossEntropy op(reader);
  // A sum, which front ends ask for, has been spelled out by now.
  reader.requireShape(op.losses, {kTokenDim});
  return {op.logits,         op.labels, op.losses, op.correct, wholeVocabulary(op.logits),
          regularizersOf(op)};
}

CrossEntropyGradOperands readCrossEntropyGrad(OperandReader &reader) {
  const ops::CrossEntropyGrad op(reader);
  return {op.gradient,       op.logits, op.labels, op.result, wholeVocabulary(op.logits),
          regularizersOf(op)};
}

bool FusedLossOperands::needsGradient() const {
  return base.inputGradient || adapter.inputGradient || bypass.inputGradient ||
         std::ranges::any_of(staticGradients(),
                             [](const Operand *gradient) { return gradient->data != nullptr; });
}

FusedLossOperands readFusedLoss(OperandReader &reader) {
  const ops::LinearCrossEntropy op(reader);
  reader.require(!op.adapterInput == !op.adapterWeight,
                 "an adapter needs its input and its weight");
  reader.requireElement(op.adapterInput, op.input.type.element);
  reader.requireElement(op.bypass, op.input.type.element);

  TablePart vocabulary = readTablePart(reader, op, op.weight.dim(0));
  reader.require(!vocabulary.isSplit || reader.tensorGroup() != nullptr,
                 "a part of the vocabulary needs tensor-parallel ranks");
  LossFormula formula = regularizersOf(op);
  formula.scale = static_cast<float>(op.scale.value_or(1));
  formula.softcap = static_cast<float>(op.softcap.value_or(0));
  return {.base = {op.input, op.weight, op.inputGradient, op.weightGradient},
          .adapter = {op.adapterInput, op.adapterWeight, op.adapterInputGradient,
                      op.adapterWeightGradient},
          .bypass = {op.bypass, op.weight, op.bypassGradient, op.weightGradient},
          .labels = op.labels,
          .bias = op.bias,
          .gain = op.gain,
          .tokenWeights = op.tokenWeights,
          .losses = op.losses,
          .correct = op.correct,
          .biasGradient = op.biasGradient,
          .gainGradient = op.gainGradient,
          .vocabulary = vocabulary,
          .formula = formula,
          .chunk = std::min(op.chunk, reader.tokenCapacity())};
}

} // namespace graft::runtime
