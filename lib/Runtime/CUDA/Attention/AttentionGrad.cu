// The gradients of attention, with the probabilities P computed again from the log-sum-exp:
//
//   dS = P * (dO · Vᵀ - rowsum(dO * O)),   dV = Pᵀ · dO,   dK = dSᵀ · Q,   dQ = dS · K
//
// One kernel's blocks own queries and sum dQ. Another's own keys, and sum dK and dV over all query
// heads of their group, or over a part of those queries. Both compute dS, which is the price of
// having no atomic sums.

#include "AttentionTiles.h"
#include "CUDA/Hopper/Attention.h"
#include "CUDA/Kernels.h"
#include "CUDA/UsualArrays.h"
#include "KeyGradientParts.h"

namespace graft::runtime::cuda {
namespace attention {
namespace {

constexpr int kFactThreads = 256;
constexpr int kLanesPerQuery = 8;
/// More features of both dK and dV do not fit in registers, so wider heads take several blocks.
template <typename T> constexpr int kKeySlice = std::min(T::kWidth, 128);

/// The calling lane's part of the `query`th dO · O.
template <typename A> __device__ float partOfDelta(const Problem &problem, int64_t query) {
  constexpr int kStride = kLanesPerQuery * kPackElements;
  constexpr int kPacks = 2;
  const typename A::Activations outputs = problem.output.elements();
  const typename A::Activations gradients = problem.gradient.elements();
  const auto multiply = [&](int64_t feature, int count) {
    const Pack output = outputs.loadPack(query * problem.output.size + feature, count);
    const Pack gradient = gradients.loadPack(query * problem.output.size + feature, count);
    return sumOver(count, [&](int k) { return output.values[k] * gradient.values[k]; });
  };
  float sum = 0;
  for (int feature = lane() % kLanesPerQuery * kPackElements; feature < problem.output.size;
       feature += kPacks * kStride)
    LoadedPacks<A, kPacks, decltype(multiply)>(feature, kStride, problem.output.size, multiply)
        .forEach([&](float part, int64_t, int) { sum += part; });
  return sum;
}

template <typename A>
__global__ void __launch_bounds__(kFactThreads) gatherFacts(Problem problem, int64_t queries) {
  awaitEarlierKernels();
  int64_t query = (int64_t{blockIdx.x} * kFactThreads + threadIdx.x) / kLanesPerQuery;
  float delta = query < queries ? partOfDelta<A>(problem, query) : 0;
  for (int distance = 1; distance < kLanesPerQuery; distance *= 2)
    delta += __shfl_xor_sync(kAllLanes, delta, distance);
  if (query >= queries || lane() % kLanesPerQuery != 0)
    return;

  QueryFacts facts{problem.logSumExp[query] * std::numbers::log2e_v<float>, delta, 0};
  if (problem.dropout.isOn()) {
    int64_t token = query / problem.query.count;
    int64_t row = problem.rows.find(token);
    facts.randomKey =
        problem.randomKeyOf(row, token - problem.rows.offsets[row], query % problem.query.count);
  }
  problem.facts[query] = facts;
}

/// Queries past the row's end get no probability, and so add nothing to any gradient.
template <int Count>
__device__ void loadFacts(const Problem &problem, QueryFacts (&shared)[Count], const Tile &tile,
                          int head) {
  auto query = static_cast<int>(threadIdx.x);
  if (query >= Count)
    return;
  if (int place = tile.first + query; place < tile.rowLength)
    __pipeline_memcpy_async(&shared[query],
                            &problem.facts[(tile.rowStart + place) * problem.query.count + head],
                            sizeof(QueryFacts));
  else
    shared[query] = QueryFacts{INFINITY, 0, 0};
}

/// Turns `scores` from Q · Kᵀ into P after dropout, and `pulls` from dO · Vᵀ into dS.
template <typename Scores, typename P>
__device__ void differentiate(const Problem &problem, const P &pairs, const Tile &tile, int head,
                              const QueryFacts *facts, Scores &scores, Scores &pulls) {
  static_assert(Scores::kLaneRows * Scores::kLaneColumns <= 32);
  auto bitOf = [](int i, int j) { return 1U << (i * Scores::kLaneColumns + j); };
  auto factsOf = [&](int i, int j) -> const QueryFacts & { return facts[P::queryIndex(i, j)]; };

  uint32_t kept = 0;
  if (problem.dropout.isOn())
    pulls.forEach([&](float &pull, int i, int j) {
      float factor =
          dropoutFactor(problem.dropout.rate, factsOf(i, j).randomKey, pairs.keyPlace(i, j));
      kept |= factor == 0 ? 0 : bitOf(i, j);
      pull *= factor;
    });
  pulls.forEach([&](float &pull, int i, int j) { pull -= factsOf(i, j).delta; });

  scaleAndCap(problem, scores);
  if (problem.cap != 0)
    pulls.forEach([&](float &pull, int i, int j) {
      float tangent = scores.at[i][j] * problem.inverseCap;
      pull *= 1 - tangent * tangent;
    });
  pairs.biasAndMask(problem, tile, head, scores);
  scores.forEach([&](float &score, int i, int j) {
    score = exp2f(score - factsOf(i, j).shift);
    pulls.at[i][j] *= score;
  });
  if (problem.dropout.isOn())
    scores.forEach([&](float &probability, int i, int j) {
      probability *= (kept & bitOf(i, j)) != 0 ? problem.dropout.rate.scale : 0;
    });
}

template <typename T> struct QueryShared {
  typename T::OwnedTile queries, gradients;
  typename T::StepTiles keys, values;
  QueryFacts facts[T::kOwned];
};

template <typename T>
__global__ void __launch_bounds__(T::kThreads, 1) sumQueryGradient(Problem problem) {
  awaitEarlierKernels();
  QueryBlock<T> block(problem);
  const Tile &tile = block.tile;
  if (tile.isEmpty())
    return;
  QueryShared<T> &shared = *sharedMemory<QueryShared<T>>();
  T::template load<T::kOwned>(problem, shared.queries, problem.query, tile, block.head);
  T::template load<T::kOwned>(problem, shared.gradients, problem.gradient, tile, block.head);
  loadFacts(problem, shared.facts, tile, block.head);

  WarpMatrix<T::kWarpRows, QueryBlock<T>::kSlice> sums{};
  auto addKeys = [&](const auto &pairs, const auto *keys, const auto *values) {
    typename T::Scores scores{}, pulls{};
    T::addDots(scores, T::warpPart(shared.queries), keys);
    T::addDots(pulls, T::warpPart(shared.gradients), values);
    differentiate(problem, pairs, tile, block.head, &shared.facts[warp() * T::kWarpRows], scores,
                  pulls);
    T::addWeighted(sums, pulls, keys + block.firstFeature);
  };
  block.forEachStep(problem, shared.keys, shared.values, addKeys);

  sums.forEach([&](float &sum, int, int) { sum *= problem.scale; });
  T::store(problem, sums, shared.queries, problem.queryGradient, tile, block.head,
           block.firstFeature);
}

template <typename T> struct KeyShared {
  typename T::OwnedTile keys, values;
  typename T::StepTiles queries, gradients;
  QueryFacts facts[T::kStages][T::kStep];
};

/// Its scores are transposed, a row for each key.
template <typename T>
__global__ void __launch_bounds__(T::kThreads, 1) sumKeyGradients(Problem problem) {
  awaitEarlierKernels();
  constexpr int kSlice = kKeySlice<T>;
  constexpr int kSlices = T::kWidth / kSlice;
  int firstFeature = static_cast<int>(blockIdx.x % kSlices) * kSlice;
  const KeyBlock<T::kOwned> block(problem, blockIdx.x / kSlices);
  if (block.isIdle())
    return;
  const Tile &tile = block.tile;
  KeyShared<T> &shared = *sharedMemory<KeyShared<T>>();
  QuerySteps<T::kStep> next = block.template findSteps<T::kStep>(problem);
  auto loadNext = [&](int stage) {
    const Tile queries = tile.from(next.first);
    T::template load<T::kStep>(problem, shared.queries[stage], problem.query, queries, next.head);
    T::template load<T::kStep>(problem, shared.gradients[stage], problem.gradient, queries,
                               next.head);
    loadFacts(problem, shared.facts[stage], queries, next.head);
  };
  // Only a step waits for loads.
  if (next.left > 0) {
    T::template load<T::kOwned>(problem, shared.keys, problem.key, tile, block.keyHead);
    T::template load<T::kOwned>(problem, shared.values, problem.value, tile, block.keyHead);
    loadNext(0);
  }

  const int firstKey = warp() * T::kWarpRows;
  WarpMatrix<T::kWarpRows, kSlice> keySums{}, valueSums{};
  for (int stage = 0; next.left > 0;) {
    Pairs<T::kWarpRows, T::kStep, false> pairs{next.first, tile.first + firstKey};
    const int head = next.head;
    next.advance();
    takeStep<T>(stage, next.left > 0, loadNext, [&](int current) {
      if (!pairs.seesAny(problem, tile.rowLength))
        return;
      typename T::Scores scores{}, pulls{};
      T::addDots(scores, T::warpPart(shared.keys), shared.queries[current]);
      if (problem.keyGradient.data)
        T::addDots(pulls, T::warpPart(shared.values), shared.gradients[current]);
      differentiate(problem, pairs, tile, head, shared.facts[current], scores, pulls);
      if (problem.valueGradient.data)
        T::addWeighted(valueSums, scores, shared.gradients[current] + firstFeature);
      if (problem.keyGradient.data)
        T::addWeighted(keySums, pulls, shared.queries[current] + firstFeature);
    });
  }

  keySums.forEach([&](float &sum, int, int) { sum *= problem.scale; });
  if (block.isSplit()) {
    block.storePart(problem, keySums, problem.keyPartialSums, firstKey, firstFeature);
    block.storePart(problem, valueSums, problem.valuePartialSums, firstKey, firstFeature);
    return;
  }
  if (problem.keyGradient.data)
    T::store(problem, keySums, shared.keys, problem.keyGradient, tile, block.keyHead, firstFeature);
  if (problem.valueGradient.data)
    T::store(problem, valueSums, shared.values, problem.valueGradient, tile, block.keyHead,
             firstFeature);
}

/// Adds up the partial sums of dK and dV, in order. A thread takes one pack of a key's features.
__global__ void addKeyParts(Problem problem, int64_t tokens) {
  awaitEarlierKernels();
  const Place place = myPlace(tokens * problem.key.count, problem.headSize);
  if (place.count == 0)
    return;
  const int64_t token = place.row / problem.key.count;
  const auto keyHead = static_cast<int>(place.row % problem.key.count);
  const int64_t *bounds = problem.rows.offsets + problem.rows.find(token);
  const int parts = countParts(problem, static_cast<int>(bounds[1] - bounds[0]));
  if (parts == 1)
    return;
  const auto add = [&](Array partialSums, const Heads &result) {
    if (result.data == nullptr || place.column >= result.size)
      return;
    const int count = packCount(place.column, result.size);
    Pack sums{};
    for (int part = 0; part < parts; ++part) {
      const Pack terms =
          partialSums.loadPack(offsetOfPart(problem, token, keyHead, part) + place.column, count);
      sums = makePack([&](int index) { return sums.values[index] + terms.values[index]; });
    }
    result.elements().storePack(place.row * result.size + place.column, count, sums);
  };
  add(Array(problem.keyPartialSums), problem.keyGradient);
  add(Array(problem.valuePartialSums), problem.valueGradient);
}

AttentionLaunch chooseQueryKernel(const Problem &problem, Context &context) {
  if (hopper::takes(problem, context))
    return hopper::prepareQueryGradient(context, problem.headSize);
  return chooseTiling<
      Tiling<TensorCoreMatmuls<64>, 4, 32, 32>, Tiling<TensorCoreMatmuls<128>, 4, 32, 32>,
      Tiling<TensorCoreMatmuls<256>, 4, 16, 16>, Tiling<TensorCoreMatmuls<512>, 2, 16, 16, 1>>(
      problem, [&]<typename T>(T) {
        return prepareTiled<T, QueryShared<T>>(
            sumQueryGradient<T>, problem.query.count * QueryBlock<T>::kSlices, context);
      });
}

AttentionLaunch chooseKeyKernel(const Problem &problem, Context &context) {
  if (hopper::takes(problem, context))
    return hopper::prepareKeyGradients(context, problem.headSize);
  return chooseTiling<
      Tiling<TensorCoreMatmuls<64>, 4, 16, 64>, Tiling<TensorCoreMatmuls<128>, 4, 16, 32>,
      Tiling<TensorCoreMatmuls<256>, 4, 16, 16>, Tiling<TensorCoreMatmuls<512>, 2, 16, 16, 1>>(
      problem, [&]<typename T>(T) {
        const int blocksPerTile =
            problem.key.count * problem.maxKeyParts * (T::kWidth / kKeySlice<T>);
        return prepareTiled<T, KeyShared<T>>(sumKeyGradients<T>, blocksPerTile, context);
      });
}

Problem describeWithParts(KernelBuilder &builder) {
  Problem problem = describeAttentionGrad(builder);
  problem.maxKeyParts = countParts(problem, static_cast<int>(builder.tokenCapacity()));
  return problem;
}

class Gradients {
public:
  explicit Gradients(KernelBuilder &builder)
      : context(builder.context()), problem(describeWithParts(builder)),
        facts(builder.scratch<QueryFacts>(builder.tokenCapacity() * problem.query.count)),
        keyPartialSums(reservePartialSums(builder, problem.keyGradient)),
        valuePartialSums(reservePartialSums(builder, problem.valueGradient)),
        queryKernel(chooseQueryKernel(problem, context)),
        keyKernel(chooseKeyKernel(problem, context)) {}

  void operator()(const Rows &rows, std::byte *workspace) const {
    if (rows.tokens() == 0)
      return;
    Problem current = problem.on(rows, context);
    current.facts = facts.in(workspace);
    if (keyPartialSums)
      current.keyPartialSums = keyPartialSums->in(workspace);
    if (valuePartialSums)
      current.valuePartialSums = valuePartialSums->in(workspace);
    cudaStream_t stream = context.getStream();

    int64_t queries = rows.tokens() * problem.query.count;
    auto blocks = static_cast<unsigned>(ceilDiv(queries * kLanesPerQuery, kFactThreads));
    chooseArrays(problem.output.size, {problem.output.elements(), problem.gradient.elements()}, {},
                 [&]<typename A>(A) {
                   launch(gatherFacts<A>, {blocks, kFactThreads}, stream, current, queries);
                 });
    if (problem.queryGradient.data)
      queryKernel(current, rows);
    if (problem.keyGradient.data || problem.valueGradient.data)
      keyKernel(current, rows);
    if (keyPartialSums || valuePartialSums)
      launch(addKeyParts, overPacks(rows.tokens() * problem.key.count, problem.headSize), stream,
             current, rows.tokens());
  }

private:
  std::optional<Scratch<float>> reservePartialSums(KernelBuilder &builder,
                                                   const Heads &gradient) const {
    if (gradient.data == nullptr || problem.maxKeyParts == 1)
      return std::nullopt;
    return builder.scratch<float>(offsetOfPart(problem, builder.tokenCapacity(), 0, 0));
  }

  Context &context;
  Problem problem;
  Scratch<QueryFacts> facts;
  std::optional<Scratch<float>> keyPartialSums, valuePartialSums;
  AttentionLaunch queryKernel, keyKernel;
};

} // namespace
} // namespace attention

Launch buildAttentionGrad(KernelBuilder &builder) { return attention::Gradients(builder); }

} // namespace graft::runtime::cuda
