#include "Attention.h"

namespace graft::runtime {

template <typename Op> static AttentionInputs inputsOf(const OperandReader &reader, const Op &op) {
  AttentionSettings settings{.heads = op.query.dim(1),
                             .keyHeads = op.key.dim(1),
                             .headSize = op.query.dim(2),
                             .valueSize = op.value.dim(2),
                             .firstHead = op.firstHead.value_or(0),
                             .group = op.group.value_or(0),
                             .window = op.window,
                             .chunk = op.chunk.value_or(0),
                             .scale = static_cast<float>(op.scale),
                             .softCap = static_cast<float>(op.softcap.value_or(0)),
                             .dropout = {op.probability, op.site},
                             .roundsWeights = op.roundWeights};
  int64_t heads = settings.heads;
  int64_t keyHeads = settings.keyHeads;
  if (settings.group == 0) {
    reader.require(settings.firstHead == 0, "first_head needs a group");
    reader.require(heads % keyHeads == 0, heads, " query heads cannot share ", keyHeads,
                   " key heads evenly");
    settings.group = heads / keyHeads;
  }
  reader.require(std::max(settings.firstHead, settings.group) <= kMaxStaticElements,
                 "first_head or group is too large");
  int64_t used = settings.keyHeadOf(heads - 1) + 1;
  reader.require(used == keyHeads, heads, " query heads from ", settings.firstHead,
                 " in groups of ", settings.group, " use ", used, " key heads, not ", keyHeads);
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

void requireWholeRows(const Rows &rows) {
  if (rows.count() > 0 && rows.offsets.front() != 0)
    throw InputError("attention needs whole rows, not a shard of the tokens");
}

} // namespace graft::runtime
