// dQ = dS · K on warpgroups. `Kernels/AttentionGrad.cu` has the mathematics.

#include "Hopper/Attention.h"
#include "Hopper/QueryTiles.h"

namespace graft::runtime::cuda::hopper {
namespace {

template <int Width>
__device__ __forceinline__ void sumTile(const attention::Problem &problem, const QueryTile &work,
                                        Worker worker, QueryRings<2, Width> &rings,
                                        Sums<Width> &sums) {
  attention::QueryFacts facts[Sums<Width>::kLaneRows] = {};
  repeat<Sums<Width>::kLaneRows>([&](int i) {
    if (const RowRange rows = work.rows().after(worker.firstRow() + rowOf(i));
        rows.first < rows.end)
      facts[i] = problem.facts[int64_t{rows.first} * problem.query.count + work.head];
  });

  const auto &[queries, gradients] = rings.owned.take().of;
  for (int key = work.firstKey; key < work.endKey; key += kStepKeys) {
    Sums<kStepKeys> scores, pulls;
    const auto &keys = rings.keys.take();
    startDots(scores, worker, queries, keys);
    startDots(pulls, worker, gradients, rings.values.take());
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
    sumQueryGradient(const __grid_constant__ QueryWalk<2> walk) {
  awaitEarlierKernels();
  walkQueries<Width>(walk, [&](Worker worker) {
    return [&walk, worker](const QueryTile &work, auto &rings, auto &sums) {
      sumTile(walk.problem, work, worker, rings, sums);
    };
  });
}

template <int Width> AttentionLaunch prepare(Context &context) {
  using attention::Problem;
  return prepareWalk<Width>(sumQueryGradient<Width>, {&Problem::query, &Problem::gradient},
                            &Problem::queryGradient, context);
}

} // namespace

AttentionLaunch prepareQueryGradient(Context &context, int headSize) {
  return headSize <= 64 ? prepare<64>(context) : prepare<128>(context);
}

} // namespace graft::runtime::cuda::hopper
