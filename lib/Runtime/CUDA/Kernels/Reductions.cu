// `sum`, `mean`, `max` and `sequence_mean`, each in a fixed order.

#include "CUDA/Kernels.h"
#include "Views.h"

namespace graft::runtime::cuda {
namespace {

/// Sums over tokens, such as the gradient of a norm's weight, go in rounds that each leave so many
/// times fewer terms.
constexpr int64_t kSliceTerms = 32;

struct Terms {
  Array input;
  Strides kept, summed;
  int64_t results, count;
};

/// For terms that lie next to each other. A warp takes a result.
__global__ void sumRuns(Terms terms, double factor, Array result) {
  awaitEarlierKernels();
  const int64_t index = myWarp();
  if (index >= terms.results)
    return;
  const int64_t start = terms.kept.offsetOf(index);
  double sum = 0;
  for (int64_t term = lane(); term < terms.count; term += kWarpSize)
    sum += terms.input.load(start + terms.summed.offsetOf(term));
  sum = sumWarp(sum);
  if (lane() == 0)
    result.store(index, static_cast<float>(sum * factor));
}

/// For results that lie next to each other. A thread takes one slice of the terms of `width` of
/// them, which is 1 or a pack.
__global__ void sumSlices(Terms terms, int width, int64_t slices, float factor, Array sums) {
  awaitEarlierKernels();
  const int64_t groups = ceilDiv(terms.results, width);
  const int64_t slice = myItem() / groups;
  if (slice >= slices)
    return;
  const int64_t first = myItem() % groups * width;
  const int count = min(width, packCount(first, terms.results));
  const int64_t start = terms.kept.offsetOf(first);
  Pack sum{};
  for (int64_t term = slice; term < terms.count; term += slices) {
    const Pack pack = terms.input.loadPack(start + terms.summed.offsetOf(term), count);
    sum = makePack([&](int index) { return sum.values[index] + pack.values[index]; });
  }
  sums.storePack(slice * terms.results + first, count,
                 makePack([&](int index) { return sum.values[index] * factor; }));
}

/// A warp takes a result.
__global__ void findMaxima(Terms terms, Array result) {
  awaitEarlierKernels();
  const int64_t index = myWarp();
  if (index >= terms.results)
    return;
  // Unlike fmaxf, it keeps a NaN.
  const auto larger = [](float lhs, float rhs) { return lhs > rhs || lhs != lhs ? lhs : rhs; };
  const int64_t start = terms.kept.offsetOf(index);
  float largest = -INFINITY;
  for (int64_t term = lane(); term < terms.count; term += kWarpSize)
    largest = larger(largest, terms.input.load(start + terms.summed.offsetOf(term)));
  largest = reduceWarp(largest, larger);
  if (lane() == 0)
    result.store(index, largest);
}

/// A block takes a pack of one sequence's features, and its threads share the tokens.
__global__ void averageSequences(Array input, Array result, DeviceRows rows, int64_t width) {
  awaitEarlierKernels();
  const int64_t packs = ceilDiv(width, kPackElements);
  const int64_t row = blockIdx.x / packs, column = blockIdx.x % packs * kPackElements;
  const int count = packCount(column, width);
  const int64_t begin = rows.offsets[row], end = rows.offsets[row + 1];
  Pack sums{};
  for (int64_t token = begin + threadIdx.x; token < end; token += blockDim.x) {
    const Pack terms = input.loadPack(token * width + column, count);
    sums = makePack([&](int index) { return sums.values[index] + terms.values[index]; });
  }
  const Pack means = makePack(
      [&](int index) { return sumBlock(sums.values[index]) / static_cast<float>(end - begin); });
  for (int64_t token = begin + threadIdx.x; token < end; token += blockDim.x)
    result.storePack(token * width + column, count, means);
}

void launchSlices(cudaStream_t stream, const Terms &terms, int64_t slices, float factor,
                  Array sums) {
  const int width = terms.kept.keepsPacks() && !terms.kept.repeats() ? kPackElements : 1;
  launch(sumSlices, overItems(slices * ceilDiv(terms.results, width)), stream, terms, width, slices,
         factor, sums);
}

Launch buildReduction(KernelBuilder &builder, const ReductionOperands &op) {
  struct Round {
    int64_t slices;
    Scratch<float> sums;
    Strides acrossSlices;
  };
  std::vector<Round> rounds;
  if (op.sumsTokens && !op.sumsInnermost)
    for (int64_t slices = ceilDiv(op.summedElements, kSliceTerms); slices > 1;
         slices = ceilDiv(slices, kSliceTerms))
      rounds.push_back({slices, builder.scratch<float>(slices * op.keptElements),
                        Strides(StridedDims{{slices, op.keptElements}})});
  const Strides kept(op.kept);
  const Strides summed(op.summed);
  const Strides keptInSlice(StridedDims{{op.keptElements, 1}});
  return [=, &context = builder.context()](const Rows &rows, std::byte *workspace) {
    const int64_t results = op.result.type.elements(rows.tokens());
    Terms terms{Array(op.input), kept, summed, results, op.terms(rows)};
    cudaStream_t stream = context.getStream();
    if (op.sumsInnermost) {
      launch(sumRuns, overWarps(results), stream, terms, op.factor, Array(op.result));
      return;
    }
    for (const Round &round : rounds) {
      const Array partial(round.sums.in(workspace));
      launchSlices(stream, terms, round.slices, 1, partial);
      terms = {partial, keptInSlice, round.acrossSlices, results, round.slices};
    }
    launchSlices(stream, terms, 1, static_cast<float>(op.factor), Array(op.result));
  };
}

} // namespace

Launch buildSum(KernelBuilder &builder) { return buildReduction(builder, readSum(builder)); }
Launch buildMean(KernelBuilder &builder) { return buildReduction(builder, readMean(builder)); }

Launch buildMax(KernelBuilder &builder) {
  const ReductionOperands op = readMax(builder);
  const Strides kept(op.kept), reduced(op.summed);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t results = op.result.type.elements(rows.tokens());
    launch(findMaxima, overWarps(results), context.getStream(),
           Terms{Array(op.input), kept, reduced, results, op.summedElements}, Array(op.result));
  };
}

Launch buildSequenceMean(KernelBuilder &builder) {
  // It is fixed, so that a sequence gives the same bits in any packing.
  constexpr int64_t kSharingThreads = 128;
  const ops::SequenceMean op(builder);
  const int64_t width = op.input.dim(1);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    requireWholeRows(rows);
    if (rows.tokens() == 0)
      return;
    const DeviceRows uploaded = context.uploadRows(rows);
    launch(averageSequences,
           overBlocks(rows.count() * ceilDiv(width, kPackElements), kSharingThreads,
                      /*itemsPerThread=*/1),
           context.getStream(), Array(op.input), Array(op.result), uploaded, width);
  };
}

} // namespace graft::runtime::cuda
