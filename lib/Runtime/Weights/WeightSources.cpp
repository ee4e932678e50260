#include "ExpertPieces.h"
#include "PackedFiles.h"
#include "ParameterSource.h"
#include "Program/FileLayout.h"

#include "graft/Runtime/Error.h"
#include "graft/Runtime/Weights.h"

#include <algorithm>
#include <set>

namespace graft::runtime {
namespace {

/// Causal masks and rotary frequencies, which older versions of Transformers saved and which follow
/// from the model's config.
bool isDerivedBuffer(const std::string &key) {
  const auto endsWith = [&](std::string_view suffix) { return ("." + key).ends_with(suffix); };
  return endsWith(".attn.bias") || endsWith(".attn.masked_bias") || endsWith(".attention.bias") ||
         endsWith(".attention.masked_bias") || endsWith(".rotary_emb.inv_freq");
}

void requireFitting(const StoredTensor &tensor, const WholeParameter &whole, bool mayResize) {
  tensor.requireFloat();
  if (tensor.packing && tensor.packing->tile && whole.common().transposed)
    throw InputError(tensor.place(), " is in FP8 and transposed, which Graft cannot load");
  const std::vector<int64_t> needed = tensor.packing ? whole.type.shape : whole.storedShape();
  std::vector<int64_t> shape = tensor.shape;
  if (mayResize && !shape.empty() && shape.front() > 0)
    shape.front() = needed.front();
  if (shape != needed)
    throw InputError(tensor.place(), " has the shape ", formatShape(tensor.shape),
                     ", but the program needs ", formatShape(needed));
}

/// Hands out a model's or an adapter's tensors, and remembers which are left.
class TensorPool {
public:
  TensorPool(StoredTensors tensors, std::string path)
      : tensors(std::move(tensors)), path(std::move(path)) {}

  const StoredTensor &take(const std::vector<std::string> &keys, const WholeParameter &whole,
                           bool mayResize = false) {
    const StoredTensor *first = nullptr;
    for (const std::string &key : keys) {
      const auto found = tensors.find(key);
      if (found == tensors.end())
        continue;
      const StoredTensor &tensor = found->second;
      requireFitting(tensor, whole, mayResize);
      if (first == nullptr)
        first = &tensor;
      else if (!haveEqualValues(*first, tensor))
        throw InputError(tensor.place(), " differs from ", first->name,
                         ", but the program ties them together");
      taken.insert(key);
    }
    if (first != nullptr)
      return *first;
    const FileLayout layout = FileLayout::of(whole.common());
    throw InputError(path, " has no tensor ", keys.front(),
                     layout.pieces.empty() ? "" : ", and no " + layout.keyOfPiece(0));
  }

  std::optional<StoredTensor> takePieces(const WholeParameter &whole) {
    std::optional<StoredTensor> joined = joinExperts(whole, tensors, path);
    if (joined)
      for (const StoredTensor &piece : *joined->pieces)
        taken.insert(piece.name);
    return joined;
  }

  const StoredTensor *find(const std::string &key) const {
    const auto found = tensors.find(key);
    return found == tensors.end() ? nullptr : &found->second;
  }

  std::vector<StoredTensor> leftOver() const {
    std::vector<StoredTensor> result;
    for (const auto &[key, tensor] : tensors)
      if (!taken.contains(key))
        result.push_back(tensor);
    return result;
  }

private:
  StoredTensors tensors;
  std::string path;
  std::set<std::string> taken;
};

/// A model that was saved quantized is used as it is, or not at all.
void requireStoredAs(const StoredTensor &tensor, TensorType type, bool mayDecodeScales) {
  type.shape = tensor.shape; // It may be resized.
  if (mayDecodeScales && tensor.packing && type.nested == 0)
    type.nested = tensor.packing->type.nested;
  if (!tensor.packing || tensor.packing->type != type)
    throw InputError(tensor.place(), " is stored as ",
                     tensor.packing ? describeFormat(tensor.packing->type) : tensor.dtype,
                     ", but the model's config and the options ask for ", describeFormat(type));
}

/// The name that the model has for a tensor in PEFT's file, without PEFT's wrappers.
std::string unwrapped(std::string name) {
  constexpr std::string_view kPrefix = "base_model.model.";
  if (name.starts_with(kPrefix))
    name.erase(0, kPrefix.size());
  for (const std::string_view wrapper : {".token_adapter", ".base_layer"})
    if (const size_t place = name.find(wrapper); place != std::string::npos)
      name.erase(place, wrapper.size());
  return name;
}

const std::vector<std::string> &modelKeysOf(const Parameter &parameter) {
  return parameter.initBound ? parameter.initKeys : parameter.keys;
}

/// A convolution's kernel has three dims too, but is its module's `weight`.
bool isExpertsWeight(const WholeParameter &whole) {
  return whole.type.rank() == 3 && !modelKeysOf(whole.common()).empty() &&
         !whole.common().name.ends_with("weight");
}

/// Some checkpoints hold fused experts the other way round than their model, which only their
/// shapes tell. So all must tell it: a square one could be either way.
bool areExpertsSwapped(const Program &program, const TensorPool &model) {
  bool isAnySwapped = false;
  for (const WholeParameter &whole : program.wholeParameters) {
    if (!isExpertsWeight(whole))
      continue;
    const std::vector<int64_t> usual = whole.storedShape();
    for (const std::string &key : modelKeysOf(whole.common())) {
      const StoredTensor *stored = model.find(key);
      if (stored == nullptr || stored->packing)
        continue;
      if (stored->shape == usual || stored->shape != FileLayout{.transposed = true}.arrange(usual))
        return false;
      isAnySwapped = true;
    }
  }
  return isAnySwapped;
}

WholeParameter withOtherOrientation(WholeParameter whole) {
  Parameter &parameter = whole.parts.front().parameter;
  parameter.transposed = !parameter.transposed;
  return whole;
}

/// An adapter that is trained further may gain trainable tokens. What selects their rows, and the
/// frozen copy of those, are never in its file.
bool startsFromTable(const Parameter &parameter, const TensorPool &adapter) {
  return !parameter.oneHot.empty() ||
         (!parameter.rowsOf.empty() && adapter.find(parameter.keys.front()) == nullptr);
}

/// The parameter that is the model's tensor of this name, or else one that starts as a copy of it.
const WholeParameter *findParameterOf(const std::string &name, const Program &program) {
  const WholeParameter *found = nullptr;
  for (const WholeParameter &whole : program.wholeParameters) {
    const Parameter &parameter = whole.common();
    const bool isNamed =
        parameter.name == name || std::ranges::count(modelKeysOf(parameter), name) != 0;
    if (isNamed && (found == nullptr || !parameter.initBound))
      found = &whole;
  }
  return found;
}

/// With all biases trained, PEFT's files repeat those of a saved module, and of its original.
bool repeatsSavedModule(const StoredTensor &tensor, const TensorPool &adapter) {
  if (tensor.name.find(".original_module.") != std::string::npos)
    return true;
  constexpr std::string_view kCopy = ".modules_to_save";
  const size_t place = tensor.name.find(kCopy);
  if (place == std::string::npos)
    return false;
  const StoredTensor *saved = adapter.find(std::string(tensor.name).erase(place, kCopy.size()));
  return saved != nullptr && haveEqualValues(tensor, *saved);
}

/// Beside a resized head that is tied, PEFT saves the embedding's trained rows once more.
bool repeatsTokenRows(const StoredTensor &tensor, const WeightSources &sources) {
  constexpr std::string_view kRows = ".trainable_tokens_delta";
  return tensor.name.ends_with(kRows) &&
         std::ranges::any_of(sources.byParameter, [&](const auto &entry) {
           return entry.first.ends_with(kRows) && haveEqualValues(tensor, entry.second);
         });
}

/// PEFT saves an adapted or resized embedding and head with the adapter, and loads them over the
/// model's own.
void takeReplacements(const TensorPool &adapter, const Program &program, WeightSources &sources) {
  std::set<std::string> settled;
  for (const StoredTensor &tensor : adapter.leftOver()) {
    if (sources.passedOn.contains(tensor.name) || repeatsSavedModule(tensor, adapter) ||
        repeatsTokenRows(tensor, sources))
      continue;
    const WholeParameter *whole = findParameterOf(unwrapped(tensor.name), program);
    if (whole == nullptr)
      throw InputError(tensor.place(), " is not one of the program's adapter tensors");
    // The adapter has its own copy, and nothing reads the original.
    if (whole->common().initBound)
      continue;
    StoredTensor &source = sources.byParameter.at(whole->common().name);
    const bool isFirst = settled.insert(whole->common().name).second;
    if (haveEqualValues(tensor, source))
      continue;
    if (!isFirst)
      throw InputError(tensor.place(), " differs from ", source.name,
                       ", but the program ties them together");
    requireFitting(tensor, *whole, /*mayResize=*/false);
    source = tensor;
    sources.replacements.push_back(tensor);
  }
}

} // namespace

WeightSources findWeights(const Program &program, const std::string &modelFolder,
                          const std::optional<std::string> &adapterPath,
                          const std::set<std::string> &passedOn) {
  WeightSources sources;
  sources.model = openModelWeights(modelFolder);
  const bool isModelQuantized = std::ranges::any_of(sources.model, [](const auto &entry) {
    return entry.second.packing && entry.second.packing->isOfWholeModel;
  });
  TensorPool model(sources.model, modelFolder);
  std::optional<TensorPool> adapter;
  if (adapterPath)
    adapter.emplace(openSafetensors(*adapterPath).tensors, *adapterPath);

  const bool areSwapped = areExpertsSwapped(program, model);
  // Those of other ranks too, so that all ranks judge the files alike.
  for (const WholeParameter &whole : program.wholeParameters) {
    const Parameter &parameter = whole.common();
    const auto &modelKeys = modelKeysOf(parameter);
    if (const auto joined = modelKeys.empty() ? std::nullopt : model.takePieces(whole))
      sources.byParameter[parameter.name] = sources.joined[parameter.name] = *joined;
    else if (areSwapped && isExpertsWeight(whole))
      sources.byParameter[parameter.name] = model.take(modelKeys, withOtherOrientation(whole));
    else if (!modelKeys.empty())
      sources.byParameter[parameter.name] = model.take(modelKeys, whole, parameter.resized);
    if (parameter.initBound && adapter && !startsFromTable(parameter, *adapter))
      sources.byParameter[parameter.name] = adapter->take(parameter.keys, whole);
  }

  // Experts that were double-quantized one by one can be joined only with their scales decoded.
  const bool mayDecodeScales = std::ranges::any_of(
      sources.joined, [](const auto &entry) { return entry.second.packing != nullptr; });
  for (const WholeParameter &whole : program.wholeParameters) {
    if (!isQuantized(whole.type.element) || whole.common().initBound)
      continue;
    const StoredTensor &stored = sources.byParameter.at(whole.common().name);
    if (isModelQuantized || stored.packing)
      requireStoredAs(stored, whole.type, mayDecodeScales);
  }

  if (adapter) {
    for (const StoredTensor &tensor : adapter->leftOver())
      if (passedOn.contains(tensor.name))
        sources.passedOn[tensor.name] = tensor;
    takeReplacements(*adapter, program, sources);
  }
  for (const StoredTensor &tensor : model.leftOver())
    (isDerivedBuffer(tensor.name) ? sources.derivedKeys : sources.unusedKeys)
        .push_back(tensor.name);
  return sources;
}

void putStoredKeysFirst(Program &program, const WeightSources &sources) {
  const auto reorder = [&](Parameter &parameter, const TensorType &type) {
    const auto stored = sources.byParameter.find(parameter.name);
    if (!parameter.initBound && stored != sources.byParameter.end() && !stored->second.packing)
      parameter.transposed = isStoredTransposed(parameter, type, stored->second);
    std::ranges::stable_partition(
        parameter.keys, [&](const std::string &key) { return sources.model.contains(key); });
    std::erase_if(parameter.pieces, [&](const std::vector<std::string> &keys) {
      return !sources.model.contains(FileLayout{.pieces = keys}.keyOfPiece(0));
    });
  };
  for (Parameter &parameter : program.parameters)
    reorder(parameter, program.wholeType(parameter));
  for (WholeParameter &whole : program.wholeParameters)
    for (ParameterPart &part : whole.parts)
      reorder(part.parameter, whole.type);
}

} // namespace graft::runtime
