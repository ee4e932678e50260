// The operands of causal convolutions, of linear attention and of their gradients.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_RECURRENT_H
#define GRAFT_LIB_RUNTIME_OPERANDS_RECURRENT_H

#include "HeadGroups.h"
#include "Ops.h"

namespace graft::runtime {

struct ConvSettings {
  int64_t channels, taps;
  /// The tokens from one tap to the next. It is negative if the taps reach ahead.
  int64_t step;

  /// The token that `tap` takes for `token`. It may lie outside the sequence.
  constexpr int64_t sourceOf(int64_t token, int64_t tap) const {
    return token - (taps - 1 - tap) * step;
  }
};

ConvSettings settingsOf(const OperandReader &reader, const ops::CausalConv &op);
ConvSettings settingsOf(const OperandReader &reader, const ops::CausalConvGrad &op);

/// The tensors of linear attention or of its gradient. Those that an op lacks are null.
template <typename Array> struct RecurrentTensors {
  Array query, key, value, decay, beta;
  /// The op's result, or the gradient of that.
  Array output;
  Array queryGradient, keyGradient, valueGradient, decayGradient, betaGradient;

  template <typename Other> RecurrentTensors<Other> as() const {
    return {Other(query),         Other(key),           Other(value),         Other(decay),
            Other(beta),          Other(output),        Other(queryGradient), Other(keyGradient),
            Other(valueGradient), Other(decayGradient), Other(betaGradient)};
  }
};

struct RecurrentSettings : HeadGroups {
  int keySize, valueSize;
  bool delta, isGradient;
};

struct LinearAttentionOperands {
  RecurrentTensors<Operand> tensors;
  RecurrentSettings settings;
};
LinearAttentionOperands readLinearAttention(OperandReader &reader);
LinearAttentionOperands readLinearAttentionGrad(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_RECURRENT_H
