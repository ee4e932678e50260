#include "Norms.h"

namespace graft::runtime {

template <typename Op>
static NormSettings settingsOf(const OperandReader &reader, const Op &op, bool centered) {
  reader.require(op.input.type.rank() >= 2, "cannot normalize over tokens");
  return {op.input.shape().back(), static_cast<float>(op.epsilon), centered};
}

NormOperands readNorm(OperandReader &reader, bool centered) {
  const auto describe = [&](const auto &op, const Operand &bias) -> NormOperands {
    return {op.input, op.weight, bias, op.result, settingsOf(reader, op, centered)};
  };
  if (!centered)
    return describe(ops::RmsNorm(reader), {});
  const ops::LayerNorm op(reader);
  return describe(op, op.bias);
}

NormGradOperands readNormGrad(OperandReader &reader, bool centered) {
  // Both are one class in ODS.
  const ops::RmsNormGrad op(reader);
  return {op.gradient, op.input, op.weight, op.addend, op.result, settingsOf(reader, op, centered)};
}

SoftmaxOperands readSoftmax(OperandReader &reader) {
  const ops::Softmax op(reader);
  reader.require(op.input.type.rank() >= 1 && op.input.shape().back() != kTokenDim,
                 "needs a last dim that is static");
  return {op.input, op.result, op.input.shape().back()};
}

} // namespace graft::runtime
