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

/// Each of `Warps` warps owns `WarpRows` tokens, and meets `Step` others at a time. With two
/// `Stages`, the next step loads while this one is in use. The widest heads leave room for only
/// one.
template <typename Products, int Warps, int WarpRows, int Step, int Stages = 2>
struct Tiling : Products {
  using Element = typename Products::Element;
  static constexpr int kThreads = Warps * kWarpSize;
  static constexpr int kWarpRows = WarpRows;
  static constexpr int kOwned = Warps * WarpRows;
  static constexpr int kStep = Step;
  static constexpr int kStages = Stages;
  static_assert(kOwned <= kThreads && kStep <= kThreads, "each token needs a thread of its own");

  using Scores = WarpMatrix<WarpRows, Step>;
  using OwnedTile = Element[kOwned * Products::kStride];
  using StepTiles = Element[Stages][Step * Products::kStride];

  /// The calling warp's rows.
  __device__ static Element *warpPart(OwnedTile &tile) {
    return tile + Products::offsetOf(warp() * WarpRows, 0);
  }

  /// Starts to copy `Count` tokens. Whatever lies past the row or the head size becomes zero, for
  /// even a weight of zero would let a NaN through.
  template <int Count>
  __device__ static void load(const Problem &problem, Element *shared, const Heads &source,
                              const Tile &tile, int head) {
    Region region(source, tile, head);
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

    Region region(result, tile, head, firstFeature);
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

    __device__ Region(const Heads &tensor, const Tile &tile, int head, int firstFeature = 0)
        : data(tensor.data),
          start(((tile.rowStart + tile.first) * tensor.count + head) * tensor.size + firstFeature),
          stride(tensor.count * tensor.size), rows(tile.rowLength - tile.first),
          columns(tensor.size - firstFeature) {}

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
    constexpr int kChunksAtOnce = std::min(kRowChunks, kThreads);
    constexpr int kRowsAtOnce = kThreads / kChunksAtOnce;
    static_assert(kThreads % kChunksAtOnce == 0 && kRowChunks % kChunksAtOnce == 0 &&
                  Count % kRowsAtOnce == 0);
    auto row = static_cast<int>(threadIdx.x / kChunksAtOnce);
    auto column = static_cast<int>(threadIdx.x % kChunksAtOnce) * kChunk;
#pragma unroll 4
    for (int pass = 0; pass < Count / kRowsAtOnce; ++pass)
      repeat<kRowChunks / kChunksAtOnce>([&](int piece) {
        body(row + pass * kRowsAtOnce, column + piece * kChunksAtOnce * kChunk);
      });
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

/// Runs `use(stage)` on a step whose loads have started, and `loadNext(stage)` if there `isMore`.
template <typename T, typename Load, typename Use>
__device__ __forceinline__ void takeStep(int &stage, bool isMore, const Load &loadNext,
                                         const Use &use) {
  awaitLoads();
  if constexpr (T::kStages == 2) {
    if (isMore)
      loadNext(stage ^ 1);
    use(stage);
    stage ^= 1;
  } else {
    use(0);
    __syncthreads();
    if (isMore)
      loadNext(0);
  }
}

/// A block's queries, and its walk over the keys that they see.
template <typename T> struct QueryBlock {
  /// More features than this do not fit in registers, so wider heads take several blocks.
  static constexpr int kSlice = std::min(T::kWidth, 256);
  static constexpr int kSlices = T::kWidth / kSlice;

  /// The block sums `kSlice` features from this one on.
  int firstFeature;
  int head;
  Tile tile;

  /// Later tiles see more keys, so they start first.
  __device__ explicit QueryBlock(const Problem &problem)
      : firstFeature(static_cast<int>(blockIdx.x % kSlices) * kSlice),
        head(static_cast<int>(blockIdx.x / kSlices % problem.query.count)),
        tile(findTile<T::kOwned>(problem.rows,
                                 (gridDim.x - 1 - blockIdx.x) / kSlices / problem.query.count)) {}

  /// Calls `body(pairs, keys, values)` for each step of which the calling warp sees something.
  template <typename Body>
  __device__ void forEachStep(const Problem &problem, typename T::StepTiles &keys,
                              typename T::StepTiles &values, const Body &body) const {
    int keyHead = problem.keyHeadOf(head);
    int chunkStart = problem.chunk == 0 ? 0 : tile.first / problem.chunk * problem.chunk;
    int begin = max(chunkStart, tile.first - problem.window + 1);
    int end = min(tile.first + T::kOwned, tile.rowLength);
    auto loadStep = [&](int first, int stage) {
      T::template load<T::kStep>(problem, keys[stage], problem.key, tile.from(first), keyHead);
      T::template load<T::kStep>(problem, values[stage], problem.value, tile.from(first), keyHead);
    };
    loadStep(begin, 0);
    for (int first = begin, stage = 0; first < end; first += T::kStep)
      takeStep<T>(
          stage, first + T::kStep < end, [&](int next) { loadStep(first + T::kStep, next); },
          [&](int current) {
            Pairs<T::kWarpRows, T::kStep, true> pairs{tile.first + warp() * T::kWarpRows, first};
            if (pairs.seesAny(problem, tile.rowLength))
              body(pairs, keys[current], values[current]);
          });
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
using Float512 = Tiling<FloatMatmuls<512>, 1, 16, 8, 1>;

/// Gives `make(tiling)` for the tiling that suits the problem.
template <typename Tensor64, typename Tensor128, typename Tensor256, typename Tensor512,
          typename Make>
AttentionLaunch chooseTiling(const Problem &problem, const Make &make) {
  if (problem.headSize <= 64)
    return problem.onTensorCores ? make(Tensor64()) : make(Float64());
  if (problem.headSize <= 128)
    return problem.onTensorCores ? make(Tensor128()) : make(Float128());
  if (problem.headSize <= 256)
    return problem.onTensorCores ? make(Tensor256()) : make(Float256());
  return problem.onTensorCores ? make(Tensor512()) : make(Float512());
}

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONTILES_H
