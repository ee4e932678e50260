// A block takes a row: once to measure it with an online softmax, and once to write its gradient.
// Unless ranks must trade their measures in between, one kernel does both, from a row in cache.

#include "Softmax.h"

#include "CUDA/Kernels.h"
#include "CUDA/UsualArrays.h"
#include "Faults.h"

#include <cfloat>
#include <cmath>
#include <numeric>

namespace graft::runtime::cuda {
namespace {

using Measure = RowMeasure<float>;
constexpr int64_t kMeasureFloats = sizeof(Measure) / sizeof(float);

constexpr int kPacksAtOnce = 4;

struct Problem {
  SoftmaxArguments arguments;
  TablePart vocabulary;
  LossFormula formula;
  Fault *fault;
};

/// The calling block's row.
template <typename A> class Row {
public:
  __device__ __forceinline__ explicit Row(const Problem &problem)
      : problem(problem), formula(problem.formula), products(problem.arguments.logits),
        start(blockIdx.x * problem.arguments.stride), label(problem.arguments.labels[blockIdx.x]),
        labelColumn(label - problem.vocabulary.first) {}

  /// Of this rank's part of the vocabulary. Every thread gets it.
  __device__ __forceinline__ Measure measure() const {
    if (label < 0)
      return {0, 1, 0, 0, 0};
    if (label >= problem.vocabulary.entries && threadIdx.x == 0)
      report(problem.fault, Fault::Label, label, problem.vocabulary.entries);
    const bool hasLabel = problem.vocabulary.holds(label);
    const float labelLogit =
        hasLabel ? toLogits(Pack{{products.load(start + labelColumn)}}).values[0] : 0;

    float largest = -FLT_MAX;
    float largestBeforeLabel = -FLT_MAX;
    float total = 0;
    float sum = 0;
    sweep([&](const Pack &logits, int64_t column, int count) {
      const auto largestOf = [&](int64_t end) {
        float found = -FLT_MAX;
        repeat<kPackElements>(
            [&](int index) { found = index < end ? fmaxf(found, logits.values[index]) : found; });
        return found;
      };
      const float own = largestOf(count);
      if (column + count <= labelColumn)
        largestBeforeLabel = fmaxf(largestBeforeLabel, own);
      else if (column < labelColumn)
        largestBeforeLabel = fmaxf(largestBeforeLabel, largestOf(labelColumn - column));
      const float next = fmaxf(largest, own);
      total = total * __expf(largest - next) +
              sumOver(count, [&](int index) { return __expf(logits.values[index] - next); });
      if (formula.smoothing != 0)
        sum += sumOver(count, [&](int index) { return logits.values[index]; });
      largest = next;
    });

    const auto larger = [](float lhs, float rhs) { return fmaxf(lhs, rhs); };
    const float overall = reduceBlock(largest, larger);
    total = sumBlock(total * expf(largest - overall));
    if (formula.smoothing != 0)
      sum = sumBlock(sum);
    const bool labelLeads =
        hasLabel && labelLogit == overall && reduceBlock(largestBeforeLabel, larger) < labelLogit;
    return {overall, total, labelLogit, sum, labelLeads ? 1.0F : 0.0F};
  }

  /// Writes the loss and the gradient, given the measure of the whole vocabulary.
  __device__ __forceinline__ void finish(const Measure &whole) const {
    const SoftmaxArguments &arguments = problem.arguments;
    const int64_t classes = problem.vocabulary.entries;
    const float logTotal = logf(whole.total);
    if (arguments.losses != nullptr && threadIdx.x == 0 && token() >= 0) {
      arguments.losses[token()] = label < 0 ? 0 : formula.lossOf(whole, logTotal, classes);
      if (arguments.correct != nullptr)
        arguments.correct[token()] = whole.isCorrect() ? 1 : 0;
    }
    const typename A::Activations gradient = arguments.gradient;
    if (!gradient)
      return;
    if (label < 0) {
      forEachPack(
          problem.vocabulary.rows, static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x),
          [&](int64_t column, int count) { gradient.storePack(start + column, count, {}); });
      return;
    }

    const LogitSlope slope = formula.slopeOf(
        whole, logTotal, classes, arguments.factors != nullptr ? arguments.factors[token()] : 1);
    sweep([&](const Pack &logits, int64_t column, int count) {
      const auto labelIndex = static_cast<int>(labelColumn - column);
      gradient.storePack(start + column, count, makePack([&](int index) {
                           const float logit = logits.values[index];
                           return slope.at(__expf(logit - whole.largest), logit,
                                           index == labelIndex);
                         }));
    });
  }

private:
  __device__ __forceinline__ int32_t token() const {
    const int32_t *tokens = problem.arguments.tokens;
    return tokens != nullptr ? tokens[blockIdx.x] : static_cast<int32_t>(blockIdx.x);
  }

  __device__ __forceinline__ Pack toLogits(const Pack &pack) const {
    if (formula.softcap == 0)
      return makePack([&](int index) { return formula.scale * pack.values[index]; });
    const float factor = formula.scale / formula.softcap;
    return makePack(
        [&](int index) { return formula.softcap * tanhf(factor * pack.values[index]); });
  }

  /// Calls `body(logits, column, count)` for the calling thread's packs.
  template <typename Body> __device__ __forceinline__ void sweep(const Body &body) const {
    // The branches on types leave no registers for more.
    constexpr int kCount = std::is_same_v<A, UsualArrays> ? kPacksAtOnce : 1;
    const int64_t width = problem.vocabulary.rows;
    const int64_t stride = int64_t{blockDim.x} * kPackElements;
    const auto load = [&](int64_t column, int count) {
      return products.loadPack(start + column, count);
    };
    for (int64_t first = int64_t{threadIdx.x} * kPackElements; first < width;
         first += kCount * stride)
      LoadedPacks<A, kCount, decltype(load)>(first, stride, width, load)
          .forEach([&](const Pack &pack, int64_t column, int count) {
            body(toLogits(pack), column, count);
          });
  }

  const Problem &problem;
  const LossFormula &formula;
  typename A::Activations products;
  int64_t start;
  int32_t label;
  int64_t labelColumn;
};

template <typename A>
__global__ void __launch_bounds__(kMaxBlockThreads)
    measureAndFinishRows(const __grid_constant__ Problem problem) {
  awaitEarlierKernels();
  const Row<A> row(problem);
  row.finish(row.measure());
}

template <typename A>
__global__ void __launch_bounds__(kMaxBlockThreads)
    measureRows(const __grid_constant__ Problem problem, Measure *measures) {
  awaitEarlierKernels();
  const Measure measure = Row<A>(problem).measure();
  if (threadIdx.x == 0)
    measures[blockIdx.x] = measure;
}

/// `measures` has all rows of one rank, and then all of the next.
template <typename A>
__global__ void __launch_bounds__(kMaxBlockThreads, 1)
    finishRows(const __grid_constant__ Problem problem, const Measure *measures, int64_t ranks) {
  awaitEarlierKernels();
  Row<A>(problem).finish(combineRanks<float>(measures + blockIdx.x, gridDim.x, ranks,
                                             [](float value) { return expf(value); }));
}

} // namespace

Softmax::Softmax(KernelBuilder &builder, const TablePart &vocabulary, const LossFormula &formula,
                 int64_t maxRows)
    : context(&builder.context()), vocabulary(vocabulary), formula(formula),
      group(vocabulary.isSplit ? builder.tensorGroup() : nullptr),
      mine(builder.scratch<float>(group != nullptr ? maxRows * kMeasureFloats : 0)),
      all(builder.scratch<float>(group != nullptr ? maxRows * kMeasureFloats * group->size() : 0)) {
}

void Softmax::run(int64_t rows, const SoftmaxArguments &arguments, std::byte *workspace) const {
  const LaunchShape shape = overBlocks(rows, ceilDiv(vocabulary.rows, kPackElements), kPacksAtOnce);
  const Problem problem{arguments, vocabulary, formula, context->getFault()};
  const int64_t width = std::gcd(vocabulary.rows, arguments.stride);
  chooseArrays(width, {arguments.logits, arguments.gradient}, {}, [&]<typename A>(A) {
    if (group == nullptr)
      return launch(measureAndFinishRows<A>, shape, context->getStream(), problem);
    launch(measureRows<A>, shape, context->getStream(), problem,
           reinterpret_cast<Measure *>(mine.in(workspace)));
    group->allGather(std::span(mine.in(workspace), rows * kMeasureFloats),
                     std::span(all.in(workspace), rows * kMeasureFloats * group->size()));
    launch(finishRows<A>, shape, context->getStream(), problem,
           reinterpret_cast<const Measure *>(all.in(workspace)), group->size());
  });
}

Launch buildCrossEntropy(KernelBuilder &builder) {
  const CrossEntropyOperands op = readCrossEntropy(builder);
  const Softmax softmax(builder, op.vocabulary, op.formula, builder.tokenCapacity());
  return [=](const Rows &rows, std::byte *workspace) {
    softmax.run(rows.tokens(),
                {Array(op.logits), op.logits.dim(1), op.labels.as<int32_t>(), op.losses.as<float>(),
                 op.correct.as<float>(), Array()},
                workspace);
  };
}

Launch buildCrossEntropyGrad(KernelBuilder &builder) {
  const CrossEntropyGradOperands op = readCrossEntropyGrad(builder);
  const Softmax softmax(builder, op.vocabulary, op.formula, builder.tokenCapacity());
  return [=](const Rows &rows, std::byte *workspace) {
    softmax.run(rows.tokens(),
                {Array(op.logits), op.logits.dim(1), op.labels.as<int32_t>(), nullptr, nullptr,
                 Array(op.result), op.gradient.as<float>()},
                workspace);
  };
}

} // namespace graft::runtime::cuda
