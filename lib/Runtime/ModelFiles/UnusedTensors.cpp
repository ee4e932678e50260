#include "UnusedTensors.h"

#include "Weights/ParameterSource.h"

#include "graft/Runtime/Error.h"

#include <numeric>

namespace graft::runtime {
namespace {

int64_t productOf(std::span<const int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
}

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

std::vector<int64_t> asMatrix(const std::vector<int64_t> &shape) {
  if (shape.size() < 2 || productOf(shape) == 0)
    throw InputError("only matrices can be merged");
  return {shape.front(), productOf(std::span(shape).subspan(1))};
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
  const auto readAll = [](const ElementReader &read, const StoredTensor &stored) {
    stored.requireFloat();
    std::vector<float> values(productOf(stored.shape));
    read(0, values);
    return values;
  };
  const auto readFactor = [&](const std::string &key, int64_t rows, int64_t columns) {
    const StoredTensor &stored = findPassedOn(key, sources);
    const std::vector<int64_t> shape = asMatrix(stored.shape);
    if (shape != (isTransposed ? std::vector{columns, rows} : std::vector{rows, columns}))
      refuseShape(stored, original);
    return readAll(isTransposed ? transposeOf(readerOf(stored), shape) : readerOf(stored), stored);
  };

  const std::vector<int64_t> shape = asMatrix(original.shape);
  const int64_t rank = asMatrix(findPassedOn(update.left, sources).shape)[isTransposed ? 0 : 1];
  LowRankUpdate values{rank, readFactor(update.left, shape[0], rank),
                       readFactor(update.right, rank, shape[1]), /*magnitudes=*/{}, update.normDim};
  for (float &value : values.left)
    value *= static_cast<float>(update.scale);
  if (update.magnitude) {
    const StoredTensor &stored = findPassedOn(*update.magnitude, sources);
    if (productOf(stored.shape) != shape[1 - update.normDim])
      refuseShape(stored, original);
    values.magnitudes = readAll(readerOf(stored), stored);
  }
  return values;
}

} // namespace graft::runtime
