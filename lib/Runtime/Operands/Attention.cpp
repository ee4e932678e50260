#include "Attention.h"

namespace graft::runtime {

template <typename Op> static AttentionInputs inputsOf(const OperandReader &reader, const Op &op) {
  AttentionSettings settings{readHeadGroups(reader, op, op.query),
                             /*headSize=*/op.query.dim(2),
                             /*valueSize=*/op.value.dim(2),
                             op.window,
                             op.chunk.value_or(0),
                             static_cast<float>(op.scale),
                             static_cast<float>(op.softcap.value_or(0)),
                             {op.probability, op.site},
                             op.roundWeights};
  reader.require(!op.bias || settings.softCap == 0, "a bias cannot have a softcap");
  for (int64_t *length : {&settings.window, &settings.chunk})
    if (*length > reader.tokenCapacity())
      *length = 0;
  if (settings.chunk != 0 && (settings.window == 0 || settings.window > settings.chunk))
    settings.window = settings.chunk;
  return {op.query, op.key, op.value, op.bias, settings};
}

AttentionOperands readAttention(OperandReader &reader) {
  const ops::Attention op(reader);
  return {inputsOf(reader, op), op.sinks, op.result, op.logsumexp};
}

AttentionGradOperands readAttentionGrad(OperandReader &reader) {
  const ops::AttentionGrad op(reader);
  reader.require(op.queryGradient || op.keyGradient || op.valueGradient,
                 "wrt must name a gradient");
  return {inputsOf(reader, op), op.gradient,    op.output,       op.logsumexp,
          op.queryGradient,     op.keyGradient, op.valueGradient};
}

} // namespace graft::runtime
