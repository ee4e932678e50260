#include "Gathering.h"
#include "IO/Dtypes.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace graft::runtime {
namespace {

/// A quantized tensor is a flat vector of its bytes.
TensorToWrite describe(const std::string &name, const TensorType &type,
                       const std::function<std::vector<std::byte>()> &contents) {
  if (isQuantized(type.element))
    return {name, dtypeOf(type.element), {type.bytes(0)}, contents};
  return {name, dtypeOf(type.element), type.shape, contents};
}

float floatAt(const std::vector<std::byte> &bytes, ElementType type, int64_t index) {
  uint32_t bits = 0;
  std::memcpy(&bits, &bytes[index * elementBytes(type)], elementBytes(type));
  if (type == ElementType::F32)
    return std::bit_cast<float>(bits);
  const auto half = static_cast<uint16_t>(bits);
  return type == ElementType::BF16 ? widenBFloat16(half) : widenFloat16(half);
}

std::vector<std::byte> transpose(const std::vector<std::byte> &bytes, const TensorType &type) {
  const int64_t rows = type.shape[0];
  const int64_t columns = type.shape[1];
  const int64_t width = elementBytes(type.element);
  std::vector<std::byte> result(bytes.size());
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      std::memcpy(&result[(column * rows + row) * width], &bytes[(row * columns + column) * width],
                  width);
  return result;
}

std::vector<std::byte> convertForSaving(std::vector<std::byte> bytes, const WholeParameter &whole) {
  const TensorType &type = whole.type;
  const Parameter &parameter = whole.common();
  for (int64_t index = 0, count = type.staticElements(); index < count; ++index)
    if (!std::isfinite(floatAt(bytes, type.element, index)))
      throw Error("nothing was saved, since ", parameter.name, " is not finite");
  if (parameter.transposed)
    return transpose(bytes, type);
  return bytes;
}

bool hasGradient(const WholeParameter &whole) {
  return std::ranges::all_of(whole.parts, [](const ParameterPart &part) {
    return part.parameter.state.contains("gradient");
  });
}

/// Whether it has neither an adapter nor a quantized base.
bool trainsModelItself(const Program &program) {
  return std::ranges::all_of(program.wholeParameters, [](const WholeParameter &whole) {
    return !whole.common().initBound && !isQuantized(whole.type.element);
  });
}

/// Gives `tensors`, which has one for each trainable parameter, its other keys in the model's
/// files.
void addTiedKeys(std::vector<TensorToWrite> &tensors, const Program &program,
                 const StoredTensors &model) {
  StoredTensors others = model;
  size_t index = 0;
  for (const WholeParameter &whole : program.wholeParameters) {
    if (!whole.common().trainable)
      continue;
    for (const std::string &key : whole.common().keys)
      if (others.erase(key) != 0 && key != tensors[index].name) {
        tensors.push_back(tensors[index]);
        tensors.back().name = key;
      }
    ++index;
  }
}

} // namespace

StoredTensors findUntrainedTensors(const Program &program, const WeightSources &sources) {
  if (!trainsModelItself(program))
    return sources.passedOn;
  StoredTensors others = sources.model;
  for (const WholeParameter &whole : program.wholeParameters)
    if (whole.common().trainable)
      for (const std::string &key : whole.common().keys)
        others.erase(key);
  std::erase_if(others, [](const auto &entry) { return entry.second.packing != nullptr; });
  return others;
}

void checkReplicasAgree(const Executor &executor) {
  if (executor.getWorld().size() == 1)
    return;
  gatherOnFirstRank(executor, [&](const Gather &gather) {
    for (const WholeParameter &whole : executor.getProgram().wholeParameters)
      if (whole.common().trainable)
        gather(whole, Held::Value);
  });
}

void saveTrainableParameters(const Executor &executor, const std::string &path,
                             const WeightSources &sources) {
  gatherOnFirstRank(executor, [&](const Gather &gather) {
    std::vector<TensorToWrite> tensors;
    for (const WholeParameter &whole : executor.getProgram().wholeParameters) {
      if (!whole.common().trainable)
        continue;
      tensors.push_back(describe(whole.common().keys.front(), whole.type, [&] {
        return convertForSaving(gather(whole, Held::Value), whole);
      }));
      tensors.back().shape = whole.storedShape();
    }
    if (trainsModelItself(executor.getProgram()))
      addTiedKeys(tensors, executor.getProgram(), sources.model);
    for (const auto &[key, stored] : findUntrainedTensors(executor.getProgram(), sources))
      tensors.push_back(copyOf(stored));
    for (const StoredTensor &replacement : sources.replacements)
      tensors.push_back(copyOf(replacement));
    // Transformers refuses a file without this.
    writeSafetensors(path, std::move(tensors), {{"format", "pt"}});
  });
}

void dumpParameters(const Executor &executor, const std::string &path, bool withGradients,
                    bool withFrozen) {
  gatherOnFirstRank(executor, [&](const Gather &gather) {
    std::vector<TensorToWrite> tensors;
    for (const WholeParameter &whole : executor.getProgram().wholeParameters) {
      const std::string &name = whole.common().name;
      if (!whole.common().trainable && (!withFrozen || executor.getWorld().size() > 1))
        continue;
      tensors.push_back(describe(name, whole.type, [&] { return gather(whole, Held::Value); }));
      if (withGradients && hasGradient(whole))
        tensors.push_back(
            describe(name + ".grad", whole.type, [&] { return gather(whole, Held::Gradient); }));
    }
    writeSafetensors(path, std::move(tensors), {{"format", "pt"}});
  });
}

} // namespace graft::runtime
