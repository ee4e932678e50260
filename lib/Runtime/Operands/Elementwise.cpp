#include "Elementwise.h"

namespace graft::runtime {

ArithmeticOperands readArithmetic(OperandReader &reader) {
  // All four are one class in ODS.
  const ops::Add op(reader);
  return {op.lhs, op.rhs, op.result, broadcastDims(reader, op.lhs, op.result),
          broadcastDims(reader, op.rhs, op.result)};
}

ArithmeticOperands readAccumulate(OperandReader &reader) {
  const ops::Accumulate op(reader);
  reader.requireShape(op.value, op.slot.shape());
  StridedDims dims = {{op.slot.type.staticElements(), 1}};
  return {op.slot, op.value, op.slot, dims, dims};
}

SelectOperands readSelect(OperandReader &reader) {
  const ops::Select op(reader);
  const auto read = [&](const Operand &source) { return broadcastDims(reader, source, op.result); };
  return {op.condition,       op.onPositive,       op.otherwise,      op.result,
          read(op.condition), read(op.onPositive), read(op.otherwise)};
}

PowOperands readPow(OperandReader &reader) {
  const ops::Pow op(reader);
  return {op.input, op.result, static_cast<float>(op.exponent)};
}

ActivationOperands readUnary(OperandReader &reader) {
  const ops::Unary op(reader);
  return {op.function, op.input, {}, op.result};
}

ActivationOperands readGated(OperandReader &reader) {
  const ops::Gated op(reader);
  return {op.function, op.gate, op.up, op.result};
}

ActivationGradOperands readUnaryGrad(OperandReader &reader) {
  const ops::UnaryGrad op(reader);
  return {op.function, op.gradient, op.input, {}, op.result, {}};
}

ActivationGradOperands readGatedGrad(OperandReader &reader) {
  const ops::GatedGrad op(reader);
  return {op.function, op.gradient, op.gate, op.up, op.gateGradient, op.upGradient};
}

DropoutOperands readDropout(OperandReader &reader) {
  const ops::Dropout op(reader);
  reader.require(op.firstElement <= kMaxStaticElements, "first_element is too large");
  return {op.input, op.result, {op.probability, op.site}, op.firstElement.value_or(0)};
}

} // namespace graft::runtime
