#include "PackedFiles.h"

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

/// Hands out a model's or an adapter's tensors, and remembers which are left.
class TensorPool {
public:
  TensorPool(StoredTensors tensors, std::string path)
      : tensors(std::move(tensors)), path(std::move(path)) {}

  const StoredTensor &take(const std::vector<std::string> &keys, const WholeParameter &whole) {
    const StoredTensor *first = nullptr;
    for (const std::string &key : keys) {
      const auto found = tensors.find(key);
      if (found == tensors.end())
        continue;
      const StoredTensor &tensor = found->second;
      tensor.requireFloat();
      const std::vector<int64_t> shape = tensor.packing ? whole.type.shape : whole.storedShape();
      if (tensor.shape != shape)
        throw InputError(tensor.place(), " has the shape ", formatShape(tensor.shape),
                         ", but the program needs ", formatShape(shape));
      if (first == nullptr)
        first = &tensor;
      else if (!haveEqualValues(*first, tensor))
        throw InputError(tensor.place(), " differs from ", first->name,
                         ", but the program ties them together");
      taken.insert(key);
    }
    if (first == nullptr)
      throw InputError(path, " has no tensor ", keys.front());
    return *first;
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

std::string describeFormat(const TensorType &type) {
  return std::string(nameOf(type.element)) + " in groups of " + std::to_string(type.block) +
         (type.nested != 0 ? " with" : " without") + " double quantization";
}

/// A model that was saved quantized is used as it is, or not at all.
void requireStoredAs(const StoredTensor &tensor, const TensorType &type) {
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
  constexpr std::string_view kWrapper = ".base_layer";
  if (const size_t place = name.find(kWrapper); place != std::string::npos)
    name.erase(place, kWrapper.size());
  return name;
}

/// The model's tensor of this name, under whichever key its files hold it.
const StoredTensor *findInModel(const std::string &name, const Program &program,
                                const TensorPool &model) {
  for (const WholeParameter &whole : program.wholeParameters) {
    const Parameter &parameter = whole.common();
    const auto &keys = parameter.initBound ? parameter.initKeys : parameter.keys;
    if (parameter.name != name && std::ranges::count(keys, name) == 0)
      continue;
    for (const std::string &key : keys)
      if (const StoredTensor *tensor = model.find(key))
        return tensor;
  }
  return nullptr;
}

/// PEFT's files may repeat tensors: an adapted embedding's or head's own, which it would load over
/// the model's, and with all biases trained, both that a saved module has.
void checkExtraAdapterTensor(const StoredTensor &tensor, const Program &program,
                             const TensorPool &model, const TensorPool &adapter) {
  if (tensor.name.find(".original_module.") != std::string::npos)
    return;
  constexpr std::string_view kCopy = ".modules_to_save";
  if (const size_t place = tensor.name.find(kCopy); place != std::string::npos) {
    const StoredTensor *saved = adapter.find(std::string(tensor.name).erase(place, kCopy.size()));
    if (saved != nullptr && haveEqualValues(tensor, *saved))
      return;
  }
  const std::string name = unwrapped(tensor.name);
  const StoredTensor *base = findInModel(name, program, model);
  if (base == nullptr)
    throw InputError(tensor.place(), " is not one of the program's adapter tensors");
  if (!haveEqualValues(tensor, *base))
    throw InputError(tensor.place(), " differs from the model's ", name);
}

} // namespace

WeightSources findWeights(const Program &program, const std::string &modelFolder,
                          const std::optional<std::string> &adapterPath) {
  WeightSources sources;
  sources.model = openModelWeights(modelFolder);
  const bool isModelQuantized = std::ranges::any_of(
      sources.model, [](const auto &entry) { return entry.second.packing != nullptr; });
  TensorPool model(sources.model, modelFolder);
  std::optional<TensorPool> adapter;
  if (adapterPath)
    adapter.emplace(openSafetensors(*adapterPath).tensors, *adapterPath);

  // Those of other ranks too, so that all ranks judge the files alike.
  for (const WholeParameter &whole : program.wholeParameters) {
    const Parameter &parameter = whole.common();
    const auto &modelKeys = parameter.initBound ? parameter.initKeys : parameter.keys;
    if (!modelKeys.empty())
      sources.byParameter[parameter.name] = model.take(modelKeys, whole);
    if (isModelQuantized && !modelKeys.empty() && isQuantized(whole.type.element))
      requireStoredAs(sources.byParameter[parameter.name], whole.type);
    if (parameter.initBound && adapter)
      sources.byParameter[parameter.name] = adapter->take(parameter.keys, whole);
  }

  if (adapter)
    for (const StoredTensor &tensor : adapter->leftOver())
      checkExtraAdapterTensor(tensor, program, model, *adapter);
  for (const StoredTensor &tensor : model.leftOver())
    (isDerivedBuffer(tensor.name) ? sources.derivedKeys : sources.unusedKeys)
        .push_back(tensor.name);
  return sources;
}

void putStoredKeysFirst(Program &program, const WeightSources &sources) {
  const auto reorder = [&](Parameter &parameter) {
    std::ranges::stable_partition(
        parameter.keys, [&](const std::string &key) { return sources.model.contains(key); });
  };
  std::ranges::for_each(program.parameters, reorder);
  for (WholeParameter &whole : program.wholeParameters)
    std::ranges::for_each(whole.parts, reorder, &ParameterPart::parameter);
}

} // namespace graft::runtime
