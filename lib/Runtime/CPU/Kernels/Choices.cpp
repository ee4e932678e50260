// `top_k`, `gather` and `scatter`. A task is a few lines, each of which is one choice.

#include "Indices.h"
#include "Kernels.h"
#include "Operands/Experts.h"

#include <cmath>

namespace graft::runtime::cpu {

static bool ranksAbove(float lhs, float rhs) {
  return lhs > rhs || (std::isnan(lhs) && !std::isnan(rhs));
}

/// By insertion, since few are chosen and most candidates lose to the last of them at once.
static void chooseLargest(std::span<const float> values, std::span<int32_t> chosen) {
  for (size_t index = 0; index < values.size(); ++index) {
    size_t place = std::min(index, chosen.size());
    for (; place > 0 && ranksAbove(values[index], values[chosen[place - 1]]); --place)
      if (place < chosen.size())
        chosen[place] = chosen[place - 1];
    if (place < chosen.size())
      chosen[place] = static_cast<int32_t>(index);
  }
}

Launch buildTopK(KernelBuilder &builder) {
  const ops::TopK op(builder);
  const ChoiceShape shape = readTopKShape(builder, op);
  auto buffer = builder.perThread<float>(shape.candidates);
  return [=](const Rows &rows, std::byte *workspace) {
    forEachRow(rows.tokens() * shape.lines, shape.candidates, [&](int64_t line) {
      const float *values = (Elements(op.input) + line * shape.candidates)
                                .read(shape.candidates, buffer.in(workspace));
      chooseLargest(std::span(values, shape.candidates),
                    std::span(op.indices.as<int32_t>() + line * shape.chosen, shape.chosen));
    });
  };
}

/// Calls `move(input, indices, result)` for each line, in fp32.
template <typename Op, typename Move>
static Launch planChoice(KernelBuilder &builder, const Op &op, const ChoiceShape &shape,
                         Move move) {
  const int64_t inputs = op.input.shape().back(), outputs = op.result.shape().back();
  const int64_t inputStride = op.input.type.hasTokenDim() ? inputs : 0;
  auto inputBuffer = builder.perThread<float>(inputs);
  auto resultBuffer = builder.perThread<float>(outputs);
  return [=](const Rows &rows, std::byte *workspace) {
    const std::span<const int32_t> indices = checkIndices(op.indices, rows, shape.candidates);
    forEachRow(rows.tokens() * shape.lines, shape.candidates, [&](int64_t line) {
      const Elements result = Elements(op.result) + line * outputs;
      float *values = result.target(resultBuffer.in(workspace));
      move((Elements(op.input) + line * inputStride).read(inputs, inputBuffer.in(workspace)),
           indices.subspan(line * shape.chosen, shape.chosen), std::span(values, outputs));
      result.write(values, outputs);
    });
  };
}

Launch buildGather(KernelBuilder &builder) {
  const ops::Gather op(builder);
  return planChoice(
      builder, op, readChoiceShape(builder, op.input, op.indices),
      [](const float *input, std::span<const int32_t> indices, std::span<float> result) {
        for (size_t place = 0; place < indices.size(); ++place)
          result[place] = input[indices[place]];
      });
}

Launch buildScatter(KernelBuilder &builder) {
  const ops::Scatter op(builder);
  return planChoice(
      builder, op, readChoiceShape(builder, op.result, op.indices),
      [](const float *input, std::span<const int32_t> indices, std::span<float> result) {
        std::ranges::fill(result, 0.0F);
        for (size_t place = 0; place < indices.size(); ++place)
          result[indices[place]] += input[place];
      });
}

} // namespace graft::runtime::cpu
