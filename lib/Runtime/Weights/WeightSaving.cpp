#include "Gathering.h"
#include "IO/Dtypes.h"
#include "SavedTensors.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Weights.h"

#include <algorithm>

namespace graft::runtime {
namespace {

/// A quantized tensor is a flat vector of its bytes.
TensorToWrite describe(const std::string &name, const TensorType &type,
                       const std::function<std::vector<std::byte>()> &contents) {
  if (isQuantized(type.element))
    return {name, dtypeOf(type.element), {type.bytes(0)}, contents};
  return {name, dtypeOf(type.element), type.shape, contents};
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

} // namespace

StoredTensors findUntrainedTensors(const Program &program, const WeightSources &sources) {
  if (!trainsModelItself(program))
    return sources.passedOn;
  StoredTensors others = sources.model;
  for (const WholeParameter &whole : program.wholeParameters) {
    if (!whole.common().trainable)
      continue;
    for (const std::string &key : whole.common().keys)
      others.erase(key);
    if (const auto joined = sources.joined.find(whole.common().name);
        joined != sources.joined.end())
      for (const StoredTensor &piece : *joined->second.pieces)
        others.erase(piece.name);
  }
  std::erase_if(others, [](const auto &entry) { return entry.second.packing != nullptr; });
  return others;
}

void checkReplicasAgree(const Executor &executor) {
  if (executor.getWorld().size() == 1)
    return;
  gatherOnFirstRank(executor, [&](const Gather &gather) {
    for (const WholeParameter &whole : executor.getProgram().wholeParameters)
      if (whole.common().trainable)
        gather(whole, Held::Value, std::nullopt);
  });
}

void saveTrainableParameters(const Executor &executor, const std::string &path,
                             const WeightSources &sources) {
  gatherOnFirstRank(executor, [&](const Gather &gather) {
    std::vector<TensorToWrite> tensors;
    StoredTensors tiedKeys =
        trainsModelItself(executor.getProgram()) ? sources.model : StoredTensors();
    for (const WholeParameter &whole : executor.getProgram().wholeParameters) {
      if (!whole.common().trainable)
        continue;
      const Parameter &parameter = whole.common();
      const auto saveAs = [&](const std::string &key) {
        std::ranges::move(describeSaved(parameter.name, key, whole.type, FileLayout::of(parameter),
                                        std::bind_front(gather, std::cref(whole), Held::Value)),
                          std::back_inserter(tensors));
      };
      saveAs(parameter.keys.front());
      for (const std::string &key : parameter.keys)
        if (tiedKeys.erase(key) != 0 && key != parameter.keys.front())
          saveAs(key);
    }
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
      tensors.push_back(
          describe(name, whole.type, [&] { return gather(whole, Held::Value, std::nullopt); }));
      if (withGradients && hasGradient(whole))
        tensors.push_back(describe(name + ".grad", whole.type,
                                   [&] { return gather(whole, Held::Gradient, std::nullopt); }));
    }
    writeSafetensors(path, std::move(tensors), {{"format", "pt"}});
  });
}

} // namespace graft::runtime
