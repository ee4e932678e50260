// What each extent has of a micro-batch. Only the constructors allocate.

#ifndef GRAFT_RUNTIME_EXTENTS_H
#define GRAFT_RUNTIME_EXTENTS_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/Program.h"

namespace graft::runtime {

/// Share `index` of so many, of a dim of `length`. It may be empty.
Interval findShare(int64_t length, int64_t index, int64_t shares);

/// Whether `part` is `whole`, except that it has one rank's share of the token dim.
bool isShareOf(const TensorType &part, const TensorType &whole);

/// Cuts a range of tokens out of a micro-batch.
class RowCutter {
public:
  explicit RowCutter(int64_t maxTokens) { offsets.reserve(maxTokens + 1); }

  /// The rows that `range` touches, counted from its first token. Valid until the next call.
  Rows cut(const Rows &rows, Interval range);

private:
  std::vector<int64_t> offsets;
};

/// The extents of one rank. A loop cuts its own tiles, so none here is a tile.
class Extents {
public:
  Extents(int64_t tensorIndex, int64_t tokenCapacity, int64_t contextIndex = 0,
          int64_t contextRanks = 1)
      : tensorIndex(tensorIndex), contextIndex(contextIndex), contextRanks(contextRanks),
        contextCutter(contextRanks > 1 ? tokenCapacity : 0), cutter(tokenCapacity) {}

  /// This context-parallel rank's part of a column of the micro-batch.
  std::span<const int32_t> takeOwn(std::span<const int32_t> column) const;
  /// The tokens that an extent is counted from: this context-parallel rank's, or for the context
  /// all. Valid until a call for another micro-batch.
  Rows scopeOf(const Extent &extent, const Rows &microBatch);
  /// Where it lies among all of its kind.
  Interval rangeOf(const Extent &extent, const Rows &microBatch);
  /// What a kernel on this extent runs on. Valid until the next call for the same kind.
  Rows rowsOf(const Extent &extent, const Rows &microBatch);

private:
  Interval rangeIn(const Extent &extent, const Rows &scope) const;

  int64_t tensorIndex, contextIndex, contextRanks;
  RowCutter contextCutter, cutter;
  std::array<int64_t, 2> selectedOffsets = {0, 0};
  std::array<uint64_t, 1> selectedKeys = {0};
};

/// A back end's kernel, which sees only a token dim with the capacity of `extent`. Throws
/// `InputError` if an operand has another capacity.
std::unique_ptr<Kernel> createKernelOn(Backend &backend, const Extent &extent,
                                       KernelRequest request);

/// The bytes of a tensor that are in use, if its token dim has this `length`.
int64_t countBytes(const TensorType &type, int64_t length);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_EXTENTS_H
