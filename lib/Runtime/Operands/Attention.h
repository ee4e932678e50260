// The operands of attention and its gradient.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_ATTENTION_H
#define GRAFT_LIB_RUNTIME_OPERANDS_ATTENTION_H

#include "Dropout.h"
#include "Ops.h"
#include <algorithm>

namespace graft::runtime {

/// All of attention but its tensors. It is trivially copyable, so a device can take it.
struct AttentionSettings {
  int64_t heads, keyHeads;
  /// Of the queries and keys, and of the values and outputs.
  int64_t headSize, valueSize;
  /// Where this rank's query heads begin among all, and how many of all share a key head.
  int64_t firstHead, group;
  /// Zero for none, and otherwise at most the token capacity. A chunk implies a window.
  int64_t window, chunk;
  float scale;
  /// Scaled scores become `softCap * tanh(score / softCap)`. Zero for none.
  float softCap;
  Dropout dropout;
  /// Whether each term of a weighted sum may have its weight rounded to the operands' type.
  bool roundsWeights;

  constexpr int64_t keyHeadOf(int64_t head) const {
    return (firstHead + head) / group - firstHead / group;
  }
  /// The first query head that uses `keyHead` or a later one, or else `heads`.
  constexpr int64_t firstHeadOf(int64_t keyHead) const {
    return std::min(std::max<int64_t>(keyHead * group - firstHead % group, 0), heads);
  }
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

/// Throws `InputError` for a shard of the tokens.
void requireWholeRows(const Rows &rows);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_ATTENTION_H
