// `top_k`, `gather` and `scatter`.

#include "CUDA/Kernels.h"
#include "CUDA/Threads.h"
#include "Faults.h"
#include "Operands/Experts.h"

namespace graft::runtime::cuda {
namespace {

/// A number that is larger for a candidate that `top_k` lists earlier. Its low half is `~index`.
__device__ __forceinline__ uint64_t standingOf(float value, int64_t index) {
  constexpr uint32_t kSign = 0x80000000, kQuietNaN = 0x7fc00000;
  // The two zeros are equal, and so are all NaNs.
  uint32_t bits = value == 0 ? 0 : __float_as_uint(value);
  if (value != value)
    bits = kQuietNaN;
  const uint32_t ascending = (bits & kSign) != 0 ? ~bits : bits | kSign;
  return uint64_t{ascending} << 32 | ~static_cast<uint32_t>(index);
}

/// A warp takes a line. Each round finds the best candidate below the last one chosen.
__global__ void chooseLargest(Array input, int32_t *indices, int64_t lines, ChoiceShape shape) {
  awaitEarlierKernels();
  const int64_t line = myWarp();
  if (line >= lines)
    return;
  uint64_t last = ~uint64_t{0};
  for (int64_t choice = 0; choice < shape.chosen; ++choice) {
    uint64_t best = 0;
    for (int64_t index = lane(); index < shape.candidates; index += kWarpSize) {
      const uint64_t standing = standingOf(input.load(line * shape.candidates + index), index);
      if (standing < last && standing > best)
        best = standing;
    }
    last = reduceWarp(best, [](uint64_t lhs, uint64_t rhs) { return lhs > rhs ? lhs : rhs; });
    if (lane() == 0)
      indices[line * shape.chosen + choice] = static_cast<int32_t>(~last);
  }
}

/// `inputStride` is 0 if all lines read one vector.
__global__ void gatherChoices(Array input, int64_t inputStride, const int32_t *indices,
                              Array result, int64_t lines, ChoiceShape shape, Fault *fault) {
  awaitEarlierKernels();
  const int64_t line = myItem() / shape.chosen;
  if (line >= lines)
    return;
  const int32_t index = indices[myItem()];
  if (checkIndex(index, shape.candidates, fault))
    result.store(myItem(), input.load(line * inputStride + index));
}

/// A thread takes a candidate, and adds the choices of it in their order.
__global__ void scatterChoices(Array input, const int32_t *indices, Array result, int64_t lines,
                               ChoiceShape shape, Fault *fault) {
  awaitEarlierKernels();
  const int64_t line = myItem() / shape.candidates;
  if (line >= lines)
    return;
  const int64_t candidate = myItem() - line * shape.candidates;
  float sum = 0;
  for (int64_t choice = line * shape.chosen; choice < (line + 1) * shape.chosen; ++choice) {
    const int32_t index = indices[choice];
    if (checkIndex(index, shape.candidates, fault) && index == candidate)
      sum += input.load(choice);
  }
  result.store(myItem(), sum);
}

} // namespace

Launch buildTopK(KernelBuilder &builder) {
  const ops::TopK op(builder);
  const ChoiceShape shape = readTopKShape(builder, op);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t lines = rows.tokens() * shape.lines;
    launch(chooseLargest, overWarps(lines), context.getStream(), Array(op.input),
           op.indices.as<int32_t>(), lines, shape);
  };
}

Launch buildGather(KernelBuilder &builder) {
  const ops::Gather op(builder);
  const ChoiceShape shape = readChoiceShape(builder, op.input, op.indices);
  const int64_t inputStride = op.input.type.hasTokenDim() ? shape.candidates : 0;
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t lines = rows.tokens() * shape.lines;
    launch(gatherChoices, overItems(lines * shape.chosen), context.getStream(), Array(op.input),
           inputStride, op.indices.as<int32_t>(), Array(op.result), lines, shape,
           context.getFault());
  };
}

Launch buildScatter(KernelBuilder &builder) {
  const ops::Scatter op(builder);
  const ChoiceShape shape = readChoiceShape(builder, op.result, op.indices);
  return [=, &context = builder.context()](const Rows &rows, std::byte *) {
    const int64_t lines = rows.tokens() * shape.lines;
    launch(scatterChoices, overItems(lines * shape.candidates), context.getStream(),
           Array(op.input), op.indices.as<int32_t>(), Array(op.result), lines, shape,
           context.getFault());
  };
}

} // namespace graft::runtime::cuda
