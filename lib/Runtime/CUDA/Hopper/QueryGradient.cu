// dQ = dS · K on warpgroups. `Kernels/AttentionGrad.cu` has the mathematics.

#include "Hopper/Attention.h"
#include "Hopper/QueryTiles.h"

namespace graft::runtime::cuda::hopper {
namespace {

struct Arguments {
  RowMap<kBlockRows> query, gradient;
  RowMap<kStepKeys> key, value;
  RowMap<kWarpRows> result;
  attention::Problem problem;
  unsigned slots;
};

template <int Width> struct Owned {
  SharedTile<kBlockRows, Width> queries, gradients;
};

template <int Width> using Shared = QueryShared<Owned<Width>, Width>;

template <int Width>
__device__ __forceinline__ void sumTile(const attention::Problem &problem, const QueryTile &work,
                                        Worker worker, QueryRings<Owned<Width>, Width> &rings,
                                        Sums<Width> &sums) {
  attention::QueryFacts facts[Sums<Width>::kLaneRows] = {};
  repeat<Sums<Width>::kLaneRows>([&](int i) {
    if (const RowRange rows = work.rows().after(worker.firstRow() + rowOf(i));
        rows.first < rows.end)
      facts[i] = problem.facts[int64_t{rows.first} * problem.query.count + work.head];
  });

  const Owned<Width> &owned = rings.owned.take();
  for (int key = work.firstKey; key < work.endKey; key += kStepKeys) {
    Sums<kStepKeys> scores, pulls;
    const auto &keys = rings.keys.take();
    startDots(scores, worker, owned.queries, keys);
    startDots(pulls, worker, owned.gradients, rings.values.take());
    awaitSums<1>(scores);
    work.pairsOf(worker, key).mask(problem, scores);
    scores.forEach([&](float &score, int i, int) {
      score = exp2f(score * problem.dotFactor - facts[i].shift);
    });
    awaitSumsAfter(scores, pulls);
    rings.values.release();
    if (key + kStepKeys >= work.endKey)
      rings.owned.release();

    pulls.forEach(
        [&](float &pull, int i, int j) { pull = (pull - facts[i].delta) * scores.at[i][j]; });
    Weights<kStepKeys> weights;
    weights.assign(pulls);
    startWeighted(sums, weights, keys);
    awaitSums<0>(sums);
    rings.keys.release();
  }
  sums.forEach([&](float &sum, int, int) { sum *= problem.scale; });
}

template <int Width>
__global__ void __launch_bounds__(kThreads, 1)
    sumQueryGradient(const __grid_constant__ Arguments arguments) {
  const attention::Problem &problem = arguments.problem;
  Shared<Width> &shared = *sharedMemory<Shared<Width>>();
  shared.init();
  QueryRings rings(shared);
  const auto load = [&] {
    forEachQueryTile(problem, arguments.slots, [&](const QueryTile &work) {
      rings.owned.fill(sizeof(Owned<Width>), [&](Owned<Width> &owned, Barrier &at) {
        owned.queries.load(arguments.query, work.rows(), 0, at);
        owned.gradients.load(arguments.gradient, work.rows(), 0, at);
      });
      rings.loadSteps(problem, work, arguments.key, arguments.value);
    });
  };
  playRoles(load, [&](Worker worker) {
    SumWriter writer(shared.staging, worker);
    forEachQueryTile(problem, arguments.slots, [&](const QueryTile &work) {
      Sums<Width> sums{};
      sumTile(problem, work, worker, rings, sums);
      writer.write(sums, arguments.result, work.rows());
    });
    SumWriter::finish();
  });
}

template <int Width> AttentionLaunch prepare(Context &context) {
  static_assert(sizeof(Shared<Width>) <= kMaxSharedBytes);
  allowSharedBytes(sumQueryGradient<Width>, sizeof(Shared<Width>));
  return [&context](const attention::Problem &problem, const Rows &rows) {
    const unsigned slots = attention::countSlots<kBlockRows>(rows);
    launch(sumQueryGradient<Width>,
           {countResidentBlocks(problem, slots, context), kThreads, sizeof(Shared<Width>)},
           context.getStream(),
           {mapHeads<kBlockRows>(problem, problem.query, rows),
            mapHeads<kBlockRows>(problem, problem.gradient, rows),
            mapHeads<kStepKeys>(problem, problem.key, rows),
            mapHeads<kStepKeys>(problem, problem.value, rows),
            mapHeads<kWarpRows>(problem, problem.queryGradient, rows), problem, slots});
  };
}

} // namespace

AttentionLaunch prepareQueryGradient(Context &context, int headSize) {
  return headSize <= 64 ? prepare<64>(context) : prepare<128>(context);
}

} // namespace graft::runtime::cuda::hopper
