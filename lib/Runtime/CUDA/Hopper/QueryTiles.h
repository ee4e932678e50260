// The walk that attention and its queries' gradient share. A block stays on its multiprocessor and
// takes one tile of queries after another, so that it loads the next while it finishes the last.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_QUERYTILES_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_QUERYTILES_H

#include "CUDA/Attention/AttentionScores.h"
#include "Hopper/AttentionMaps.h"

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

/// A block keeps a tile of each of `Count` tensors that have a row for each query.
template <int Count, int Width> struct OwnedTiles {
  SharedTile<kBlockRows, Width> of[Count];
};

template <int Count> struct QueryWalk {
  RowMap<kBlockRows> owned[Count];
  RowMap<kStepKeys> key, value;
  RowMap<kWarpRows> result;
  attention::Problem problem;
  unsigned slots;
};

template <int Count, int Width> struct QueryShared {
  using Owned = OwnedTiles<Count, Width>;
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

template <int Count, int Width> struct QueryRings {
  using Owned = OwnedTiles<Count, Width>;
  using Step = SharedTile<kStepKeys, Width>;

  Ring<Owned, 1> owned;
  Ring<Step, 2> keys, values;

  __device__ explicit QueryRings(QueryShared<Count, Width> &shared)
      : owned(shared.owned, shared.ownedBarriers), keys(shared.keys, shared.keyBarriers),
        values(shared.values, shared.valueBarriers) {}

  __device__ void load(const QueryWalk<Count> &walk, const QueryTile &work) {
    noteTile();
    owned.fill(sizeof(Owned), [&](Owned &tiles, Barrier &at) {
      repeat<Count>(
          [&](int index) { tiles.of[index].load(walk.owned[index], work.rows(), 0, at); });
    });
    const int head = walk.problem.keyHeadOf(work.head);
#pragma unroll 1
    for (int key = work.firstKey; key < work.endKey; key += kStepKeys) {
      const RowRange rows = rowsOf(work.tile.from(key), head);
      keys.fill(sizeof(Step), [&](Step &step, Barrier &at) { step.load(walk.key, rows, 0, at); });
      values.fill(sizeof(Step),
                  [&](Step &step, Barrier &at) { step.load(walk.value, rows, 0, at); });
    }
  }
};

/// A kernel's whole body. Each computing warp calls `begin(worker)` once, and what that returns
/// with `(queryTile, rings, sums)` for each tile.
template <int Width, int Count, typename Begin>
__device__ __forceinline__ void walkQueries(const QueryWalk<Count> &walk, const Begin &begin) {
  auto &shared = *sharedMemory<QueryShared<Count, Width>>();
  shared.init();
  QueryRings<Count, Width> rings(shared);
  const auto load = [&] {
    forEachQueryTile(walk.problem, walk.slots,
                     [&](const QueryTile &work) { rings.load(walk, work); });
  };
  playRoles(load, [&](Worker worker) {
    const auto sumTile = begin(worker);
    SumWriter writer(shared.staging, worker);
    forEachQueryTile(walk.problem, walk.slots, [&](const QueryTile &work) {
      Sums<Width> sums{};
      sumTile(work, rings, sums);
      writer.write(sums, walk.result, work.rows());
    });
    SumWriter::finish();
  });
}

using TensorOfProblem = attention::Heads attention::Problem::*;

template <int Width, int Count>
attention::AttentionLaunch prepareWalk(void (*kernel)(QueryWalk<Count>),
                                       std::array<TensorOfProblem, size_t{Count}> owned,
                                       TensorOfProblem result, Context &context) {
  constexpr size_t kSharedBytes = sizeof(QueryShared<Count, Width>);
  static_assert(kSharedBytes <= kMaxSharedBytes);
  allowSharedBytes(kernel, kSharedBytes);
  return [=, &context](const attention::Problem &problem, const Rows &rows) {
    QueryWalk<Count> walk{{},
                          mapHeads<kStepKeys>(problem, problem.key, rows),
                          mapHeads<kStepKeys>(problem, problem.value, rows),
                          mapHeads<kWarpRows>(problem, problem.*result, rows),
                          problem,
                          countSlots<kBlockRows>(rows)};
    for (int index = 0; index < Count; ++index)
      walk.owned[index] = mapHeads<kBlockRows>(problem, problem.*owned[index], rows);
    const unsigned blocks =
        std::min<unsigned>(walk.slots * problem.query.count, context.getMultiprocessors());
    launch(kernel, {blocks, kThreads, kSharedBytes}, context.getStream(), walk);
  };
}

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_QUERYTILES_H
