// dV = Pᵀ · dO and dK = dSᵀ · Q on warpgroups. `Kernels/AttentionGrad.cu` has the mathematics.
//
// A block owns a tile of keys, and walks its part of the queries of every head in their group. Its
// scores are transposed, a row for each key.

#include "CUDA/Attention/AttentionScores.h"
#include "CUDA/Attention/KeyGradientParts.h"
#include "Hopper/Attention.h"
#include "Hopper/AttentionMaps.h"

namespace graft::runtime::cuda::hopper {
namespace {

using attention::QueryFacts;
using KeyBlock = attention::KeyBlock<kBlockRows>;

constexpr int kStepQueries = 64;
constexpr int kStages = 3;

struct Arguments {
  RowMap<kBlockRows> key, value;
  RowMap<kStepQueries> query, gradient, facts;
  RowMap<kWarpRows> keyGradient, valueGradient;
  attention::Problem problem;
};

template <int Width> struct Step {
  SharedTile<kStepQueries, Width> queries, gradients;
  /// Queries past the row's end get zeros, and with them add nothing to any gradient.
  QueryFacts facts[kStepQueries];
};

template <int Width> using Steps = Ring<Step<Width>, kStages>;

template <int Width> struct Shared {
  SharedTile<kBlockRows, Width> keys, values;
  Step<Width> steps[kStages];
  SumWriter::Staging staging;
  typename Steps<Width>::Barriers stepBarriers;
  Barrier ownedFilled;
};

/// Calls `body(head, first)` with the place in its row of each step's first query.
template <typename Body>
__device__ __forceinline__ void forEachStep(const attention::Problem &problem,
                                            const KeyBlock &block, const Body &body) {
#pragma unroll 1
  for (auto steps = block.findSteps<kStepQueries>(problem); steps.left > 0; steps.advance())
    body(steps.head, steps.first);
}

template <int Width>
__device__ __forceinline__ void addStep(const attention::Problem &problem, Worker worker,
                                        const Shared<Width> &shared, const Step<Width> &step,
                                        attention::Pairs<kWarpRows, kStepQueries, false> pairs,
                                        Sums<Width> &keySums, Sums<Width> &valueSums) {
  Sums<kStepQueries> scores, pulls;
  startDots(scores, worker, shared.keys, step.queries);
  startDots(pulls, worker, shared.values, step.gradients);
  awaitSums<1>(scores);
  pairs.mask(problem, scores);
  scores.forEach([&](float &score, int, int j) {
    score = exp2f(score * problem.dotFactor - step.facts[columnOf(j)].shift);
  });
  awaitSumsAfter(scores, pulls);
  pulls.forEach([&](float &pull, int i, int j) {
    pull = (pull - step.facts[columnOf(j)].delta) * scores.at[i][j];
  });

  Weights<kStepQueries> probabilities, slopes;
  probabilities.assign(scores);
  startWeighted(valueSums, probabilities, step.gradients);
  slopes.assign(pulls);
  startWeighted(keySums, slopes, step.queries);
  awaitSums<0>(keySums);
  pin(valueSums);
}

template <int Width>
__global__ void __launch_bounds__(kThreads, 1)
    sumKeyGradients(const __grid_constant__ Arguments arguments) {
  awaitEarlierKernels();
  const attention::Problem &problem = arguments.problem;
  const KeyBlock block(problem, blockIdx.x);
  if (block.isIdle())
    return;
  const attention::Tile &tile = block.tile;
  Shared<Width> &shared = *sharedMemory<Shared<Width>>();
  if (threadIdx.x == 0) {
    shared.stepBarriers.init();
    initBarrier(shared.ownedFilled, 1);
  }
  __syncthreads();

  const RowRange owned = rowsOf(tile, block.keyHead);
  Steps<Width> steps(shared.steps, shared.stepBarriers);
  const auto load = [&] {
    arriveExpecting(shared.ownedFilled, sizeof(shared.keys) + sizeof(shared.values));
    shared.keys.load(arguments.key, owned, 0, shared.ownedFilled);
    shared.values.load(arguments.value, owned, 0, shared.ownedFilled);
    forEachStep(problem, block, [&](int head, int first) {
      const RowRange rows = rowsOf(tile.from(first), head);
      steps.fill(sizeof(Step<Width>), [&](Step<Width> &step, Barrier &at) {
        step.queries.load(arguments.query, rows, 0, at);
        step.gradients.load(arguments.gradient, rows, 0, at);
        loadBox(step.facts, arguments.facts.map, arguments.facts.cornerOf(rows, 0), at);
      });
    });
  };
  playRoles(load, [&](Worker worker) {
    Sums<Width> keySums{}, valueSums{};
    awaitPhase(shared.ownedFilled, 0);
    forEachStep(problem, block, [&](int, int first) {
      addStep(problem, worker, shared, steps.take(), {first, tile.first + worker.firstRow()},
              keySums, valueSums);
      // The facts need no fence: the matmuls that were waited for could not start without them.
      steps.release();
    });

    keySums.forEach([&](float &sum, int, int) { sum *= problem.scale; });
    if (block.isSplit()) {
      block.storePart(problem, keySums, problem.keyPartialSums, worker.firstRow());
      block.storePart(problem, valueSums, problem.valuePartialSums, worker.firstRow());
      return;
    }
    SumWriter writer(shared.staging, worker);
    if (problem.keyGradient.data)
      writer.write(keySums, arguments.keyGradient, owned);
    if (problem.valueGradient.data)
      writer.write(valueSums, arguments.valueGradient, owned);
    SumWriter::finish();
  });
}

template <int Width> AttentionLaunch prepare(Context &context) {
  static_assert(sizeof(Shared<Width>) <= kMaxSharedBytes);
  static_assert(sizeof(QueryFacts) == kChunkColumns * sizeof(__nv_bfloat16));
  static_assert(sizeof(Step<Width>::facts) % kSwizzleBytes == 0, "a step must have no padding");
  allowSharedBytes(sumKeyGradients<Width>, sizeof(Shared<Width>));
  return [&context](const attention::Problem &problem, const Rows &rows) {
    const RowTensor facts{problem.facts, rows.tokens(), kChunkColumns, problem.query.count};
    const unsigned blocks = countSlots<kBlockRows>(rows) * problem.key.count * problem.maxKeyParts;
    launch(sumKeyGradients<Width>, {blocks, kThreads, sizeof(Shared<Width>)}, context.getStream(),
           {mapHeads<kBlockRows>(problem, problem.key, rows),
            mapHeads<kBlockRows>(problem, problem.value, rows),
            mapHeads<kStepQueries>(problem, problem.query, rows),
            mapHeads<kStepQueries>(problem, problem.gradient, rows),
            mapRows<kStepQueries>(facts, BoxShape::Chunk),
            mapHeads<kWarpRows>(problem, problem.keyGradient, rows),
            mapHeads<kWarpRows>(problem, problem.valueGradient, rows), problem});
  };
}

} // namespace

AttentionLaunch prepareKeyGradients(Context &context, int headSize) {
  return headSize <= 64 ? prepare<64>(context) : prepare<128>(context);
}

} // namespace graft::runtime::cuda::hopper
