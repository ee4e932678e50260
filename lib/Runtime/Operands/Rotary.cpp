#include "Rotary.h"

namespace graft::runtime {

RopeOperands readRope(OperandReader &reader) {
  const ops::Rope op(reader);
  int64_t headSize = op.input.dim(2);
  reader.require(headSize % 2 == 0, "the head size must be even, but is ", headSize);
  const int64_t room = (headSize - op.start) / 2;
  reader.require(room > 0, "there is no pair from ", op.start, " in a head of ", headSize);
  reader.requireShape(op.cos, {kTokenDim, std::min(op.cos.dim(1), room)});
  return {op.input, op.cos, op.sin, op.result, op.inverse ? -1.0F : 1.0F, op.interleaved, op.start};
}

RotaryTableOperands readRotaryTable(OperandReader &reader) {
  const ops::RotaryTable op(reader);
  return {op.positions, op.frequencies, op.cos, op.sin, static_cast<float>(op.scale)};
}

} // namespace graft::runtime
