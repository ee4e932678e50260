// The operands of DoRA's norms.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_SQUAREDNORMS_H
#define GRAFT_LIB_RUNTIME_OPERANDS_SQUAREDNORMS_H

#include "Ops.h"

namespace graft::runtime {

struct SquaredNormsOperands {
  Operand weight, left, right, result;
  int64_t rows, columns, rank;
  /// Whether the result has a sum for each row, and not for each column.
  bool isByRow;
  float scale;
};
SquaredNormsOperands readSquaredNorms(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_SQUAREDNORMS_H
