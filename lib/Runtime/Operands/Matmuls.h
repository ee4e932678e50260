// The operands of matmuls.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_MATMULS_H
#define GRAFT_LIB_RUNTIME_OPERANDS_MATMULS_H

#include "Ops.h"

namespace graft::runtime {

struct MatmulOperands {
  Operand input, weight, bias, addend, result;
};
/// Those of `linear`, whose weight is `[out, in]`, or else of `matmul`.
MatmulOperands readMatmul(OperandReader &reader, bool isLinear);

struct MatmulTerm {
  Operand input, weight;
};

/// result = scale * (the terms + bias + addend)
struct MatmulSumOperands {
  std::vector<MatmulTerm> terms;
  Operand bias, addend, result;
  float scale = 1;
};

struct JointMatmulOperands {
  /// Whether the weights are `[out, in]`.
  bool transposed;
  ElementType type;
  std::vector<MatmulSumOperands> sums;
};
JointMatmulOperands readJointMatmul(OperandReader &reader);

/// Also those of `accumulate_weight_grad`, whose slot stands for the result.
using WeightGradOperands = ops::WeightGrad;

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_MATMULS_H
