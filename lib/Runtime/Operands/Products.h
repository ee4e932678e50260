// The operands of matrix products.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_PRODUCTS_H
#define GRAFT_LIB_RUNTIME_OPERANDS_PRODUCTS_H

#include "Ops.h"

namespace graft::runtime {

struct ProductOperands {
  Operand input, weight, bias, addend, result;
};
/// Those of `linear`, whose weight is `[out, in]`, or else of `matmul`.
ProductOperands readProduct(OperandReader &reader, bool isLinear);

struct ProductTerm {
  Operand input, weight;
};

/// result = scale * (the terms + bias + addend)
struct ProductSumOperands {
  std::vector<ProductTerm> terms;
  Operand bias, addend, result;
  float scale = 1;
};

struct JointProductOperands {
  /// Whether the weights are `[out, in]`.
  bool transposed;
  ElementType type;
  std::vector<ProductSumOperands> sums;
};
JointProductOperands readJointProduct(OperandReader &reader);

/// Also those of `accumulate_weight_grad`, whose slot stands for the result.
using WeightGradOperands = ops::WeightGrad;

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_PRODUCTS_H
