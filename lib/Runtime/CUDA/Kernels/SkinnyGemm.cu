// A block walks along its part of the depth, with the next two steps on their way to shared memory.
// Each warp owns some of the tile's results, so warps never add to each other's sums. Where the
// depth is split, the block that finishes a tile last adds the parts' fp32 sums, in their order.

#include "SkinnyGemm.h"

#include "CUDA/TensorCore.h"
#include "CUDA/WarpMatrix.h"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

namespace graft::runtime::cuda {
namespace {

using Element = __nv_bfloat16;

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kStages = 3;
constexpr int kChunk = sizeof(uint4) / sizeof(Element);
/// The side of the tensor cores' matrices.
constexpr int kSquare = 16;
constexpr int kStepTokens = SkinnyGemmSplit::kStepTokens;
constexpr int kStepFeatures = SkinnyGemmSplit::kStepFeatures;
constexpr int kStripRank = SkinnySweep::kStripRank;
constexpr int kMaxStrips = SkinnySweep::kMaxStrips;

/// A dense matrix in device memory.
struct Matrix {
  const void *data;
  int64_t rows, columns;
};

/// A part of a matrix in shared memory. Its chunks are permuted, so that eight rows of one column
/// fall in different banks.
template <int Rows, int Columns> struct Tile {
  static constexpr int kRowChunks = Columns / kChunk;

  Element *elements;

  __device__ Element *chunkAt(int row, int chunk) const {
    const int swizzle = kRowChunks >= 8 ? row % 8 : row * kRowChunks / 8 % kRowChunks;
    return elements + row * Columns + (chunk ^ swizzle) * kChunk;
  }

  /// What lies outside the matrix becomes zero.
  __device__ __forceinline__ void load(const Matrix &matrix, int64_t firstRow,
                                       int64_t firstColumn) const {
    constexpr int kRowsAtOnce = kThreads / kRowChunks;
    const auto ownRow = static_cast<int>(threadIdx.x / kRowChunks);
    const auto chunk = static_cast<int>(threadIdx.x % kRowChunks);
    const int64_t column = firstColumn + int64_t{chunk} * kChunk;
    const auto rowsLeft =
        static_cast<int>(column < matrix.columns ? min(matrix.rows - firstRow, int64_t{Rows}) : 0);
    const Element *source =
        static_cast<const Element *>(matrix.data) + (firstRow + ownRow) * matrix.columns + column;
    repeat<Rows / kRowsAtOnce>([&](int pass) {
      const int row = ownRow + pass * kRowsAtOnce;
      if (row < rowsLeft)
        __pipeline_memcpy_async(chunkAt(row, chunk), source + matrix.columns * pass * kRowsAtOnce,
                                sizeof(uint4));
      else
        *reinterpret_cast<uint4 *>(chunkAt(row, chunk)) = uint4{};
    });
  }

  /// A square as `multiplyAdd` takes its left factor: the depth's halves are the outer ones. With
  /// `IsDepthMajor`, the tile's rows are the depth.
  template <bool IsDepthMajor>
  __device__ __forceinline__ void loadSquare(uint32_t (&pairs)[4], int square, int step) const {
    const int half = lane() / 8 % 2;
    const int depthHalf = lane() / 16;
    if constexpr (IsDepthMajor)
      loadMatrices<true>(pairs,
                         chunkAt(step * kSquare + depthHalf * 8 + lane() % 8, 2 * square + half));
    else
      loadMatrices<false>(pairs,
                          chunkAt(square * kSquare + half * 8 + lane() % 8, 2 * step + depthHalf));
  }
};

using InputTile = Tile<kStepTokens, kStepFeatures>;
constexpr int kInputElements = kStepTokens * kStepFeatures;

template <SkinnyDepth Depth> struct Shape {
  static constexpr bool kSumsTokens = Depth == SkinnyDepth::Tokens;
  static constexpr int kStepDepth = kSumsTokens ? kStepTokens : kStepFeatures;
  static constexpr int kTileWidth = kSumsTokens ? kStepFeatures : kStepTokens;
  static constexpr int kWarpWidth = kTileWidth / kWarps;
  static constexpr int kStripElements = kStepDepth * kStripRank;

  __host__ __device__ static constexpr int stageElements(int strips) {
    return kInputElements + strips * kStripElements;
  }
};

struct Job {
  SkinnySweep sweep;
  unsigned firstBlock, tiles, parts, partSteps;
  float4 *partialSums;
  /// For each tile, the parts that have finished.
  unsigned *counters;
};

struct Jobs {
  int count;
  Job at[kMaxSkinnySweeps];
};

template <SkinnyDepth Depth> class Block : Shape<Depth> {
  using Shape<Depth>::kSumsTokens, Shape<Depth>::kStepDepth, Shape<Depth>::kTileWidth,
      Shape<Depth>::kWarpWidth, Shape<Depth>::kStripElements;
  using Sums = WarpMatrix<kWarpWidth, kStripRank>;
  using Strip = SkinnySweep::Strip;

public:
  /// Blocks that run together read neighbouring features.
  __device__ __forceinline__ explicit Block(const Job &job) : job(job), input(job.sweep.input) {
    const unsigned index = blockIdx.x - job.firstBlock;
    tile = kSumsTokens ? index % job.tiles : index / job.parts;
    part = kSumsTokens ? index / job.tiles : index % job.parts;
  }

  __device__ __forceinline__ void run() {
    multiply();
    if (job.parts == 1 || addPartsIfLast())
      forEachStrip([&](const Strip &strip, int index) { store(strip, sums[index]); });
  }

private:
  template <typename Body> __device__ __forceinline__ void forEachStrip(const Body &body) const {
    repeat<kMaxStrips>([&](int index) {
      if (index < job.sweep.count)
        body(job.sweep.strips[index], index);
    });
  }

  __device__ static bool isFactorRankMajor(const Strip &strip) {
    return !kSumsTokens && strip.product.isRankMajor;
  }
  __device__ int64_t depth() const { return kSumsTokens ? input.tokens : input.features; }
  __device__ int64_t firstOfTile() const { return int64_t{tile} * kTileWidth; }
  __device__ Element *stageOf(int step) const {
    return sharedMemory<Element>() + step % kStages * this->stageElements(job.sweep.count);
  }
  __device__ static Element *stripOf(Element *stage, int index) {
    return stage + kInputElements + index * kStripElements;
  }

  __device__ __forceinline__ void load(Element *stage, int64_t start) const {
    InputTile{stage}.load({input.data, input.tokens, input.features},
                          kSumsTokens ? start : firstOfTile(), kSumsTokens ? firstOfTile() : start);
#pragma unroll 1
    for (int index = 0; index < job.sweep.count; ++index) {
      const Strip &strip = job.sweep.strips[index];
      const SkinnyProduct &product = strip.product;
      if (isFactorRankMajor(strip))
        Tile<kStripRank, kStepDepth>{stripOf(stage, index)}.load(
            {product.factor, product.rank, depth()}, strip.firstRank, start);
      else
        Tile<kStepDepth, kStripRank>{stripOf(stage, index)}.load(
            {product.factor, depth(), product.rank}, start, strip.firstRank);
    }
  }

  __device__ __forceinline__ void add(Element *stage) {
    constexpr int kBands = kWarpWidth / kSquare;
    constexpr int kSquares = kStepDepth / kSquare;
    uint32_t lhs[kSquares][kBands][4];
    repeat<kSquares>([&](int step) {
      repeat<kBands>([&](int band) {
        InputTile{stage}.loadSquare<kSumsTokens>(lhs[step][band], warp() * kBands + band, step);
      });
    });
    forEachStrip([&](const Strip &strip, int index) {
      uint32_t rhs[kSquares][4];
      if (isFactorRankMajor(strip))
        repeat<kSquares>([&](int step) {
          Tile<kStripRank, kStepDepth>{stripOf(stage, index)}.template loadSquare<false>(rhs[step],
                                                                                         0, step);
        });
      else
        repeat<kSquares>([&](int step) {
          Tile<kStepDepth, kStripRank>{stripOf(stage, index)}.template loadSquare<true>(rhs[step],
                                                                                        0, step);
        });
      repeat<kSquares>([&](int step) {
        repeat<2>([&](int half) {
          const uint32_t ranks[] = {rhs[step][half], rhs[step][2 + half]};
          repeat<kBands>([&](int band) {
            multiplyAdd(&sums[index].at[2 * band][2 * half],
                        &sums[index].at[2 * band + 1][2 * half], lhs[step][band], ranks);
          });
        });
      });
    });
  }

  __device__ __forceinline__ void multiply() {
    const int64_t start = int64_t{part} * job.partSteps * kStepDepth;
    const auto steps =
        static_cast<int>(min(int64_t{job.partSteps}, ceilDiv(depth() - start, kStepDepth)));
    for (int step = 1 - kStages; step < steps; ++step) {
      if (step >= 0) {
        __pipeline_wait_prior(kStages - 2);
        // This also frees the stage that is filled next.
        __syncthreads();
      }
      if (const int next = step + kStages - 1; next < steps)
        load(stageOf(next), start + int64_t{next} * kStepDepth);
      __pipeline_commit();
      if (step >= 0)
        add(stageOf(step));
    }
  }

  /// The calling thread's first row of a strip. Its others follow, `kThreads` apart.
  __device__ float4 *partialSumsOf(unsigned somePart, int strip) const {
    const unsigned index = (tile * job.parts + somePart) * job.sweep.count + strip;
    return job.partialSums + (index * Sums::kLaneRows * kThreads + threadIdx.x);
  }

  /// Returns whether this block now has the tile's whole sums.
  __device__ __forceinline__ bool addPartsIfLast() {
    forEachStrip([&](const Strip &, int index) {
      repeat<Sums::kLaneRows>([&](int i) {
        const float *row = sums[index].at[i];
        partialSumsOf(part, index)[i * kThreads] = {row[0], row[1], row[2], row[3]};
      });
    });
    __threadfence();
    __syncthreads();
    unsigned &finished = *sharedMemory<unsigned>();
    if (threadIdx.x == 0)
      finished = atomicAdd(&job.counters[tile], 1U) + 1;
    __syncthreads();
    if (finished != job.parts)
      return false;

    __threadfence();
    if (threadIdx.x == 0)
      job.counters[tile] = 0;
    forEachStrip([&](const Strip &, int index) {
      sums[index] = {};
#pragma unroll 4
      for (unsigned other = 0; other < job.parts; ++other)
        repeat<Sums::kLaneRows>([&](int i) {
          const float4 terms = __ldcg(&partialSumsOf(other, index)[i * kThreads]);
          float *row = sums[index].at[i];
          row[0] += terms.x, row[1] += terms.y, row[2] += terms.z, row[3] += terms.w;
        });
    });
    return true;
  }

  __device__ __forceinline__ void store(const Strip &strip, Sums &own) const {
    const SkinnyProduct &product = strip.product;
    const int64_t width = kSumsTokens ? input.features : input.tokens;
    const bool isRankMajor = kSumsTokens && product.isRankMajor;
    const auto forEachPlace = [&](const auto &body) {
      own.forEach([&](float &sum, int i, int j) {
        const int64_t index = firstOfTile() + warp() * kWarpWidth + rowOf(i);
        const int rank = strip.firstRank + columnOf(j);
        if (index < width && rank < product.rank)
          body(sum, j, isRankMajor ? rank * width + index : index * product.rank + rank);
      });
    };
    own.forEach([&](float &sum, int, int) { sum *= product.scale; });
    if constexpr (kSumsTokens) {
      auto *result = static_cast<float *>(product.result);
      // All loads come before any store, so that they are under way together.
      if (product.accumulates)
        forEachPlace([&](float &sum, int, int64_t place) { sum += result[place]; });
      forEachPlace([&](float &sum, int, int64_t place) { result[place] = sum; });
    } else {
      forEachPlace([&](float &sum, int j, int64_t place) {
        if (j % 2 == 0)
          static_cast<uint32_t *>(product.result)[place / 2] = roundPair(&sum);
      });
    }
  }

  const Job &job;
  const SkinnyInput &input;
  unsigned tile, part;
  Sums sums[kMaxStrips] = {};
};

__global__ void __launch_bounds__(kThreads, 3) multiplySkinny(const __grid_constant__ Jobs jobs) {
  awaitEarlierKernels();
  int index = jobs.count - 1;
  while (jobs.at[index].firstBlock > blockIdx.x)
    --index;
  const Job &job = jobs.at[index];
  if (job.sweep.input.depth == SkinnyDepth::Tokens)
    Block<SkinnyDepth::Tokens>(job).run();
  else
    Block<SkinnyDepth::Features>(job).run();
}

size_t measureSharedBytes(SkinnyDepth depth, int strips) {
  const int stage = depth == SkinnyDepth::Tokens
                        ? Shape<SkinnyDepth::Tokens>::stageElements(strips)
                        : Shape<SkinnyDepth::Features>::stageElements(strips);
  return sizeof(Element) * kStages * stage;
}

} // namespace

int64_t countPartialSums(const SkinnyInput &input) {
  const SkinnyGemmSplit split = input.split();
  const int tileWidth = input.depth == SkinnyDepth::Tokens ? kStepFeatures : kStepTokens;
  return split.parts > 1 ? split.blocks() * tileWidth * kStripRank : 0;
}

void prepareSkinnySweeps() {
  allowSharedBytes(multiplySkinny, measureSharedBytes(SkinnyDepth::Features, kMaxStrips));
}

void launchSkinnySweeps(cudaStream_t stream, std::span<const SkinnySweep> sweeps,
                        float *partialSums, unsigned *counters) {
  Jobs jobs{};
  unsigned blocks = 0;
  size_t sharedBytes = 0;
  for (const SkinnySweep &sweep : sweeps) {
    const SkinnyGemmSplit split = sweep.input.split();
    jobs.at[jobs.count++] = {sweep,
                             blocks,
                             static_cast<unsigned>(split.tiles),
                             static_cast<unsigned>(split.parts),
                             static_cast<unsigned>(split.partSteps),
                             reinterpret_cast<float4 *>(partialSums),
                             counters};
    blocks += split.blocks();
    partialSums += countPartialSums(sweep.input) * sweep.count;
    counters += split.parts > 1 ? split.tiles : 0;
    sharedBytes = std::max(sharedBytes, measureSharedBytes(sweep.input.depth, sweep.count));
  }
  launch(multiplySkinny, {blocks, kThreads, sharedBytes}, stream, jobs);
}

} // namespace graft::runtime::cuda
