#include "IO/Dtypes.h"
#include "IO/ErrorPlace.h"
#include "ParameterSource.h"
#include "Program/FileLayout.h"
#include "QuantizedPart.h"
#include "TokenRows.h"

#include <algorithm>

namespace graft::runtime {
namespace {

/// The rows of the part with this `index`, among parts that all have `type`.
Interval getRun(int64_t index, const TensorType &type) {
  const int64_t rows = type.shape.empty() ? 1 : type.shape.front();
  return {index * rows, (index + 1) * rows};
}

/// They may go past the last. None if all ranks hold all.
std::optional<Interval> findExpertsHeld(const Program &program, const Parameter &parameter) {
  if (!parameter.expertsSplit)
    return std::nullopt;
  return getRun(program.placeOf(parameter).expertRun,
                parameter.gathered.value_or(program.typeOf(parameter.buffer)));
}

/// The file's tensor if the buffer takes its very bytes, as with most frozen weights.
const StoredTensor *findVerbatim(const Program &program, const Parameter &parameter,
                                 const WeightSources &sources) {
  const auto found = sources.byParameter.find(parameter.name);
  if (found == sources.byParameter.end() || parameter.split || parameter.gathered ||
      parameter.expertsSplit || FileLayout::of(parameter).reorders() || parameter.resized)
    return nullptr;
  const StoredTensor &stored = found->second;
  const TensorType &type = program.typeOf(parameter.buffer);
  const bool isAlike =
      stored.dtype == dtypeOf(type.element) && !isStoredTransposed(parameter, type, stored);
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
  if (const std::optional<Interval> experts = findExpertsHeld(program, parameter))
    source.keepRows(*experts);
  if (parameter.gathered)
    source.keepRows(getRun(program.placeOf(parameter).shard, program.typeOf(parameter.buffer)));
  executor.store(parameter.buffer, source.reader());
}

void loadQuantized(Executor &executor, const Parameter &parameter, PackedSource &whole) {
  const Program &program = executor.getProgram();
  const int64_t size = program.bytesOf(parameter.buffer);
  const int64_t first = parameter.gathered ? program.placeOf(parameter).shard * size : 0;
  const QuantizedPart part{.split = parameter.split,
                           .type = parameter.gathered.value_or(program.typeOf(parameter.buffer)),
                           .bytes = {first, first + size},
                           .experts = findExpertsHeld(program, parameter)};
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
    const int64_t first = parameter.gathered ? program.placeOf(parameter).shard * bytes : 0;
    // ZeRO's last shards may reach past the end.
    norms.resize(first + bytes);
    executor.storeBytes(parameter.buffer, 0, std::span(norms).subspan(first));
  }
}

} // namespace graft::runtime
