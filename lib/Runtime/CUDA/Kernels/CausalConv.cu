// Causal convolutions. A thread takes a pack of a token's channels.

#include "CUDA/Kernels.h"
#include "CUDA/Threads.h"
#include "Operands/Recurrent.h"
#include "Operands/RowTiles.h"

namespace graft::runtime::cuda {
namespace {

/// The weight's gradient is summed over runs of so many tokens, and then over those.
constexpr int64_t kConvRunTokens = 128;

__device__ __forceinline__ Pack addProducts(const Pack &lhs, const Pack &rhs, const Pack &sums) {
  return makePack(
      [&](int index) { return sums.values[index] + lhs.values[index] * rhs.values[index]; });
}

/// So that a tap's weights for a pack of channels are one load.
__global__ void orderByTap(Array weight, ConvSettings conv, float *byTap) {
  awaitEarlierKernels();
  const int64_t index = myItem();
  if (index < conv.channels * conv.taps)
    byTap[index] = weight.load(index % conv.channels * conv.taps + index / conv.channels);
}

__global__ void convolve(Array input, Array byTap, Array bias, Array result, ConvSettings conv,
                         DeviceRows rows, int64_t tokens) {
  awaitEarlierKernels();
  const auto [token, column, count] = myPlace(tokens, conv.channels);
  if (count == 0)
    return;
  const int64_t row = rows.find(token);
  Pack sums = bias ? bias.loadPack(column, count) : Pack{};
  for (int64_t tap = 0; tap < conv.taps; ++tap) {
    const int64_t source = conv.sourceOf(token, tap);
    if (source < rows.offsets[row] || source >= rows.offsets[row + 1])
      continue;
    const Pack values = input.loadPack(source * conv.channels + column, count);
    const Pack weights = byTap.loadPack(tap * conv.channels + column, count);
    sums = addProducts(values, weights, sums);
  }
  result.storePack(token * conv.channels + column, count, sums);
}

/// `runSums` is `[runs, taps, channels]`.
__global__ void sumConvRuns(Array gradient, Array input, Array runSums, ConvSettings conv,
                            DeviceRows rows, int64_t tokens) {
  awaitEarlierKernels();
  const auto [line, column, count] =
      myPlace(ceilDiv(tokens, kConvRunTokens) * conv.taps, conv.channels);
  if (count == 0)
    return;
  const int64_t first = line / conv.taps * kConvRunTokens;
  int64_t row = rows.find(first);
  Pack sums{};
  for (int64_t token = first; token < first + kConvRunTokens && token < tokens; ++token) {
    while (rows.offsets[row + 1] <= token)
      ++row;
    const int64_t source = conv.sourceOf(token, line % conv.taps);
    if (source < rows.offsets[row])
      continue;
    const Pack slopes = gradient.loadPack(token * conv.channels + column, count);
    const Pack values = input.loadPack(source * conv.channels + column, count);
    sums = addProducts(slopes, values, sums);
  }
  runSums.storePack(line * conv.channels + column, count, sums);
}

__global__ void addConvRuns(const float *runSums, int64_t runs, ConvSettings conv, float *result) {
  awaitEarlierKernels();
  const int64_t index = myItem(), elements = conv.channels * conv.taps;
  if (index >= elements)
    return;
  float sum = 0;
  for (int64_t run = 0; run < runs; ++run)
    sum += runSums[run * elements + index];
  result[index % conv.channels * conv.taps + index / conv.channels] = sum;
}

} // namespace

Launch buildCausalConv(KernelBuilder &builder) {
  const ops::CausalConv op(builder);
  const ConvSettings conv = settingsOf(builder, op);
  const auto tapBuffer = builder.scratch<float>(conv.channels * conv.taps);
  return [=, &context = builder.context()](const Rows &rows, std::byte *workspace) {
    requireWholeRows(rows);
    const DeviceRows onDevice = context.uploadRows(rows);
    float *byTap = tapBuffer.in(workspace);
    launch(orderByTap, overItems(conv.channels * conv.taps), context.getStream(), Array(op.weight),
           conv, byTap);
    launch(convolve, overPacks(rows.tokens(), conv.channels), context.getStream(), Array(op.input),
           Array(byTap), Array(op.bias), Array(op.result), conv, onDevice, rows.tokens());
  };
}

Launch buildCausalConvGrad(KernelBuilder &builder) {
  const ops::CausalConvGrad op(builder);
  const ConvSettings conv = settingsOf(builder, op);
  const int64_t elements = conv.channels * conv.taps;
  const auto runBuffer =
      builder.scratch<float>(ceilDiv(builder.tokenCapacity(), kConvRunTokens) * elements);
  return [=, &context = builder.context()](const Rows &rows, std::byte *workspace) {
    requireWholeRows(rows);
    const DeviceRows onDevice = context.uploadRows(rows);
    const int64_t runs = ceilDiv(rows.tokens(), kConvRunTokens);
    float *runSums = runBuffer.in(workspace);
    launch(sumConvRuns, overPacks(runs * conv.taps, conv.channels), context.getStream(),
           Array(op.gradient), Array(op.input), Array(runSums), conv, onDevice, rows.tokens());
    launch(addConvRuns, overItems(elements), context.getStream(), runSums, runs, conv,
           op.result.as<float>());
  };
}

} // namespace graft::runtime::cuda
