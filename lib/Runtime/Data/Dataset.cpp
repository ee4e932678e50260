#include "graft/Runtime/Dataset.h"

#include "IO/ErrorPlace.h"

#include <algorithm>

namespace graft::runtime {
namespace {

void checkFormat(Metadata metadata) {
  if (metadata["format"] != "graft-rows")
    throw InputError("not a rows file: its format is not \"graft-rows\"");
  if (metadata["version"] != "1")
    throw InputError("the rows have version '", metadata["version"], "', but this runtime reads 1");
}

const StoredTensor &findVector(const StoredTensors &tensors, const std::string &name,
                               std::string_view dtype) {
  const auto found = tensors.find(name);
  if (found == tensors.end() || found->second.dtype != dtype || found->second.shape.size() != 1)
    throw InputError(name, " must be a vector of ", dtype);
  return found->second;
}

void checkId(std::string_view kind, int32_t id, int64_t row, const Program &program) {
  if (id < 0)
    throw InputError("row ", row + 1, ": ", kind, " ", id, " is negative");
  if (program.vocabulary && id >= *program.vocabulary)
    throw InputError("row ", row + 1, ": ", kind, " ", id, " is outside the vocabulary of ",
                     *program.vocabulary);
}

} // namespace

Dataset::Dataset(const std::string &path, const Program &program) {
  const SafetensorsFile file = openSafetensors(path);
  try {
    checkFormat(file.metadata);
    storedTokens = findVector(file.tensors, "input_ids", "I32");
    storedLabels = findVector(file.tensors, "labels", "I32");
    if (storedLabels.shape != storedTokens.shape)
      throw InputError("it has ", storedTokens.shape[0], " input_ids, but ", storedLabels.shape[0],
                       " labels");
    readOffsets(findVector(file.tensors, "row_offsets", "I64"));
    checkAndCountRows(program);
  } catch (...) {
    rethrowAt(path);
  }
}

void Dataset::read(int64_t row, std::span<int32_t> tokens, std::span<int32_t> labels) const {
  storedTokens.read(offsets[row], tokens.first(length(row)));
  storedLabels.read(offsets[row] + 1, labels.first(length(row) - 1));
  labels[length(row) - 1] = kIgnoredLabel;
}

void Dataset::readOffsets(const StoredTensor &stored) {
  offsets.resize(stored.shape[0]);
  stored.read(0, std::span(offsets));
  if (offsets.size() < 2)
    throw InputError("it has no rows");
  if (offsets.front() != 0 || offsets.back() != storedTokens.shape[0])
    throw InputError("row_offsets must run from 0 to the ", storedTokens.shape[0], " tokens");
  if (const auto bad = std::ranges::adjacent_find(offsets, std::greater_equal());
      bad != offsets.end())
    throw InputError("row ", bad - offsets.begin() + 1, " does not end after its start");
}

void Dataset::checkLength(int64_t row, const Program &program) const {
  if (program.maxPositions && length(row) > *program.maxPositions)
    throw InputError("row ", row + 1, " has ", length(row), " tokens, but the model has ",
                     *program.maxPositions, " positions");
  if (length(row) > program.microBatchCapacity())
    throw InputError("row ", row + 1, " has ", length(row), " tokens, but a micro-batch holds ",
                     program.microBatchCapacity());
}

void Dataset::checkAndCountRows(const Program &program) {
  std::vector<int32_t> tokens(program.microBatchCapacity());
  std::vector<int32_t> labels(program.microBatchCapacity());
  supervisedCounts.resize(offsets.size() - 1);
  for (int64_t row = 0; row < rowCount(); ++row) {
    checkLength(row, program);
    read(row, tokens, labels);
    for (int64_t position = 0; position < length(row); ++position) {
      checkId("token", tokens[position], row, program);
      if (labels[position] != kIgnoredLabel) {
        checkId("label", labels[position], row, program);
        ++supervisedCounts[row];
      }
    }
  }
  if (std::ranges::max(supervisedCounts) == 0)
    throw InputError("no row has a supervised token");
}

} // namespace graft::runtime
