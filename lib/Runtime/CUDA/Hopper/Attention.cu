// Flash attention on warpgroups. The exponentials of a step take half as long as its matmuls, so
// they are hidden twice over: a group weighs one step's scores while it sums the last step's
// values, and the two groups take turns at the tensor cores.

#include "CUDA/Attention/OnlineSoftmax.h"
#include "Hopper/Attention.h"
#include "Hopper/QueryTiles.h"

namespace graft::runtime::cuda::hopper {
namespace {

/// Has the two groups start their matmuls alternately.
class Turns {
public:
  __device__ explicit Turns(Worker worker) : group(worker.group()) {
    if (group == 1)
      pass();
  }

  __device__ void await() const { awaitSignal(1 + group, 2 * kGroupThreads); }
  __device__ void pass() const { sendSignal(2 - group, 2 * kGroupThreads); }

private:
  int group;
};

template <int Width>
__device__ __forceinline__ void attendTile(const attention::Problem &problem, const QueryTile &work,
                                           Worker worker, QueryRings<1, Width> &rings,
                                           const Turns &turns, Sums<Width> &outputs) {
  attention::OnlineSoftmax<kWarpRows> softmax;
  Weights<kStepKeys> weights;
  const auto &queries = rings.owned.take().of[0];
  const auto weigh = [&](Sums<kStepKeys> &scores, int key) {
    rings.keys.release();
    if (key + kStepKeys >= work.endKey)
      rings.owned.release();
    work.pairsOf(worker, key).mask(problem, scores);
    softmax.weigh(scores, problem.dotFactor);
  };

  Sums<kStepKeys> firstScores;
  startDots(firstScores, worker, queries, rings.keys.take());
  awaitSums<0>(firstScores);
  weigh(firstScores, work.firstKey);
  weights.assign(firstScores);

  for (int key = work.firstKey + kStepKeys; key < work.endKey; key += kStepKeys) {
    Sums<kStepKeys> scores;
    const auto &keys = rings.keys.take();
    turns.await();
    startDots(scores, worker, queries, keys);
    softmax.rescale(outputs);
    startWeighted(outputs, weights, rings.values.take());
    turns.pass();
    awaitSums<1>(scores);
    weigh(scores, key);
    awaitSumsAfter(scores, outputs);
    rings.values.release();
    weights.assign(scores);
  }

  softmax.rescale(outputs);
  startWeighted(outputs, weights, rings.values.take());
  awaitSums<0>(outputs);
  rings.values.release();
  softmax.finish(outputs, [&](int query, float logSumExp) {
    if (const int place = work.tile.first + worker.firstRow() + query; place < work.tile.rowLength)
      problem.logSumExp[(work.tile.rowStart + place) * problem.query.count + work.head] = logSumExp;
  });
}

template <int Width>
__global__ void __launch_bounds__(kThreads, 1) attend(const __grid_constant__ QueryWalk<1> walk) {
  awaitEarlierKernels();
  walkQueries<Width>(walk, [&](Worker worker) {
    return [&walk, worker, turns = Turns(worker)](const QueryTile &work, auto &rings, auto &sums) {
      attendTile(walk.problem, work, worker, rings, turns, sums);
    };
  });
}

template <int Width> AttentionLaunch prepare(Context &context) {
  using attention::Problem;
  return prepareWalk<Width>(attend<Width>, {&Problem::query}, &Problem::output, context);
}

} // namespace

AttentionLaunch prepareAttention(Context &context, int headSize) {
  return headSize <= 64 ? prepare<64>(context) : prepare<128>(context);
}

} // namespace graft::runtime::cuda::hopper
