// What kernels may write over, where that is not simply any operand. docs/internals/program.md
// makes this table a contract for every back end.

#include "graft/Dialect/Ops.h"

using namespace mlir;
using namespace graft;

using Operands = SmallVector<Value, 2>;

Operands GatedGradOp::getOverwritableOperands(unsigned resultIndex) {
  return {resultIndex == 0 ? getGate() : getUp()};
}

Operands LinearOp::getOverwritableOperands(unsigned) { return {getAddend()}; }
Operands MatmulOp::getOverwritableOperands(unsigned) { return {getAddend()}; }

Operands RmsNormOp::getOverwritableOperands(unsigned) { return {getInput()}; }
Operands LayerNormOp::getOverwritableOperands(unsigned) { return {getInput()}; }
Operands RopeOp::getOverwritableOperands(unsigned) { return {getInput()}; }

Operands RmsNormGradOp::getOverwritableOperands(unsigned) { return {getAddend(), getGradient()}; }
Operands LayerNormGradOp::getOverwritableOperands(unsigned) { return {getAddend(), getGradient()}; }
