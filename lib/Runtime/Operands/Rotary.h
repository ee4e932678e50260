// The operands of rotary position embeddings.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_ROTARY_H
#define GRAFT_LIB_RUNTIME_OPERANDS_ROTARY_H

#include "Ops.h"

namespace graft::runtime {

struct RotaryTableOperands {
  Operand positions, frequencies, cosines, sines;
  float scale;
};
RotaryTableOperands readRotaryTable(OperandReader &reader);

struct RopeOperands {
  Operand input, cosines, sines, result;
  /// What the sines are multiplied by.
  float sign;
  bool isInterleaved;
  int64_t start;
};
RopeOperands readRope(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_ROTARY_H
