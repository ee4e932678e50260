// The operands of the ops that treat each element alone.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_ELEMENTWISE_H
#define GRAFT_LIB_RUNTIME_OPERANDS_ELEMENTWISE_H

#include "Arithmetic.h"
#include "Dropout.h"
#include "Shapes.h"

namespace graft::runtime {

/// Each side is read in the order of its dims.
struct ArithmeticOperands {
  Operand lhs, rhs, result;
  StridedDims lhsDims, rhsDims;
};
ArithmeticOperands readArithmetic(OperandReader &reader);
/// As an addition whose `lhs` and `result` are the state.
ArithmeticOperands readAccumulate(OperandReader &reader);

struct SelectOperands {
  Operand condition, onPositive, otherwise, result;
  StridedDims conditionDims, onPositiveDims, otherwiseDims;
};
SelectOperands readSelect(OperandReader &reader);

struct PowOperands {
  Operand input, result;
  float exponent;
};
PowOperands readPow(OperandReader &reader);

/// result = function(input), times `up` if there is one.
struct ActivationOperands {
  ScalarFunction function;
  Operand input, up, result;
};
ActivationOperands readUnary(OperandReader &reader);
ActivationOperands readGated(OperandReader &reader);

/// `up` and its gradient come together, or not at all.
struct ActivationGradOperands {
  ScalarFunction function;
  Operand gradient, input, up, inputGradient, upGradient;
};
ActivationGradOperands readUnaryGrad(OperandReader &reader);
ActivationGradOperands readGatedGrad(OperandReader &reader);

struct DropoutOperands {
  Operand input, result;
  Dropout dropout;
  /// Where this rank's part starts among a token's elements.
  int64_t firstElement;
};
DropoutOperands readDropout(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_ELEMENTWISE_H
