// A rows file, as docs/reference/graft-run.md specifies it.

#ifndef GRAFT_RUNTIME_DATASET_H
#define GRAFT_RUNTIME_DATASET_H

#include "graft/Runtime/Program.h"
#include "graft/Runtime/Safetensors.h"

namespace graft::runtime {

inline constexpr int32_t kIgnoredLabel = -100;

/// Holds only the rows' lengths and counts. Their tokens stay in the file until they are read.
class Dataset {
public:
  /// Checks every row against the program's limits. Throws `InputError`, counting rows from 1.
  Dataset(const std::string &path, const Program &program);

  int64_t rowCount() const { return std::ssize(supervisedCounts); }
  int64_t length(int64_t row) const { return offsets[row + 1] - offsets[row]; }
  /// The labels that are predicted: all but the first and the ignored ones.
  int64_t supervisedTokens(int64_t row) const { return supervisedCounts[row]; }

  /// Fills `length(row)` elements of each, and allocates nothing. `labels[i]` is what should follow
  /// `tokens[i]`, so the last is ignored.
  void read(int64_t row, std::span<int32_t> tokens, std::span<int32_t> labels) const;

private:
  void readOffsets(const StoredTensor &stored);
  void checkLength(int64_t row, const Program &program) const;
  void checkAndCountRows(const Program &program);

  StoredTensor storedTokens;
  StoredTensor storedLabels;
  std::vector<int64_t> offsets;
  std::vector<int32_t> supervisedCounts;
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_DATASET_H
