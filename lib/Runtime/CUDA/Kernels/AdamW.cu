// The update of the weights.

#include "AdamW.h"

#include "CUDA/Kernels.h"
#include "CUDA/Threads.h"

#include <cmath>
#include <utility>

namespace graft::runtime::cuda {
namespace {

/// The settings, with what must be taken before a beta is rounded to fp32.
struct Step {
  const float *learningRate;
  const int32_t *counter;
  const float *factor;
  float beta1, beta2, complement1, complement2, logBeta1, logBeta2, epsilon;
};

template <typename Entry> LaunchShape overPieces(const TensorTable<Entry> &table) {
  return {dim3(static_cast<unsigned>(table.countBlocks())), dim3(kBlockThreads), kReductionBytes};
}

__global__ void applyAdamW(const __grid_constant__ TensorTable<AdamWBatch::Entry> table,
                           Step step) {
  awaitEarlierKernels();
  const auto piece = table.findPiece(blockIdx.x);
  const AdamWBatch::Entry entry = table.entries[piece.entry];
  const float factor = *step.factor;
  const float rate = *step.learningRate;
  const auto updates = static_cast<float>(*step.counter);
  const float stepSize = rate / -expm1f(updates * step.logBeta1);
  const float rootCorrection = sqrtf(-expm1f(updates * step.logBeta2));
  const float decay = 1 - rate * entry.weightDecay;

  const auto updatePack = [&](int64_t offset, int count) {
    const int64_t first = piece.first + offset;
    const Pack gradient = Array(entry.gradient).loadPack(first, count);
    Array(entry.gradient).storePack(first, count, Pack{});
    if (!(fabsf(factor) < INFINITY))
      return;
    Pack parameter = Array(entry.parameter).loadPack(first, count);
    Pack average = Array(entry.average).loadPack(first, count);
    Pack squares = Array(entry.squareAverage).loadPack(first, count);
    GRAFT_UNROLL
    for (int index = 0; index < kPackElements; ++index) {
      const float clipped = gradient.values[index] * factor;
      float &mean = average.values[index];
      float &square = squares.values[index];
      mean = mean * step.beta1 + clipped * step.complement1;
      square = square * step.beta2 + clipped * clipped * step.complement2;
      const float denominator = sqrtf(square) / rootCorrection + step.epsilon;
      parameter.values[index] = parameter.values[index] * decay - stepSize * (mean / denominator);
    }
    Array(entry.parameter).storePack(first, count, parameter);
    Array(entry.average).storePack(first, count, average);
    Array(entry.squareAverage).storePack(first, count, squares);
  };
  forEachPack(piece.count, static_cast<int>(threadIdx.x), kBlockThreads, updatePack);
}

__global__ void sumSquares(const __grid_constant__ TensorTable<Array> table, float *sums) {
  awaitEarlierKernels();
  const auto piece = table.findPiece(blockIdx.x);
  const Array input = table.entries[piece.entry];
  float sum = 0;
  forEachPack(piece.count, static_cast<int>(threadIdx.x), kBlockThreads,
              [&](int64_t offset, int count) {
                const Pack pack = input.loadPack(piece.first + offset, count);
                sum += sumOver(count, [&](int at) { return pack.values[at] * pack.values[at]; });
              });
  sum = sumBlock(sum);
  if (threadIdx.x == 0)
    sums[blockIdx.x] = sum;
}

__global__ void __launch_bounds__(kMaxBlockThreads)
    takeRoot(const float *sums, int64_t count, float *norm) {
  awaitEarlierKernels();
  double sum = 0;
  for (int64_t index = threadIdx.x; index < count; index += blockDim.x)
    sum += sums[index];
  sum = sumBlock(sum);
  if (threadIdx.x == 0)
    *norm = static_cast<float>(sqrt(sum));
}

__global__ void findClipFactor(const float *norm, double maxNorm, float *factor) {
  awaitEarlierKernels();
  const double value = *norm;
  const double clipped = maxNorm == 0 ? 1 : fmin(1.0, maxNorm / (value + 1e-6));
  *factor = fabs(value) < INFINITY ? static_cast<float>(clipped) : NAN;
}

} // namespace

void AdamWBatch::add(Context &context, const ops::AdamW &op) {
  const Settings wanted{op.learningRate.as<float>(),
                        op.step.as<int32_t>(),
                        op.factor.as<float>(),
                        op.beta1,
                        op.beta2,
                        op.epsilon};
  const Entry entry{op.parameter.as<float>(), op.gradient.as<float>(), op.expAvg.as<float>(),
                    op.expAvgSq.as<float>(), static_cast<float>(op.weightDecay)};
  // Two updates of one parameter cannot run side by side.
  const bool isRepeated =
      std::any_of(table.entries, table.entries + table.size,
                  [&](const Entry &old) { return old.parameter == entry.parameter; });
  if (table.isFull() || wanted != settings || isRepeated)
    context.getStream();
  settings = wanted;
  table.add(entry, op.parameter.type.staticElements());
  context.defer(*this);
}

void AdamWBatch::flush(cudaStream_t stream) {
  const auto narrow = [](double value) { return static_cast<float>(value); };
  const Step step{.learningRate = settings.learningRate,
                  .counter = settings.counter,
                  .factor = settings.factor,
                  .beta1 = narrow(settings.beta1),
                  .beta2 = narrow(settings.beta2),
                  .complement1 = narrow(1 - settings.beta1),
                  .complement2 = narrow(1 - settings.beta2),
                  .logBeta1 = narrow(std::log(settings.beta1)),
                  .logBeta2 = narrow(std::log(settings.beta2)),
                  .epsilon = narrow(settings.epsilon)};
  const TensorTable<Entry> batch = std::exchange(table, {});
  launch(applyAdamW, overPieces(batch), stream, batch, step);
}

Launch buildAdamW(KernelBuilder &builder) {
  return [op = ops::AdamW(builder), &context = builder.context(),
          &batch = builder.adamW()](const Rows &, std::byte *) { batch.add(context, op); };
}

Launch buildGlobalNorm(KernelBuilder &builder) {
  const ops::GlobalNorm op(builder);
  std::vector<TensorTable<Array>> tables(1);
  int64_t pieces = 0;
  for (const Operand &input : op.inputs) {
    if (tables.back().isFull()) {
      pieces += tables.back().countBlocks();
      tables.emplace_back();
    }
    tables.back().add(Array(input), input.type.staticElements());
  }
  pieces += tables.back().countBlocks();

  const auto sums = builder.scratch<float>(pieces);
  float *norm = op.norm.as<float>();
  return [=, &context = builder.context()](const Rows &, std::byte *workspace) {
    float *next = sums.in(workspace);
    for (const TensorTable<Array> &table : tables) {
      launch(sumSquares, overPieces(table), context.getStream(), table, next);
      next += table.countBlocks();
    }
    launch(takeRoot, overBlocks(1, pieces), context.getStream(), sums.in(workspace), pieces, norm);
  };
}

Launch buildClipFactor(KernelBuilder &builder) {
  return [op = ops::ClipFactor(builder), &context = builder.context()](const Rows &, std::byte *) {
    launch(findClipFactor, {dim3(1), dim3(1)}, context.getStream(), op.norm.as<float>(), op.maxNorm,
           op.factor.as<float>());
  };
}

} // namespace graft::runtime::cuda
