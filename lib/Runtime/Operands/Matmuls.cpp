#include "Matmuls.h"

namespace graft::runtime {

MatmulOperands readMatmul(OperandReader &reader, bool isLinear) {
  if (isLinear) {
    const ops::Linear op(reader);
    return {op.input, op.weight, op.bias, op.addend, op.result};
  }
  const ops::Matmul op(reader);
  return {op.input, op.weight, {}, op.addend, op.result};
}

/// Gives each of `operands` to the sum that `owners` lists for it.
static void distribute(const OperandReader &reader, std::vector<MatmulSumOperands> &sums,
                       const std::vector<Operand> &operands, const std::vector<int64_t> &owners,
                       Operand MatmulSumOperands::*member) {
  reader.require(operands.size() == owners.size(), "each bias and addend needs its result");
  for (size_t index = 0; index < owners.size(); ++index) {
    reader.require(owners[index] < std::ssize(sums) &&
                       (index == 0 || owners[index - 1] < owners[index]),
                   "biased and added must list results, in order");
    sums[owners[index]].*member = operands[index];
  }
}

static void checkSum(OperandReader &reader, const JointMatmulOperands &op,
                     const MatmulSumOperands &sum) {
  int64_t outputs = sum.result.dim(1);
  reader.requireElement(sum.result, op.type);
  for (const auto &[input, weight] : sum.terms) {
    reader.requireElement(input, op.type);
    reader.requireShape(weight, op.transposed ? std::vector{outputs, input.dim(1)}
                                              : std::vector{input.dim(1), outputs});
  }
  reader.requireShape(sum.bias, {outputs});
  reader.requireType(sum.addend, sum.result.type);
  reader.allowInPlace(sum.result, {sum.addend});
}

JointMatmulOperands readJointMatmul(OperandReader &reader) {
  const ops::JointMatmul joint(reader);
  const size_t count = joint.sums.size();
  reader.require(joint.terms.size() == count && joint.scales.size() == count &&
                     std::ranges::min(joint.terms) > 0,
                 "each result needs at least one term, and a scale");
  JointMatmulOperands op{joint.transposed, joint.sums.front().type.element,
                         std::vector<MatmulSumOperands>(count)};
  size_t next = 0;
  for (size_t index = 0; index < count; ++index) {
    op.sums[index].result = joint.sums[index];
    op.sums[index].scale = joint.scales[index];
    for (int64_t left = joint.terms[index]; left > 0; --left, ++next) {
      reader.require(next < std::min(joint.inputs.size(), joint.weights.size()),
                     "the input or the weight of a term is missing");
      op.sums[index].terms.push_back({joint.inputs[next], joint.weights[next]});
    }
  }
  reader.require(next == joint.inputs.size() && next == joint.weights.size(),
                 "an input or a weight belongs to no term");
  distribute(reader, op.sums, joint.biases, joint.biased, &MatmulSumOperands::bias);
  distribute(reader, op.sums, joint.addends, joint.added, &MatmulSumOperands::addend);
  for (const MatmulSumOperands &sum : op.sums)
    checkSum(reader, op, sum);
  return op;
}

} // namespace graft::runtime
