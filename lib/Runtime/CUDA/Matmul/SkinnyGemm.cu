// A block walks along its part of the depth, with the next two steps on their way to shared memory.
// Each warp owns some of the tile's results, so warps never add to each other's sums. Where the
// depth is split, the block that finishes a tile last adds the parts' fp32 sums, in their order.

#include "SkinnyGemm.h"

#include "CUDA/WarpMatrix.h"
#include "SharedTile.h"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

namespace graft::runtime::cuda {
namespace {

using Element = __nv_bfloat16;

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kStages = 3;
constexpr int kPartsAtOnce = 4;
constexpr int kStepTokens = SkinnyGemmSplit::kStepTokens;
constexpr int kStepFeatures = SkinnyGemmSplit::kStepFeatures;
constexpr int kStripRank = SkinnySweep::kStripRank;
constexpr int kMaxStrips = SkinnySweep::kMaxStrips;

template <int Rows, int Columns, bool IsDepthMajor>
struct Tile : SharedTile<Rows, Columns, IsDepthMajor> {
  using SharedTile<Rows, Columns, IsDepthMajor>::kRowChunks;
  static constexpr int kRowsAtOnce = kThreads / kRowChunks;

  /// Where the calling thread stands in a dense matrix, of which it loads tile after tile along
  /// the depth. Few warps run at once, so a step must take few instructions.
  class Reader {
  public:
    Reader() = default;
    __device__ Reader(const void *data, int width, int depth, int firstOfWidth, int firstOfDepth)
        : stride(IsDepthMajor ? width : depth) {
      const int row = (IsDepthMajor ? firstOfDepth : firstOfWidth) + ownRow();
      const int column = (IsDepthMajor ? firstOfWidth : firstOfDepth) + ownChunk() * kChunk;
      next = static_cast<const Element *>(data) + (int64_t{row} * stride + column);
      rowsLeft = (IsDepthMajor ? depth : width) - row;
      columnsLeft = stride - column;
    }

    /// What lies outside the matrix becomes zero.
    __device__ __forceinline__ void loadNext(Element *tile) {
      Element *first = Tile{{tile}}.chunkAt(ownRow(), ownChunk());
      const int rows = columnsLeft > 0 ? rowsLeft : 0;
      static_assert(kRowsAtOnce % 8 == 0, "all of a thread's rows must be permuted alike");
      repeat<Rows / kRowsAtOnce>([&](int pass) {
        const int row = pass * kRowsAtOnce;
        copyChunkOrZeros(first + int64_t{row} * Columns, next + int64_t{stride} * row, row < rows);
      });
      next += IsDepthMajor ? int64_t{stride} * Rows : Columns;
      if constexpr (IsDepthMajor)
        rowsLeft -= Rows;
      else
        columnsLeft -= Columns;
    }

  private:
    __device__ static int ownRow() { return static_cast<int>(threadIdx.x / kRowChunks); }
    __device__ static int ownChunk() { return static_cast<int>(threadIdx.x % kRowChunks); }

    const Element *next = nullptr;
    int stride = 0, rowsLeft = 0, columnsLeft = 0;
  };
};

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

template <SkinnyDepth Depth, bool IsFactorRankMajor> class Block : Shape<Depth> {
  using Shape<Depth>::kSumsTokens, Shape<Depth>::kStepDepth, Shape<Depth>::kTileWidth,
      Shape<Depth>::kWarpWidth, Shape<Depth>::kStripElements;
  using Sums = WarpMatrix<kWarpWidth, kStripRank>;
  using Strip = SkinnySweep::Strip;
  using InputTile = Tile<kStepTokens, kStepFeatures, kSumsTokens>;
  using StripTile = std::conditional_t<IsFactorRankMajor, Tile<kStripRank, kStepDepth, false>,
                                       Tile<kStepDepth, kStripRank, true>>;

public:
  /// Blocks that run together read neighbouring features.
  __device__ __forceinline__ explicit Block(const Job &job)
      : job(job), input(job.sweep.input), strips(job.sweep.count) {
    const unsigned index = blockIdx.x - job.firstBlock;
    tile = kSumsTokens ? index % job.tiles : index / job.parts;
    part = kSumsTokens ? index / job.tiles : index % job.parts;
  }

  __device__ __forceinline__ void run() {
    multiply();
    if (job.parts > 1 && !handInPart())
      return;
    // This code runs once, so fetching four copies of it would take longer than moving registers.
#pragma unroll 1
    for (int index = 0; index < strips; ++index) {
      store(job.sweep.strips[index], job.parts > 1 ? addParts(index) : sums[0]);
      repeat<kMaxStrips - 1>([&](int later) { sums[later] = sums[later + 1]; });
    }
  }

private:
  template <typename Body> __device__ __forceinline__ void forEachStrip(const Body &body) const {
    repeat<kMaxStrips>([&](int index) {
      if (index < strips)
        body(job.sweep.strips[index], index);
    });
  }

  __device__ int depth() const { return kSumsTokens ? input.tokens : input.features; }
  __device__ int width() const { return kSumsTokens ? input.features : input.tokens; }
  __device__ int firstOfTile() const { return static_cast<int>(tile) * kTileWidth; }
  __device__ static Element *stripOf(Element *stage, int index) {
    return stage + kInputElements + index * kStripElements;
  }

  __device__ __forceinline__ void add(Element *stage) {
    constexpr int kBands = kWarpWidth / kSquare;
    constexpr int kSquares = kStepDepth / kSquare;
    uint32_t lhs[kSquares][kBands][4];
    repeat<kSquares>([&](int step) {
      repeat<kBands>([&](int band) {
        InputTile{{stage}}.loadSquare(lhs[step][band], warp() * kBands + band, step);
      });
    });
    forEachStrip([&](const Strip &, int index) {
      uint32_t rhs[kSquares][4];
      repeat<kSquares>(
          [&](int step) { StripTile{{stripOf(stage, index)}}.loadSquare(rhs[step], 0, step); });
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
    const auto start = static_cast<int>(part * job.partSteps) * kStepDepth;
    const int steps =
        min(static_cast<int>(job.partSteps), (depth() - start + kStepDepth - 1) / kStepDepth);
    typename InputTile::Reader inputs(input.data, width(), depth(), firstOfTile(), start);
    typename StripTile::Reader factors[kMaxStrips];
    forEachStrip([&](const Strip &strip, int index) {
      factors[index] = {strip.product.factor, strip.product.rank, depth(), strip.firstRank, start};
    });

    const auto stageAt = [&](int index) {
      const int offset = index * this->stageElements(strips);
      return sharedMemory<Element>() + offset;
    };
    int filled = 0;
#pragma unroll 1
    for (int step = 1 - kStages; step < steps; ++step) {
      if (step >= 0) {
        __pipeline_wait_prior(kStages - 2);
        // This also frees the stage that is filled next.
        __syncthreads();
      }
      if (step + kStages - 1 < steps) {
        Element *stage = stageAt(filled);
        inputs.loadNext(stage);
        forEachStrip(
            [&](const Strip &, int index) { factors[index].loadNext(stripOf(stage, index)); });
      }
      __pipeline_commit();
      filled = filled + 1 == kStages ? 0 : filled + 1;
      if (step >= 0)
        add(stageAt(filled));
    }
  }

  /// The calling thread's first row of a strip. Its others follow, `kThreads` apart.
  __device__ float4 *partialSumsOf(unsigned somePart, int strip) const {
    const unsigned index = (tile * job.parts + somePart) * strips + strip;
    return job.partialSums + (index * Sums::kLaneRows * kThreads + threadIdx.x);
  }

  /// Returns whether it was the tile's last, in which case all parts can be read.
  __device__ __forceinline__ bool handInPart() const {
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
    return true;
  }

  __device__ __forceinline__ Sums addParts(int strip) const {
    Sums total{};
#pragma unroll 1
    for (unsigned first = 0; first < job.parts; first += kPartsAtOnce) {
      float4 terms[kPartsAtOnce][Sums::kLaneRows];
      repeat<kPartsAtOnce>([&](int other) {
        const float4 *source = partialSumsOf(min(first + other, job.parts - 1), strip);
        repeat<Sums::kLaneRows>(
            [&](int i) { terms[other][i] = __ldcg(source + int64_t{i} * kThreads); });
      });
      repeat<kPartsAtOnce>([&](int other) {
        if (first + other < job.parts)
          total.forEach([&](float &sum, int i, int j) {
            const auto [x, y, z, w] = terms[other][i];
            const float row[] = {x, y, z, w};
            sum += row[j];
          });
      });
    }
    return total;
  }

  __device__ __forceinline__ void store(const Strip &strip, Sums own) const {
    const SkinnyMatmul product = strip.product;
    const bool isRankMajor = kSumsTokens && product.isRankMajor;
    const int indexStride = isRankMajor ? 1 : product.rank;
    const int rankStride = isRankMajor ? width() : 1;
    const auto forEachPlace = [&](const auto &body) {
      own.forEach([&](float &sum, int i, int j) {
        const int index = firstOfTile() + warp() * kWarpWidth + rowOf(i);
        const int rank = strip.firstRank + columnOf(j);
        body(sum, j,
             min(index, width() - 1) * indexStride + min(rank, product.rank - 1) * rankStride,
             index < width() && rank < product.rank);
      });
    };
    own.forEach([&](float &sum, int, int) { sum *= product.scale; });
    if constexpr (kSumsTokens) {
      auto *result = static_cast<float *>(product.result);
      // With no branch or store between them, the loads are under way together.
      if (product.accumulates)
        forEachPlace([&](float &sum, int, int place, bool) { sum += result[place]; });
      forEachPlace([&](float &sum, int, int place, bool exists) {
        if (exists)
          result[place] = sum;
      });
    } else {
      forEachPlace([&](float &sum, int j, int place, bool exists) {
        if (j % 2 == 0 && exists)
          static_cast<uint32_t *>(product.result)[place / 2] = roundPair(&sum);
      });
    }
  }

  const Job &job;
  const SkinnyInput &input;
  int strips;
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
    Block<SkinnyDepth::Tokens, false>(job).run();
  else if (job.sweep.strips[0].product.isRankMajor)
    Block<SkinnyDepth::Features, true>(job).run();
  else
    Block<SkinnyDepth::Features, false>(job).run();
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
