#include "Experts.h"

namespace graft::runtime {

ChoiceShape readChoiceShape(const OperandReader &reader, const Operand &all,
                            const Operand &chosen) {
  reader.require(chosen.type.rank() >= 2 && all.type.rank() >= 1 && all.shape().back() > 0,
                 "a choice goes along a last, static dim");
  std::vector<int64_t> shape = chosen.shape();
  shape.back() = all.shape().back();
  if (all.type.rank() > 1)
    reader.requireShape(all, shape);
  const int64_t count = chosen.shape().back();
  return {chosen.type.staticElements() / count, shape.back(), count};
}

ChoiceShape readTopKShape(const OperandReader &reader, const ops::TopK &op) {
  const ChoiceShape shape = readChoiceShape(reader, op.input, op.indices);
  reader.require(shape.chosen <= shape.candidates, "cannot choose ", shape.chosen, " of ",
                 shape.candidates);
  return shape;
}

int64_t readChoiceCount(const OperandReader &reader, const Operand &routed, const Operand &places) {
  const Extent expected{.kind = ExtentKind::Routed, .factor = places.dim(1)};
  reader.require(routed.type.extent == expected, routed.name, " must have the extent ",
                 expected.str());
  return expected.factor;
}

void requireOffsets(const OperandReader &reader, const Operand &offsets, int64_t experts) {
  reader.require(experts >= 1, "there must be an expert");
  reader.requireShape(offsets, {experts + 1});
}

void refuseOffsets(int64_t rows) {
  throw InputError("the experts' offsets must ascend from 0 to their ", rows, " rows");
}

ops::GroupedMatmul readGroupedMatmul(OperandReader &reader) {
  ops::GroupedMatmul op(reader);
  const int64_t experts = op.weight.dim(0), inputs = op.input.dim(1), outputs = op.result.dim(1);
  reader.requireShape(op.weight, op.transposed ? std::vector{experts, outputs, inputs}
                                               : std::vector{experts, inputs, outputs});
  reader.requireShape(op.bias, {experts, outputs});
  requireOffsets(reader, op.offsets, experts);
  return op;
}

ops::GroupedWeightGrad readGroupedWeightGrad(OperandReader &reader) {
  ops::GroupedWeightGrad op(reader);
  requireOffsets(reader, op.offsets, op.result.dim(0));
  return op;
}

} // namespace graft::runtime
