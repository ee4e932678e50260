// The part of dK and dV that one block sums, for the portable kernel and for Hopper's.
//
// Where `KeyGradientSplit.h` gives a sequence several parts, its blocks leave fp32 partial sums in
// the workspace, and a second kernel adds those in order. Otherwise they write the results.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ATTENTION_KEYGRADIENTPARTS_H
#define GRAFT_LIB_RUNTIME_CUDA_ATTENTION_KEYGRADIENTPARTS_H

#include "AttentionRows.h"
#include "CUDA/WarpMatrix.h"
#include "KeyGradientSplit.h"

namespace graft::runtime::cuda::attention {

/// It never falls as the length grows, so the token capacity gives the most of any sequence.
__host__ __device__ inline int countParts(const Problem &problem, int sequenceLength) {
  return countKeyGradientParts(problem.key.count, problem.group,
                               std::min(sequenceLength, problem.window));
}

/// Partial sums are `[tokens, key heads, maxKeyParts, head size]`, with the head size made even so
/// that a lane can store its pair of features at once. This is where one such vector starts.
__host__ __device__ inline int64_t offsetOfPart(const Problem &problem, int64_t token, int keyHead,
                                                int part) {
  return ((token * problem.key.count + keyHead) * problem.maxKeyParts + part) *
         roundUp(problem.headSize, 2);
}

/// A walk over the queries that see a tile of keys, `Step` at a time and one head after another.
template <int Step> struct QuerySteps {
  /// The current step's query head, and the place of its first query in the sequence.
  int head, first;
  /// The steps still to come, with the current one.
  int left;
  /// The places that each head covers.
  int begin, end;

  __device__ void advance() {
    --left;
    first += Step;
    if (first >= end) {
      first = begin;
      ++head;
    }
  }
};

/// A block's tile of `Owned` keys, and its part of the queries that see them. A tile takes
/// `key.count * maxKeyParts` consecutive indices. Earlier tiles have more queries, and start first.
template <int Owned> struct KeyBlock {
  Tile tile;
  int keyHead;
  int part, parts;

  __device__ KeyBlock(const Problem &problem, unsigned index)
      : tile(findTile<Owned>(problem.rows, index / problem.maxKeyParts / problem.key.count)),
        keyHead(static_cast<int>(index / problem.maxKeyParts % problem.key.count)),
        part(static_cast<int>(index % problem.maxKeyParts)),
        parts(countParts(problem, tile.rowLength)) {}

  __device__ bool isIdle() const { return tile.isEmpty() || part >= parts; }
  __device__ bool isSplit() const { return parts > 1; }

  /// An even share of the tile's steps. Near a sequence's end that may be none.
  template <int Step> __device__ QuerySteps<Step> findSteps(const Problem &problem) const {
    const int end = min(tile.first + Owned - 1 + problem.window, tile.rowLength);
    const int stepsPerHead = (end - tile.first + Step - 1) / Step;
    const int firstHead = problem.firstHeadOf(keyHead);
    const int steps = (problem.firstHeadOf(keyHead + 1) - firstHead) * stepsPerHead;
    const int skipped = steps * part / parts;
    return {.head = firstHead + skipped / stepsPerHead,
            .first = tile.first + skipped % stepsPerHead * Step,
            .left = steps * (part + 1) / parts - skipped,
            .begin = tile.first,
            .end = end};
  }

  /// Writes a warp's `sums`, of the tile's keys from `firstKey` on, unless `partialSums` is null.
  template <int Rows, int Columns>
  __device__ void storePart(const Problem &problem, const WarpMatrix<Rows, Columns> &sums,
                            float *partialSums, int firstKey, int firstFeature = 0) const {
    if (partialSums == nullptr)
      return;
    repeat<Rows / 8>([&](int i) {
      const int place = tile.first + firstKey + rowOf(i);
      if (place >= tile.rowLength)
        return;
      float *vector = partialSums + offsetOfPart(problem, tile.rowStart + place, keyHead, part);
      repeat<Columns / 8>([&](int pair) {
        const int j = 2 * pair;
        if (const int feature = firstFeature + columnOf(j); feature < problem.headSize)
          *reinterpret_cast<float2 *>(vector + feature) = {sums.at[i][j], sums.at[i][j + 1]};
      });
    });
  }
};

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_KEYGRADIENTPARTS_H
