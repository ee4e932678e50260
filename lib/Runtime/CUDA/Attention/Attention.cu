// Flash attention: O = softmax(mask(scale * Q · Kᵀ)) · V, with an online softmax.
//
// A block takes a tile of one head's queries, and each warp some of those. A warp keeps its scores
// and outputs in registers, where the four lanes of a quad share a query.

#include "AttentionTiles.h"
#include "CUDA/Hopper/Attention.h"
#include "CUDA/Kernels.h"
#include "OnlineSoftmax.h"

namespace graft::runtime::cuda {
namespace attention {
namespace {

template <typename T> struct Shared {
  typename T::OwnedTile queries;
  typename T::StepTiles keys, values;
  uint64_t randomKeys[T::kOwned];
};

template <typename T> __global__ void __launch_bounds__(T::kThreads, 1) attend(Problem problem) {
  awaitEarlierKernels();
  QueryBlock<T> block(problem);
  const Tile &tile = block.tile;
  if (tile.isEmpty())
    return;
  Shared<T> &shared = *sharedMemory<Shared<T>>();
  T::template load<T::kOwned>(problem, shared.queries, problem.query, tile, block.head);
  if (auto query = static_cast<int>(threadIdx.x); problem.dropout.isOn() && query < T::kOwned)
    shared.randomKeys[query] = problem.randomKeyOf(tile.row, tile.first + query, block.head);

  int firstOwned = warp() * T::kWarpRows;
  OnlineSoftmax<T::kWarpRows> softmax;
  if (problem.sinks)
    softmax.startWithSink(problem.sinks.load(block.head));
  WarpMatrix<T::kWarpRows, QueryBlock<T>::kSlice> outputs{};
  auto addKeys = [&](const auto &pairs, const auto *keys, const auto *values) {
    typename T::Scores scores{};
    T::addDots(scores, T::warpPart(shared.queries), keys);
    scaleAndCap(problem, scores);
    pairs.biasAndMask(problem, tile, block.head, scores);
    softmax.weigh(scores);
    softmax.rescale(outputs);
    if (problem.dropout.isOn())
      scores.forEach([&](float &weight, int i, int j) {
        weight *= dropoutFactor(problem.dropout.rate, shared.randomKeys[firstOwned + rowOf(i)],
                                pairs.keyPlace(i, j));
      });
    T::addWeighted(outputs, scores, values + block.firstFeature);
  };
  block.forEachStep(problem, shared.keys, shared.values, addKeys);

  softmax.finish(outputs, [&](int query, float logSumExp) {
    if (int place = tile.first + firstOwned + query;
        place < tile.rowLength && block.firstFeature == 0)
      problem.logSumExp[(tile.rowStart + place) * problem.query.count + block.head] = logSumExp;
  });
  T::store(problem, outputs, shared.queries, problem.output, tile, block.head, block.firstFeature);
}

AttentionLaunch chooseKernel(const Problem &problem, Context &context) {
  if (hopper::takes(problem, context))
    return hopper::prepareAttention(context, problem.headSize);
  return chooseTiling<
      Tiling<TensorCoreMatmuls<64>, 4, 32, 64>, Tiling<TensorCoreMatmuls<128>, 4, 32, 32>,
      Tiling<TensorCoreMatmuls<256>, 4, 16, 32>, Tiling<TensorCoreMatmuls<512>, 4, 16, 16, 1>>(
      problem, [&]<typename T>(T) {
        return prepareTiled<T, Shared<T>>(attend<T>, problem.query.count * QueryBlock<T>::kSlices,
                                          context);
      });
}

} // namespace
} // namespace attention

Launch buildAttention(KernelBuilder &builder) {
  attention::Problem problem = attention::describeAttention(builder);
  return [problem, kernel = attention::chooseKernel(problem, builder.context()),
          &context = builder.context()](const Rows &rows, std::byte *) {
    if (rows.tokens() > 0)
      kernel(problem.on(rows, context), rows);
  };
}

} // namespace graft::runtime::cuda
