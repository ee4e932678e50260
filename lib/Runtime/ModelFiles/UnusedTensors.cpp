#include "UnusedTensors.h"

#include "Weights/ParameterSource.h"

#include "graft/Runtime/Error.h"

namespace graft::runtime {
namespace {

const StoredTensor &findPassedOn(const std::string &key, const WeightSources &sources) {
  const auto found = sources.passedOn.find(key);
  if (found == sources.passedOn.end())
    throw InputError("the adapter has no tensor ", key);
  return found->second;
}

[[noreturn]] void refuseShape(const StoredTensor &own, const StoredTensor &original) {
  throw InputError(own.place(), " has the shape ", formatShape(own.shape), ", which does not fit ",
                   original.name, " of ", formatShape(original.shape));
}

} // namespace

std::vector<int64_t> asMatrix(const StoredTensor &stored) {
  if (stored.shape.size() < 2 || stored.elements() == 0)
    throw InputError("only matrices can be merged");
  return {stored.shape.front(), stored.elements() / stored.shape.front()};
}

const StoredTensor &findValuesOf(const UnusedTensor &tensor, const WeightSources &sources) {
  const StoredTensor &original = sources.model.at(tensor.name);
  if (!tensor.replacement)
    return original;
  const StoredTensor &replacement = findPassedOn(*tensor.replacement, sources);
  if (replacement.shape != original.shape)
    refuseShape(replacement, original);
  return replacement;
}

LowRankUpdate readUpdateOf(const UnusedTensor &tensor, const WeightSources &sources) {
  const StoredTensor &original = sources.model.at(tensor.name);
  const AdapterUpdate &update = tensor.update.value();
  const bool isTransposed = tensor.hasTransposedFactors;
  const auto readFactor = [&](const std::string &key, std::vector<int64_t> shape) {
    const StoredTensor &stored = findPassedOn(key, sources);
    const bool isMatrix = shape.size() == 2;
    if (isTransposed)
      std::ranges::reverse(shape);
    // A kernel's magnitudes have dims of 1 around them.
    if (shape != (isMatrix ? asMatrix(stored) : std::vector{stored.elements()}))
      refuseShape(stored, original);
    stored.requireFloat();
    const ElementReader read = readerOf(stored);
    return readAll(isMatrix && isTransposed ? transposeOf(read, shape) : read, stored.elements());
  };

  const std::vector<int64_t> shape = asMatrix(original);
  const int64_t rank = asMatrix(findPassedOn(update.left, sources))[isTransposed ? 0 : 1];
  return readLowRankUpdate(update, shape, rank, readFactor);
}

} // namespace graft::runtime
