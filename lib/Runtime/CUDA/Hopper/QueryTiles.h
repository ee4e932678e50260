// The walk that attention and its queries' gradient share. A block stays on its multiprocessor and
// takes one tile of queries after another, so that it loads the next while it finishes the last.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_QUERYTILES_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_QUERYTILES_H

#include "Hopper/AttentionMaps.h"
#include "Kernels/AttentionScores.h"

namespace graft::runtime::cuda::hopper {

inline constexpr int kStepKeys = 128;

/// Queries of one head, and the places in their row of the keys that they see.
struct QueryTile {
  attention::Tile tile;
  int head;
  int firstKey, endKey;

  __device__ RowRange rows() const { return rowsOf(tile, head); }
  __device__ attention::Pairs<kWarpRows, kStepKeys, true> pairsOf(Worker worker, int key) const {
    return {tile.first + worker.firstRow(), key};
  }
};

/// Calls `body(queryTile)` for the block's share. Later tiles see more keys, so they come first,
/// and are dealt out forwards and backwards in turn.
template <typename Body>
__device__ __forceinline__ void forEachQueryTile(const attention::Problem &problem, unsigned slots,
                                                 const Body &body) {
  const unsigned heads = problem.query.count;
  for (unsigned round = 0; round * gridDim.x < slots * heads; ++round) {
    const unsigned item =
        round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
    if (item >= slots * heads)
      break;
    const auto tile = attention::findTile<kBlockRows>(problem.rows, slots - 1 - item / heads);
    if (!tile.isEmpty())
      body(QueryTile{tile, static_cast<int>(item % heads), max(0, tile.first - problem.window + 1),
                     min(tile.first + kBlockRows, tile.rowLength)});
  }
}

/// `Owned` is what a block keeps of its queries.
template <typename Owned, int Width> struct QueryShared {
  using Step = SharedTile<kStepKeys, Width>;

  Owned owned[1];
  Step keys[2], values[2];
  SumWriter::Staging staging;
  typename Ring<Owned, 1>::Barriers ownedBarriers;
  typename Ring<Step, 2>::Barriers keyBarriers, valueBarriers;

  __device__ void init() {
    if (threadIdx.x == 0) {
      ownedBarriers.init();
      keyBarriers.init();
      valueBarriers.init();
    }
    __syncthreads();
  }
};

template <typename Owned, int Width> struct QueryRings {
  using Step = SharedTile<kStepKeys, Width>;

  Ring<Owned, 1> owned;
  Ring<Step, 2> keys, values;

  __device__ explicit QueryRings(QueryShared<Owned, Width> &shared)
      : owned(shared.owned, shared.ownedBarriers), keys(shared.keys, shared.keyBarriers),
        values(shared.values, shared.valueBarriers) {}

  __device__ void loadSteps(const attention::Problem &problem, const QueryTile &queries,
                            const RowMap<kStepKeys> &keyMap, const RowMap<kStepKeys> &valueMap) {
    const int head = problem.keyHeadOf(queries.head);
#pragma unroll 1
    for (int key = queries.firstKey; key < queries.endKey; key += kStepKeys) {
      const RowRange rows = rowsOf(queries.tile.from(key), head);
      keys.fill(sizeof(Step), [&](Step &step, Barrier &at) { step.load(keyMap, rows, 0, at); });
      values.fill(sizeof(Step), [&](Step &step, Barrier &at) { step.load(valueMap, rows, 0, at); });
    }
  }
};

inline unsigned countResidentBlocks(const attention::Problem &problem, unsigned slots,
                                    const Context &context) {
  return std::min<unsigned>(slots * problem.query.count, context.getMultiprocessors());
}

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_QUERYTILES_H
