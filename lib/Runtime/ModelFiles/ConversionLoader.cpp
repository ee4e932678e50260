#include "IO/Json.h"

#include "graft/Runtime/Conversion.h"

#include <cfloat>

namespace graft::runtime {
namespace {

AdapterUpdate parseUpdate(const JsonValue &json) {
  json.allowOnlyKeys({"left", "right", "scale", "magnitude", "norm_dim"});
  AdapterUpdate update;
  update.left = json.at("left").asString();
  update.right = json.at("right").asString();
  update.scale = json.at("scale").asNumber(-FLT_MAX, FLT_MAX);
  if (const auto magnitude = json.find("magnitude")) {
    update.magnitude = magnitude->asString();
    update.normDim = json.at("norm_dim").asInteger(0, 1);
  }
  return update;
}

ConvertedTensor parseTensor(const JsonValue &json) {
  json.allowOnlyKeys({"name", "parameter", "update", "token_rows"});
  const std::optional<JsonValue> update = json.find("update");
  const std::optional<JsonValue> tokenRows = json.find("token_rows");
  return {json.at("name").asString(), json.at("parameter").asString(),
          update ? std::optional(parseUpdate(*update)) : std::nullopt,
          tokenRows ? std::optional<std::string>(tokenRows->asString()) : std::nullopt};
}

UnusedTensor parseUnused(const JsonValue &json) {
  json.allowOnlyKeys({"name", "replacement", "update", "transposed_factors"});
  UnusedTensor tensor;
  tensor.name = json.at("name").asString();
  if (const auto replacement = json.find("replacement"))
    tensor.replacement = replacement->asString();
  if (const auto update = json.find("update"))
    tensor.update = parseUpdate(*update);
  if (const auto transposed = json.find("transposed_factors"))
    tensor.hasTransposedFactors = transposed->asBool();
  return tensor;
}

} // namespace

Conversion loadConversion(const std::string &path) {
  const JsonValue json = JsonValue::parseFile(path);
  json.allowOnlyKeys({"program", "model", "adapter", "output", "tensors", "passed_on", "unused",
                      "keep_packed", "dtype", "shard_bytes"});
  Conversion conversion;
  conversion.program = json.at("program").asString();
  conversion.model = json.at("model").asString();
  conversion.output = json.at("output").asString();
  conversion.shardBytes = json.at("shard_bytes").asInteger(1);
  for (const JsonValue &tensor : json.at("tensors").items())
    conversion.tensors.push_back(parseTensor(tensor));
  if (const auto keys = json.find("passed_on"))
    for (const JsonValue &key : keys->items())
      conversion.passedOn.insert(key.asString());
  if (const auto unused = json.find("unused"))
    for (const JsonValue &tensor : unused->items())
      conversion.unused.push_back(parseUnused(tensor));
  if (const auto adapter = json.find("adapter"))
    conversion.adapter = adapter->asString();
  if (const auto keepsPacked = json.find("keep_packed"))
    conversion.keepsPacked = keepsPacked->asBool();
  if (const auto dtype = json.find("dtype"))
    conversion.dtype = dtype->asChoice<ElementType>({{"float32", ElementType::F32},
                                                     {"float16", ElementType::F16},
                                                     {"bfloat16", ElementType::BF16}});
  return conversion;
}

} // namespace graft::runtime
