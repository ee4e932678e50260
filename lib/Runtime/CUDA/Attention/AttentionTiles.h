// How attention's portable kernels move tiles through shared memory.
//
// A block owns a tile of one head's queries or keys, and walks the other side a step at a time.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONTILES_H
#define GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONTILES_H

#include "AttentionMatmuls.h"
#include "AttentionRows.h"
#include "AttentionScores.h"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

namespace graft::runtime::cuda::attention {

/// What compute capabilities 8.6 and 8.9 allow a block, which is the least since Ampere.
inline constexpr size_t kMaxSharedBytes = size_t{99} << 10;

/// Each of `Warps` warps owns `WarpRows` tokens, and meets `Step` others at a time.
template <typename Products, int Warps, int WarpRows, int Step> struct Tiling : Products {
  using Element = typename Products::Element;
  static constexpr int kThreads = Warps * kWarpSize;
  static constexpr int kWarpRows = WarpRows;
  static constexpr int kOwned = Warps * WarpRows;
  static constexpr int kStep = Step;
  static_assert(kOwned <= kThreads && kStep <= kThreads, "each token needs a thread of its own");

  using Scores = WarpMatrix<WarpRows, Step>;
  using OwnedTile = Element[kOwned * Products::kStride];
  /// One is filled while the other is in use.
  using StepTiles = Element[2][Step * Products::kStride];

  /// The calling warp's rows.
  __device__ static Element *warpPart(OwnedTile &tile) {
    return tile + Products::offsetOf(warp() * WarpRows, 0);
  }

  /// Starts to copy `Count` tokens. Whatever lies past the row or the head size becomes zero, for
  /// even a weight of zero would let a NaN through.
  template <int Count>
  __device__ static void load(const Problem &problem, Element *shared, const Heads &source,
                              const Tile &tile, int head) {
    Region region(problem, source, tile, head);
    if (problem.movesChunks) {
      forEachChunk<Count, Products::kWidth>([&](int row, int column) {
        Element *chunk = shared + Products::offsetOf(row, column);
        if (region.has(row, column))
          __pipeline_memcpy_async(chunk, region.chunkAt(row, column), sizeof(uint4));
        else
          *reinterpret_cast<uint4 *>(chunk) = uint4{};
      });
      return;
    }
    forEachElement<Count, Products::kWidth>([&](int row, int column) {
      shared[Products::offsetOf(row, column)] = static_cast<Element>(
          region.has(row, column) ? source.elements().load(region.indexOf(row, column)) : 0.0F);
    });
  }

  /// Writes every warp's `sums` to the features from `firstFeature` on. They pass through `shared`,
  /// whose contents are lost, so that the writes are whole chunks.
  template <int Columns>
  __device__ static void store(const Problem &problem, const WarpMatrix<WarpRows, Columns> &sums,
                               OwnedTile &shared, const Heads &result, const Tile &tile, int head,
                               int firstFeature = 0) {
    __syncthreads();
    repeat<WarpRows / 8>([&](int i) {
      repeat<Columns / 8>([&](int pair) {
        int j = 2 * pair;
        Products::storePair(warpPart(shared) + Products::offsetOf(rowOf(i), columnOf(j)),
                            &sums.at[i][j]);
      });
    });
    __syncthreads();

    Region region(problem, result, tile, head, firstFeature);
    if (problem.movesChunks) {
      forEachChunk<kOwned, Columns>([&](int row, int column) {
        if (region.has(row, column))
          *region.chunkAt(row, column) =
              *reinterpret_cast<const uint4 *>(shared + Products::offsetOf(row, column));
      });
      return;
    }
    forEachElement<kOwned, Columns>([&](int row, int column) {
      if (region.has(row, column))
        result.elements().store(region.indexOf(row, column),
                                static_cast<float>(shared[Products::offsetOf(row, column)]));
    });
  }

private:
  /// The part of a tensor that a tile in shared memory stands for.
  struct Region {
    std::byte *data;
    int64_t start;
    int stride, rows, columns;

    __device__ Region(const Problem &problem, const Heads &tensor, const Tile &tile, int head,
                      int firstFeature = 0)
        : data(tensor.data),
          start(((tile.rowStart + tile.first) * tensor.count + head) * problem.headSize +
                firstFeature),
          stride(tensor.count * problem.headSize), rows(tile.rowLength - tile.first),
          columns(problem.headSize - firstFeature) {}

    __device__ bool has(int row, int column) const { return row < rows && column < columns; }
    __device__ int64_t indexOf(int row, int column) const {
      return start + static_cast<int64_t>(row) * stride + column;
    }
    __device__ uint4 *chunkAt(int row, int column) const {
      return reinterpret_cast<uint4 *>(reinterpret_cast<Element *>(data) + indexOf(row, column));
    }
  };

  /// Deals the 16-byte chunks out to the block's threads.
  template <int Count, int Columns, typename Body>
  __device__ static void forEachChunk(const Body &body) {
    constexpr int kChunk = sizeof(uint4) / sizeof(Element);
    constexpr int kRowChunks = Columns / kChunk;
    constexpr int kRowsAtOnce = kThreads / kRowChunks;
    static_assert(kThreads % kRowChunks == 0 && Count % kRowsAtOnce == 0);
    auto row = static_cast<int>(threadIdx.x / kRowChunks);
    auto column = static_cast<int>(threadIdx.x % kRowChunks) * kChunk;
#pragma unroll 4
    for (int pass = 0; pass < Count / kRowsAtOnce; ++pass)
      body(row + pass * kRowsAtOnce, column);
  }

  template <int Count, int Columns, typename Body>
  __device__ static void forEachElement(const Body &body) {
#pragma unroll 1
    for (unsigned index = threadIdx.x; index < Count * Columns; index += kThreads)
      body(static_cast<int>(index / Columns), static_cast<int>(index % Columns));
  }
};

/// Waits for all loads so far, and until every warp is done with the last step.
__device__ inline void awaitLoads() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

/// A block's queries, and its walk over the keys that they see.
template <typename T> struct QueryBlock {
  int head;
  Tile tile;

  /// Later tiles see more keys, so they start first.
  __device__ explicit QueryBlock(const Problem &problem)
      : head(static_cast<int>(blockIdx.x % problem.query.count)),
        tile(findTile<T::kOwned>(problem.rows,
                                 (gridDim.x - 1 - blockIdx.x) / problem.query.count)) {}

  /// Calls `body(pairs, keys, values)` for each step of which the calling warp sees something.
  template <typename Body>
  __device__ void forEachStep(const Problem &problem, typename T::StepTiles &keys,
                              typename T::StepTiles &values, const Body &body) const {
    int keyHead = problem.keyHeadOf(head);
    int begin = max(0, tile.first - problem.window + 1);
    int end = min(tile.first + T::kOwned, tile.rowLength);
    auto loadStep = [&](int first, int stage) {
      T::template load<T::kStep>(problem, keys[stage], problem.key, tile.from(first), keyHead);
      T::template load<T::kStep>(problem, values[stage], problem.value, tile.from(first), keyHead);
    };
    loadStep(begin, 0);
    for (int first = begin, stage = 0; first < end; first += T::kStep, stage ^= 1) {
      awaitLoads();
      if (first + T::kStep < end)
        loadStep(first + T::kStep, stage ^ 1);
      Pairs<T::kWarpRows, T::kStep, true> pairs{tile.first + warp() * T::kWarpRows, first};
      if (pairs.seesAny(problem, tile.rowLength))
        body(pairs, keys[stage], values[stage]);
    }
  }
};

/// Gives a launch of `kernel` with so many blocks for each tile.
template <typename T, typename Shared>
AttentionLaunch prepareTiled(void (*kernel)(Problem), int blocksPerTile, Context &context) {
  static_assert(sizeof(Shared) <= kMaxSharedBytes);
  if (context.hasDevice())
    allowSharedBytes(kernel, sizeof(Shared));
  return [=, &context](const Problem &problem, const Rows &rows) {
    launch(kernel, {countSlots<T::kOwned>(rows) * blocksPerTile, T::kThreads, sizeof(Shared)},
           context.getStream(), problem);
  };
}

/// The fp32 path's tilings, for all three kernels.
using Float64 = Tiling<FloatMatmuls<64>, 4, 16, 16>;
using Float128 = Tiling<FloatMatmuls<128>, 2, 16, 16>;
using Float256 = Tiling<FloatMatmuls<256>, 2, 16, 8>;

/// Gives `make(tiling)` for the tiling that suits the problem.
template <typename Tensor64, typename Tensor128, typename Tensor256, typename Make>
AttentionLaunch chooseTiling(const Problem &problem, const Make &make) {
  if (problem.headSize <= 64)
    return problem.onTensorCores ? make(Tensor64()) : make(Float64());
  if (problem.headSize <= 128)
    return problem.onTensorCores ? make(Tensor128()) : make(Float128());
  return problem.onTensorCores ? make(Tensor256()) : make(Float256());
}

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONTILES_H
