#include "Recurrent.h"

#include "graft/Support/Recurrence.h"

namespace graft::runtime {

static ConvSettings checkTaps(const OperandReader &reader, const Operand &weight, int64_t step) {
  reader.require(weight.dim(1) <= kMaxConvTaps && std::abs(step) <= kMaxConvDilation,
                 "there can be at most ", kMaxConvTaps, " taps, and a dilation of ",
                 kMaxConvDilation);
  return {weight.dim(0), weight.dim(1), step};
}

ConvSettings settingsOf(const OperandReader &reader, const ops::CausalConv &op) {
  return checkTaps(reader, op.weight, op.reverse ? -op.dilation : op.dilation);
}

ConvSettings settingsOf(const OperandReader &reader, const ops::CausalConvGrad &op) {
  return checkTaps(reader, op.result, op.dilation);
}

template <typename Op>
static RecurrentSettings checkState(const OperandReader &reader, const Op &op, bool isGradient) {
  reader.require(std::max(op.key.dim(2), op.value.dim(2)) <= kMaxStateSide,
                 "a head can have at most ", kMaxStateSide, " features");
  return {readHeadGroups(reader, op, op.value), static_cast<int>(op.key.dim(2)),
          static_cast<int>(op.value.dim(2)), op.delta, isGradient};
}

LinearAttentionOperands readLinearAttention(OperandReader &reader) {
  const ops::LinearAttention op(reader);
  const RecurrentSettings settings = checkState(reader, op, /*isGradient=*/false);
  return {{op.query, op.key, op.value, op.decay, op.beta, op.result, {}, {}, {}, {}, {}}, settings};
}

LinearAttentionOperands readLinearAttentionGrad(OperandReader &reader) {
  const ops::LinearAttentionGrad op(reader);
  reader.require(op.queryGradient || op.keyGradient || op.valueGradient || op.decayGradient ||
                     op.betaGradient,
                 "wrt must name a gradient");
  const RecurrentSettings settings = checkState(reader, op, /*isGradient=*/true);
  return {{op.query, op.key, op.value, op.decay, op.beta, op.gradient, op.queryGradient,
           op.keyGradient, op.valueGradient, op.decayGradient, op.betaGradient},
          settings};
}

} // namespace graft::runtime
