// `sum` and `mean`, each in a fixed order.

#include "CUDA/Kernels.h"
#include "Views.h"

namespace graft::runtime::cuda {
namespace {

/// Enough to keep a GPU busy on the gradient of a bias or of a norm's weight.
constexpr int64_t kMaxSlices = 128;
constexpr int64_t kMinSliceTerms = 16;

struct Terms {
  Array input;
  Strides kept, summed;
  int64_t results, count;
};

/// For terms that lie next to each other. A warp takes a result.
__global__ void sumRuns(Terms terms, double factor, Array result) {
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

/// For results that lie next to each other. A thread takes one slice of one result's terms.
__global__ void sumSlices(Terms terms, int64_t slices, float factor, Array sums) {
  const int64_t slice = myItem() / terms.results;
  if (slice >= slices)
    return;
  const int64_t start = terms.kept.offsetOf(myItem() % terms.results);
  float sum = 0;
  for (int64_t term = slice; term < terms.count; term += slices)
    sum += terms.input.load(start + terms.summed.offsetOf(term));
  sums.store(myItem(), sum * factor);
}

Launch buildReduction(KernelBuilder &builder, const ReductionOperands &op) {
  const int64_t slices = op.sumsInnermost || !op.sumsTokens
                             ? 1
                             : std::min(kMaxSlices, ceilDiv(op.summedElements, kMinSliceTerms));
  const auto partialSums = builder.scratch<float>(slices > 1 ? slices * op.keptElements : 0);
  const Strides kept(op.kept);
  const Strides summed(op.summed);
  const Strides keptInSlice(StridedDims{{op.keptElements, 1}});
  const Strides acrossSlices(StridedDims{{slices, op.keptElements}});
  const auto factor = static_cast<float>(op.factor);
  return [=, &context = builder.context()](const Rows &rows, std::byte *workspace) {
    const int64_t results = op.result.type.elements(rows.tokens());
    Terms terms{Array(op.input), kept, summed, results, op.terms(rows)};
    cudaStream_t stream = context.getStream();
    if (op.sumsInnermost) {
      launch(sumRuns, overWarps(results), stream, terms, op.factor, Array(op.result));
      return;
    }
    if (slices > 1) {
      const Array partial(partialSums.in(workspace));
      launch(sumSlices, overItems(slices * results), stream, terms, slices, 1, partial);
      terms = {partial, keptInSlice, acrossSlices, results, slices};
    }
    launch(sumSlices, overItems(results), stream, terms, 1, factor, Array(op.result));
  };
}

} // namespace

Launch buildSum(KernelBuilder &builder) { return buildReduction(builder, readSum(builder)); }
Launch buildMean(KernelBuilder &builder) { return buildReduction(builder, readMean(builder)); }

} // namespace graft::runtime::cuda
