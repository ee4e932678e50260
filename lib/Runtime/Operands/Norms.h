// The operands of the norms and their gradients. A layer norm is the `centered` one.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_NORMS_H
#define GRAFT_LIB_RUNTIME_OPERANDS_NORMS_H

#include "Arithmetic.h"
#include "Ops.h"

namespace graft::runtime {

struct NormOperands {
  Operand input, weight, bias, result;
  NormSettings norm;
};
NormOperands readNorm(OperandReader &reader, bool centered);

struct NormGradOperands {
  Operand gradient, input, weight, addend, result;
  NormSettings norm;
};
NormGradOperands readNormGrad(OperandReader &reader, bool centered);

struct SoftmaxOperands {
  Operand input, result;
  int64_t width;
};
SoftmaxOperands readSoftmax(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_NORMS_H
