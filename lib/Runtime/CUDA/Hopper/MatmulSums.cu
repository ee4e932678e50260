// A cluster of two blocks stays on its multiprocessors and takes one tile of a result after
// another. The blocks have half of the tile's tokens each, and each loads half of the weights for
// both.

#include "Hopper/MatmulSums.h"

#include "Hopper/Tiles.h"

namespace graft::runtime::cuda::hopper {
namespace {

constexpr int kBlocks = 2;
constexpr int kTileTokens = kBlocks * kBlockRows;
constexpr int kTileColumns = 256;
constexpr int kStepDepth = kPanelColumns;
constexpr int kStages = 4;
/// Tiles go by in bands of so many token tiles, so that those at work share both factors in cache.
constexpr int kBandTiles = 8;
/// An addend comes through the ring too, in parts of this width.
constexpr int kAddendColumns = 128;

template <Depth Direction> struct Step {
  static constexpr bool kAlong = Direction == Depth::AlongRows;
  static constexpr int kWeightBoxRows = kAlong ? kTileColumns / kBlocks : kStepDepth;

  SharedTile<kBlockRows, kStepDepth> inputs;
  union {
    SharedTile<kAlong ? kTileColumns : kStepDepth, kAlong ? kStepDepth : kTileColumns> weights;
    SharedTile<kBlockRows, kAddendColumns> addend;
  };
};

template <Depth Direction> using Steps = Ring<Step<Direction>, kStages, kBlocks>;

template <Depth Direction> struct Shared {
  Step<Direction> steps[kStages];
  SumWriter::Staging staging;
  typename Steps<Direction>::Barriers barriers;
};

struct SumPlan {
  int firstTerm, endTerm;
  int columns;
  float scale;
  Array bias;
  bool hasAddend;
};

template <Depth Direction> struct Arguments {
  MatrixMap<kBlockRows> inputs[MatmulSums::kMaxTerms];
  MatrixMap<Step<Direction>::kWeightBoxRows> weights[MatmulSums::kMaxTerms];
  MatrixMap<kBlockRows> addends[MatmulSums::kMaxSums];
  MatrixMap<kWarpRows> results[MatmulSums::kMaxSums];
  int depths[MatmulSums::kMaxTerms];
  SumPlan sums[MatmulSums::kMaxSums];
  int tokens;
  /// Those of all sums, side by side.
  int columnTiles;
};

__host__ __device__ int countTiles(int64_t size, int tile) {
  return static_cast<int>(ceilDiv(size, tile));
}

/// The calling block's part of a tile.
struct Part {
  int sum;
  RowRange rows;
  int firstColumn;
};

__device__ int blockInCluster() { return static_cast<int>(blockIdx.x % kBlocks); }

template <Depth Direction, typename Body>
__device__ __forceinline__ void forEachPart(const Arguments<Direction> &arguments,
                                            const Body &body) {
  const int tokenTiles = countTiles(arguments.tokens, kTileTokens);
  const int bandSize = kBandTiles * arguments.columnTiles;
  for (auto tile = static_cast<int>(blockIdx.x / kBlocks);
       tile < tokenTiles * arguments.columnTiles; tile += static_cast<int>(gridDim.x / kBlocks)) {
    const int bandStart = tile / bandSize * kBandTiles;
    const int bandTiles = min(kBandTiles, tokenTiles - bandStart);
    const int firstToken =
        (bandStart + tile % bandSize % bandTiles) * kTileTokens + blockInCluster() * kBlockRows;
    int columnTile = tile % bandSize / bandTiles;
    int sum = 0;
    for (; columnTile * kTileColumns >= arguments.sums[sum].columns; ++sum)
      columnTile -= countTiles(arguments.sums[sum].columns, kTileColumns);
    body(Part{sum, {firstToken, arguments.tokens}, columnTile * kTileColumns});
  }
}

/// Starts to copy the calling block's half of a step's weights to both blocks.
template <Depth Direction>
__device__ void loadWeights(const Arguments<Direction> &arguments, const Part &part, int term,
                            int depth, Step<Direction> &step, Barrier &barrier) {
  constexpr int kHalf = kTileColumns / kBlocks;
  const auto &source = arguments.weights[term];
  const int first = blockInCluster() * kHalf;
  if constexpr (Direction == Depth::AlongRows) {
    const RowRange rows{part.firstColumn + first, arguments.sums[part.sum].columns};
    loadBoxForBlocks(step.weights.panels[0] + first * kPanelColumns, source.map,
                     source.cornerOf(rows, depth), barrier, kBlocks);
  } else {
    repeat<kHalf / kPanelColumns>([&](int panel) {
      const int column = first + panel * kPanelColumns;
      loadBoxForBlocks(step.weights.panels[column / kPanelColumns], source.map,
                       source.cornerOf({depth, arguments.depths[term]}, part.firstColumn + column),
                       barrier, kBlocks);
    });
  }
}

template <Depth Direction>
__device__ void loadPart(const Arguments<Direction> &arguments, const Part &part,
                         Steps<Direction> &steps) {
  noteTile();
  const SumPlan &sum = arguments.sums[part.sum];
  for (int term = sum.firstTerm; term < sum.endTerm; ++term)
#pragma unroll 1
    for (int depth = 0; depth < arguments.depths[term]; depth += kStepDepth)
      steps.fill(sizeof(Step<Direction>), [&](Step<Direction> &step, Barrier &at) {
        step.inputs.load(arguments.inputs[term], part.rows, depth, at);
        loadWeights(arguments, part, term, depth, step, at);
      });
  for (int column = 0; sum.hasAddend && column < kTileColumns; column += kAddendColumns)
    steps.fill(sizeof(Step<Direction>::addend), [&](Step<Direction> &step, Barrier &at) {
      step.addend.load(arguments.addends[part.sum], part.rows, part.firstColumn + column, at);
    });
}

template <Depth Direction>
__device__ __forceinline__ void sumTerms(const Arguments<Direction> &arguments, const SumPlan &sum,
                                         Worker worker, Steps<Direction> &steps,
                                         Sums<kTileColumns> &sums) {
  bool hasBegun = false;
  const auto addStep = [&]<int Products>() {
    const Step<Direction> &step = steps.take();
    openBatch();
    repeat<Products>([&](int index) {
      startMatmul<Direction>(
          sums, step.inputs.template factor<Depth::AlongRows>(index, worker.firstRowOfGroup()),
          step.weights.template factor<Direction>(index), hasBegun || index > 0);
    });
    closeBatch();
    awaitBatches<1>();
    if (hasBegun)
      steps.release();
    hasBegun = true;
  };
  for (int term = sum.firstTerm; term < sum.endTerm; ++term) {
    int left = arguments.depths[term];
    for (; left > kMatmulDepth; left -= kStepDepth)
      addStep.template operator()<kStepDepth / kMatmulDepth>();
    // The usual adapter is this skinny.
    if (left > 0)
      addStep.template operator()<1>();
  }
  awaitSums<0>(sums);
  steps.release();
}

template <Depth Direction>
__device__ __forceinline__ void addAddend(Worker worker, Steps<Direction> &steps,
                                          Sums<kTileColumns> &sums) {
  repeat<kTileColumns / kAddendColumns>([&](int half) {
    const auto &addend = steps.take().addend;
    repeat<Sums<kTileColumns>::kLaneRows>([&](int i) {
      repeat<kAddendColumns / 8>([&](int pair) {
        const int column = pair * 8 % kPanelColumns + columnOf(0);
        const uint32_t bits = *reinterpret_cast<const uint32_t *>(
            addend.panels[pair * 8 / kPanelColumns] +
            addend.offsetOf(worker.firstRow() + rowOf(i), column));
        float *pairOfSums = &sums.at[i][half * kAddendColumns / kQuad + 2 * pair];
        pairOfSums[0] += __uint_as_float(bits << 16);
        pairOfSums[1] += __uint_as_float(bits & 0xffff0000);
      });
    });
    fenceBulkCopies();
    __syncwarp();
    steps.release();
  });
}

/// The lanes of a warp read one pack of the bias each, and then hand its elements round.
__device__ __forceinline__ void addBias(const SumPlan &sum, int firstColumn,
                                        Sums<kTileColumns> &sums) {
  static_assert(kTileColumns == kWarpSize * kPackElements);
  const int column = firstColumn + lane() * kPackElements;
  const Pack pack = column < sum.columns ? sum.bias.loadPack(column, kPackElements) : Pack{};
  repeat<kWarpSize>([&](int holder) {
    repeat<kPackElements>([&](int index) {
      const float bias = __shfl_sync(kAllLanes, pack.values[index], holder);
      if (index / 2 == lane() % kQuad)
        repeat<Sums<kTileColumns>::kLaneRows>(
            [&](int i) { sums.at[i][2 * holder + index % 2] += bias; });
    });
  });
}

template <Depth Direction>
__global__ void __launch_bounds__(kThreads, 1)
    sumMatmuls(const __grid_constant__ Arguments<Direction> arguments) {
  awaitEarlierKernels();
  Shared<Direction> &shared = *sharedMemory<Shared<Direction>>();
  if (threadIdx.x == 0)
    shared.barriers.init();
  syncCluster();

  Steps<Direction> steps(shared.steps, shared.barriers);
  const auto load = [&] {
    forEachPart(arguments, [&](const Part &part) { loadPart(arguments, part, steps); });
    steps.drain();
  };
  playRoles(load, [&](Worker worker) {
    SumWriter writer(shared.staging, worker);
    forEachPart(arguments, [&](const Part &part) {
      const SumPlan &sum = arguments.sums[part.sum];
      Sums<kTileColumns> sums;
      sumTerms(arguments, sum, worker, steps, sums);
      if (sum.hasAddend)
        addAddend(worker, steps, sums);
      if (sum.bias)
        addBias(sum, part.firstColumn, sums);
      if (sum.scale != 1)
        sums.forEach([&](float &value, int, int) { value *= sum.scale; });
      writer.write(sums, arguments.results[part.sum], part.rows, part.firstColumn);
    });
    SumWriter::finish();
  });
}

int countColumnTiles(const MatmulSums &products) {
  int tiles = 0;
  for (const MatmulSums::Sum &sum : products.sums)
    tiles += countTiles(sum.columns, kTileColumns);
  return tiles;
}

template <Depth Direction>
void start(const MatmulSums &products, int64_t tokens, Context &context) {
  Arguments<Direction> arguments{};
  arguments.tokens = static_cast<int>(tokens);
  arguments.columnTiles = countColumnTiles(products);
  int term = 0;
  for (int index = 0; index < std::ssize(products.sums); ++index) {
    const MatmulSums::Sum &sum = products.sums[index];
    arguments.sums[index] = {term,      term + sum.terms, static_cast<int>(sum.columns),
                             sum.scale, sum.bias,         sum.addend != nullptr};
    arguments.results[index] = mapMatrix<kWarpRows>({sum.result, tokens, sum.columns});
    if (sum.addend != nullptr)
      arguments.addends[index] = mapMatrix<kBlockRows>({sum.addend, tokens, sum.columns});
    for (; term < arguments.sums[index].endTerm; ++term) {
      const auto [input, weight, depth] = products.terms[term];
      arguments.depths[term] = static_cast<int>(depth);
      arguments.inputs[term] = mapMatrix<kBlockRows>({input, tokens, depth});
      arguments.weights[term] = mapMatrix<Step<Direction>::kWeightBoxRows>(
          products.transposed ? RowTensor{weight, sum.columns, depth}
                              : RowTensor{weight, depth, sum.columns});
    }
  }
  const int tiles = countTiles(tokens, kTileTokens) * arguments.columnTiles;
  const unsigned blocks = kBlocks * std::min(tiles, context.getMultiprocessors() / kBlocks);
  launch(sumMatmuls<Direction>, {blocks, kThreads, sizeof(Shared<Direction>), kBlocks},
         context.getStream(), arguments);
}

} // namespace

bool MatmulSums::fits() const {
  // With the limit on tokens, this keeps the count of tiles within 32 bits.
  constexpr int64_t kMaxSize = int64_t{1} << 24;
  const auto isCopyable = [](int64_t size) {
    return size % kChunkColumns == 0 && size <= kMaxSize;
  };
  return sums.size() <= kMaxSums && terms.size() <= kMaxTerms &&
         std::ranges::all_of(sums, isCopyable, &Sum::columns) &&
         std::ranges::all_of(terms, isCopyable, &Term::depth);
}

double MatmulSums::estimateSeconds(int64_t tokens, const Context &context) const {
  constexpr double kTileSeconds = 3.5e-6, kStepSeconds = 0.72e-6;
  int64_t longestDepth = 0;
  auto term = terms.begin();
  for (const Sum &sum : sums) {
    int64_t depth = 0;
    for (int index = 0; index < sum.terms; ++index)
      depth += (term++)->depth;
    longestDepth = std::max(longestDepth, depth);
  }
  const int64_t tiles = ceilDiv(tokens, kTileTokens) * countColumnTiles(*this);
  const int64_t waves = ceilDiv(tiles, context.getMultiprocessors() / kBlocks);
  return static_cast<double>(waves) *
         (kTileSeconds + kStepSeconds * static_cast<double>(longestDepth) / kStepDepth);
}

void MatmulSums::prepare() const {
  static_assert(sizeof(Shared<Depth::AlongRows>) <= kMaxSharedBytes);
  if (transposed)
    allowSharedBytes(sumMatmuls<Depth::AlongRows>, sizeof(Shared<Depth::AlongRows>));
  else
    allowSharedBytes(sumMatmuls<Depth::AcrossRows>, sizeof(Shared<Depth::AcrossRows>));
}

void MatmulSums::run(int64_t tokens, Context &context) const {
  if (transposed)
    start<Depth::AlongRows>(*this, tokens, context);
  else
    start<Depth::AcrossRows>(*this, tokens, context);
}

} // namespace graft::runtime::cuda::hopper
