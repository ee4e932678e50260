// Into how many parts attention's gradient splits the sums of dK and dV. It includes nothing of
// CUDA, so that a performance model can use it too.
//
// A tile of keys sums over the queries that see it, in every query head of its group. With few key
// heads there are too few tiles for a large GPU, and under the causal mask a sequence's first tile
// has twice the mean work. So each tile's queries are split evenly over several thread blocks.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ATTENTION_KEYGRADIENTSPLIT_H
#define GRAFT_LIB_RUNTIME_CUDA_ATTENTION_KEYGRADIENTSPLIT_H

#include <algorithm>

namespace graft::runtime::cuda::attention {

/// The blocks that share each tile of one sequence's keys, for each of this rank's `keyHeads`.
/// `group` of its query heads share a key head. A key is seen by up to `queriesPerKey` queries of
/// each: the sequence's length, or the window if that is less.
///
/// Neither the other sequences nor the GPU have a say, so a sequence's bits do not depend on them.
constexpr int countKeyGradientParts(int keyHeads, int group, int queriesPerKey) {
  // A sequence of 4,096 tokens has 32 tiles of 128 keys, with the work of 16.5 first tiles. With
  // eight blocks a tile, the longest block has a 132nd of it all: an H100 multiprocessor's share.
  constexpr int kBlocksPerTile = 8;
  // A part must repay loading its keys and values, and writing its partial sums.
  constexpr int kQueriesPerPart = 512;
  const int wanted = (kBlocksPerTile + keyHeads - 1) / keyHeads;
  return std::max(1, std::min(wanted, group * queriesPerKey / kQueriesPerPart));
}

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_KEYGRADIENTSPLIT_H
