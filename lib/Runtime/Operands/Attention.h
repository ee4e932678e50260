// The operands of attention and its gradient.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_ATTENTION_H
#define GRAFT_LIB_RUNTIME_OPERANDS_ATTENTION_H

#include "Dropout.h"
#include "HeadGroups.h"
#include "Ops.h"
#include "RowTiles.h"

namespace graft::runtime {

/// All of attention but its tensors. It is trivially copyable, so a device can take it.
struct AttentionSettings : HeadGroups {
  /// Of the queries and keys, and of the values and outputs.
  int64_t headSize, valueSize;
  /// Zero for none, and otherwise at most the token capacity. A chunk implies a window.
  int64_t window, chunk;
  float scale;
  /// Scaled scores become `softCap * tanh(score / softCap)`. Zero for none.
  float softCap;
  Dropout dropout;
  /// Whether each term of a weighted sum may have its weight rounded to the operands' type.
  bool roundsWeights;
};

struct AttentionInputs {
  Operand query, key, value;
  /// May be absent.
  Operand bias;
  AttentionSettings settings;
};

struct AttentionOperands : AttentionInputs {
  /// May be absent.
  Operand sinks;
  Operand result, logSumExp;
};
AttentionOperands readAttention(OperandReader &reader);

struct AttentionGradOperands : AttentionInputs {
  Operand gradient, output, logSumExp;
  /// At least one is present.
  Operand queryGradient, keyGradient, valueGradient;
};
AttentionGradOperands readAttentionGrad(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_ATTENTION_H
