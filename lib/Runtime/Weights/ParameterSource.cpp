#include "ParameterSource.h"

#include "Cut.h"
#include "PackedFiles.h"
#include "TokenRows.h"

#include "graft/Runtime/Random.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace graft::runtime {
namespace {

/// The transform of Box and Muller.
float standardNormalOf(uint64_t key) {
  const double radius = std::sqrt(-2 * std::log(1 - double{uniformOf(deriveKey(key, 0))}));
  return static_cast<float>(radius * std::cos(2 * std::numbers::pi * uniformOf(deriveKey(key, 1))));
}

uint64_t keyOf(const Parameter &parameter, RandomStream stream, uint64_t seed) {
  uint64_t key = deriveKey(seed, stream);
  for (const char letter : parameter.name)
    key = deriveKey(key, static_cast<unsigned char>(letter));
  return key;
}

ElementReader randomReader(const Parameter &parameter, float bound, uint64_t seed) {
  const uint64_t key = keyOf(parameter, RandomStream::InitialWeights, seed);
  if (parameter.initNormal)
    return [key, bound](int64_t first, std::span<float> values) {
      for (float &value : values)
        value = bound * standardNormalOf(deriveKey(key, first++));
    };
  return [key, bound](int64_t first, std::span<float> values) {
    // This form gives +0 for a bound of 0, and can't overflow.
    for (float &value : values) {
      const float scaled = uniformOf(deriveKey(key, first++)) * bound;
      value = scaled - (bound - scaled);
    }
  };
}

} // namespace

bool isStoredTransposed(const Parameter &parameter, const TensorType &type,
                        const StoredTensor &stored) {
  // A weight is transposed before it is quantized.
  if (stored.packing)
    return false;
  // Files may hold experts the other way round than the program says, if their shapes tell so.
  const bool doesShapeTell = stored.shape.size() == 3 && type.shape[1] != type.shape[2];
  return doesShapeTell ? stored.shape[1] != type.shape[1] : parameter.transposed;
}

ElementReader readerOf(const StoredTensor &stored) {
  if (stored.pieces)
    return concatenate(stored.pieces->front().elements(),
                       [&stored](int64_t index) { return readerOf((*stored.pieces)[index]); });
  if (!stored.packing)
    return
        [&stored](int64_t first, std::span<float> values) { stored.readAsFloats(first, values); };
  const std::shared_ptr<PackedSource> weight = openPacked(*stored.packing);
  return [weight](int64_t first, std::span<float> values) { weight->readValues(first, values); };
}

ParameterSource::ParameterSource(const Program &program, const Parameter &parameter,
                                 const WeightSources &sources, uint64_t seed) {
  if (parameter.initBound && !sources.byParameter.contains(parameter.name)) {
    read = parameter.oneHot.empty() ? randomReader(parameter, *parameter.initBound, seed)
                                    : oneHotReader(parameter.oneHot);
    shape = program.wholeType(parameter).shape;
    return;
  }
  const StoredTensor &stored = sources.byParameter.at(parameter.name);
  read = readerOf(stored);
  shape = stored.shape;
  if (parameter.resized) {
    read = withMeanRows(std::move(read), shape);
    shape = program.wholeType(parameter).shape;
  }
  if (parameter.stacking != Stacking::None)
    shape = program.wholeType(parameter).shape;
  if (parameter.stacking == Stacking::Elements)
    read = transposeOf(std::move(read), {shape[1] * shape[2], shape[0]});
  isTransposed = isStoredTransposed(parameter, program.wholeType(parameter), stored);
}

int64_t ParameterSource::findStoredDim(int64_t dim) const {
  const int64_t last = std::ssize(shape) - 1;
  if (!isTransposed || dim < last - 1)
    return dim;
  return dim == last ? last - 1 : last;
}

void ParameterSource::keepRows(Interval rows) {
  const int64_t all = shape.empty() ? 1 : shape[findStoredDim(0)];
  keepOnly({0, {{std::min(rows.begin, all), std::min(rows.end, all)}}});
}

void ParameterSource::keepOnly(Split split) {
  if (shape.empty())
    shape = {1};
  split.dim = findStoredDim(split.dim);
  const Cut cut(shape, split);
  shape = cut.getPartShape();
  read = [cut, readWhole = std::move(read)](int64_t first, std::span<float> values) {
    cut.forEachRun({first, first + std::ssize(values)}, [&](int64_t offset, Interval run) {
      readWhole(run.begin, values.subspan(offset, run.size()));
    });
  };
}

ElementReader ParameterSource::reader() const {
  const int64_t elements = TensorType{ElementType::F32, shape}.staticElements();
  return [elements, readPart = isTransposed ? transposeOf(read, shape)
                                            : read](int64_t first, std::span<float> values) {
    const int64_t count = std::clamp<int64_t>(elements - first, 0, std::ssize(values));
    if (count > 0)
      readPart(first, values.first(count));
    std::ranges::fill(values.subspan(count), 0.0F);
  };
}

std::unique_ptr<PackedSource> openQuantized(Backend &backend, const Program &program,
                                            const Parameter &parameter,
                                            const WeightSources &sources, uint64_t seed) {
  const auto stored = sources.byParameter.find(parameter.name);
  if (stored != sources.byParameter.end() && stored->second.packing &&
      stored->second.shape == program.wholeType(parameter).shape)
    return openPacked(*stored->second.packing);
  std::optional<int64_t> ownSeed;
  if (parameter.roundingSeed)
    ownSeed = keyOf(parameter, RandomStream::Rounding, *parameter.roundingSeed) / 2;
  return quantizeInPieces(backend, program.wholeType(parameter),
                          ParameterSource(program, parameter, sources, seed).reader(), ownSeed);
}

} // namespace graft::runtime
