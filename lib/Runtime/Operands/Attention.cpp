#include "Attention.h"

namespace graft::runtime {

static AttentionInputs readInputs(OperandReader &reader) {
  Operand query = reader.input("query", Form::kHeads);
  Operand key = reader.input("key", Form::kHeads);
  Operand value = reader.input("value", Form::kHeads);
  AttentionSettings settings{
      .heads = query.dim(1),
      .keyHeads = key.dim(1),
      .headSize = query.dim(2),
      .firstHead = reader.integer("first_head", 0),
      .group = reader.integer("group", 0),
      .window = reader.integer("window", 0),
      .scale = static_cast<float>(reader.real("scale", Range::Any)),
      .softCap = static_cast<float>(reader.real("softcap", Range::NonNegative, 0)),
      .dropout = {reader.real("probability", Range::Probability, 0), reader.integer("site", 0)},
      .roundsWeights = reader.flag("round_weights")};
  int64_t heads = settings.heads;
  int64_t keyHeads = settings.keyHeads;
  reader.requireType(key, {query.type.element, {kTokenDim, keyHeads, settings.headSize}});
  reader.requireType(value, key.type);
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
  if (settings.window > reader.tokenCapacity())
    settings.window = 0;
  return {query, key, value, settings};
}

AttentionOperands readAttention(OperandReader &reader) {
  AttentionOperands op{readInputs(reader), reader.output("result", Form::kHeads),
                       reader.output("logsumexp", Form::kF32Features)};
  reader.requireType(op.result, op.query.type);
  reader.requireShape(op.logSumExp, {kTokenDim, op.settings.heads});
  return op;
}

AttentionGradOperands readAttentionGrad(OperandReader &reader) {
  Operand gradient = reader.input("gradient", Form::kHeads);
  AttentionInputs inputs = readInputs(reader);
  Operand output = reader.input("output", Form::kHeads);
  Operand logSumExp = reader.input("logsumexp", Form::kF32Features);
  auto [forQuery, forKey, forValue] =
      reader.gradientOutputs({"query", "key", "value"}, Form::kHeads);
  reader.require(forQuery || forKey || forValue, "wrt must name a gradient");
  reader.requireType(gradient, inputs.query.type);
  reader.requireType(output, inputs.query.type);
  reader.requireShape(logSumExp, {kTokenDim, inputs.settings.heads});
  reader.requireShape(forQuery, inputs.query.shape());
  reader.requireShape(forKey, inputs.key.shape());
  reader.requireShape(forValue, inputs.value.shape());
  return {inputs, gradient, output, logSumExp, forQuery, forKey, forValue};
}

void requireWholeRows(const Rows &rows) {
  if (rows.count() > 0 && rows.offsets.front() != 0)
    throw InputError("attention needs whole rows, not a shard of the tokens");
}

} // namespace graft::runtime
