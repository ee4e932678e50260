#include "IO/Dtypes.h"
#include "IO/ErrorPlace.h"
#include "ParameterSource.h"
#include "QuantizedPart.h"
#include "TokenRows.h"

#include <algorithm>

namespace graft::runtime {
namespace {

int64_t rowsOf(const TensorType &type) { return type.shape.empty() ? 1 : type.shape.front(); }

/// The file's tensor if the buffer takes its very bytes, as with most frozen weights.
const StoredTensor *findVerbatim(const Program &program, const Parameter &parameter,
                                 const WeightSources &sources) {
  const auto found = sources.byParameter.find(parameter.name);
  if (found == sources.byParameter.end() || parameter.split || parameter.gathered ||
      parameter.transposed || parameter.resized)
    return nullptr;
  const StoredTensor &stored = found->second;
  const bool isAlike = stored.dtype == dtypeOf(program.typeOf(parameter.buffer).element);
  return isAlike && !stored.packing ? &stored : nullptr;
}

void loadVerbatim(Executor &executor, const Parameter &parameter, const StoredTensor &stored) {
  // Small enough to stay in the cache between its two copies.
  constexpr int64_t kPieceBytes = int64_t{1} << 19;
  std::vector<std::byte> piece;
  for (int64_t first = 0; first < stored.sizeBytes; first += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, stored.sizeBytes - first));
    stored.readBytes(first, piece);
    executor.storeBytes(parameter.buffer, first, piece);
  }
}

void loadFloats(Executor &executor, const Parameter &parameter, ParameterSource source) {
  const Program &program = executor.getProgram();
  if (parameter.split)
    source.keepOnly(*parameter.split);
  if (parameter.gathered) {
    const int64_t rows = rowsOf(program.typeOf(parameter.buffer));
    const int64_t allRows = rowsOf(*parameter.gathered);
    const int64_t first = std::min(program.dataShard() * rows, allRows);
    source.keepOnly({0, {{first, std::min(first + rows, allRows)}}});
  }
  executor.store(parameter.buffer, source.reader());
}

void loadQuantized(Executor &executor, const Parameter &parameter, PackedSource &whole) {
  const Program &program = executor.getProgram();
  const int64_t size = program.bytesOf(parameter.buffer);
  const int64_t first = parameter.gathered ? program.dataShard() * size : 0;
  const QuantizedPart part{.split = parameter.split,
                           .type = parameter.gathered.value_or(program.typeOf(parameter.buffer)),
                           .bytes = {first, first + size}};
  writePart(whole, part, [&](int64_t offset, std::span<const std::byte> bytes) {
    executor.storeBytes(parameter.buffer, offset, bytes);
  });
}

} // namespace

void loadParameter(Executor &executor, const Parameter &parameter, const WeightSources &sources,
                   uint64_t seed) {
  try {
    const Program &program = executor.getProgram();
    if (isQuantized(program.wholeType(parameter).element))
      loadQuantized(executor, parameter,
                    *openQuantized(executor.getBackend(), program, parameter, sources, seed));
    else if (const StoredTensor *stored = findVerbatim(program, parameter, sources))
      loadVerbatim(executor, parameter, *stored);
    else if (!parameter.rowsOf.empty() && !sources.byParameter.contains(parameter.name))
      loadFloats(executor, parameter,
                 {readHeldRows(executor.getBackend(), program, parameter, sources),
                  program.wholeType(parameter).shape});
    else
      loadFloats(executor, parameter, ParameterSource(program, parameter, sources, seed));
  } catch (...) {
    rethrowAt("cannot load ", parameter.name);
  }
}

void initializeMagnitudes(Executor &executor, const WeightSources &sources) {
  const Program &program = executor.getProgram();
  const auto startsAsNorm = [&](const Parameter &parameter) {
    return parameter.state.contains(kWeightNorm) && !sources.byParameter.contains(parameter.name);
  };
  if (std::ranges::none_of(program.wholeParameters, startsAsNorm, &WholeParameter::common))
    return;
  executor.prepare();
  for (const Parameter &parameter : program.parameters) {
    if (!startsAsNorm(parameter))
      continue;
    std::vector<std::byte> norms = executor.fetch(parameter.state.at(kWeightNorm));
    const TensorType &type = program.typeOf(parameter.buffer);
    const int64_t bytes = type.staticElements() * elementBytes(type.element);
    const int64_t first = parameter.gathered ? program.dataShard() * bytes : 0;
    // ZeRO's last shards may reach past the end.
    norms.resize(first + bytes);
    executor.storeBytes(parameter.buffer, 0, std::span(norms).subspan(first));
  }
}

} // namespace graft::runtime
