// From tokens to their experts' rows, and back. A task is a few tokens, with all of their rows.

#include "Indices.h"
#include "Kernels.h"
#include "Operands/Experts.h"

#include <numeric>

namespace graft::runtime::cpu {
namespace {

/// Where each token's rows lie, and what they weigh.
class TokenRoutes {
public:
  TokenRoutes(KernelBuilder &builder, const Operand &routed, const Operand &places,
              const Operand &weights)
      : rows(routed), weights(weights), places(places), width(routed.dim(1)),
        choices(readChoiceCount(builder, routed, places)),
        weightBuffer(builder.perThread<float>(choices)) {}

  /// Calls `body(token)` in parallel.
  template <typename Body> void forEachToken(const Rows &batch, const Body &body) const {
    checkIndices(places, batch, batch.tokens() * choices);
    forEachRow(batch.tokens(), choices * width, body);
  }

  Elements rowOf(int64_t token, int64_t choice) const {
    return rows + places.as<int32_t>()[token * choices + choice] * width;
  }
  /// Null without weights.
  const float *weightsOf(int64_t token, std::byte *workspace) const {
    return (weights + token * choices).read(choices, weightBuffer.in(workspace));
  }

  Elements rows, weights;
  Operand places;
  int64_t width, choices;

private:
  Scratch<float> weightBuffer;
};

} // namespace

/// A counting sort, which is stable.
Launch buildSortChoices(KernelBuilder &builder) {
  const ops::SortChoices op(builder);
  const int64_t experts = op.offsets.dim(0) - 1;
  requireOffsets(builder, op.offsets, experts);
  auto nextBuffer = builder.shared<int32_t>(experts);
  return [=](const Rows &rows, std::byte *workspace) {
    const std::span<const int32_t> choices = checkIndices(op.choices, rows, experts);
    const std::span offsets(op.offsets.as<int32_t>(), experts + 1);
    std::ranges::fill(offsets, 0);
    for (const int32_t expert : choices)
      ++offsets[expert + 1];
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    int32_t *next = nextBuffer.in(workspace);
    std::copy_n(offsets.begin(), experts, next);
    std::ranges::transform(choices, op.places.as<int32_t>(),
                           [&](int32_t expert) { return next[expert]++; });
  };
}

Launch buildDispatch(KernelBuilder &builder) {
  const ops::Dispatch op(builder);
  const TokenRoutes routes(builder, op.result, op.places, op.weights);
  return [=](const Rows &rows, std::byte *workspace) {
    routes.forEachToken(rows, [&](int64_t token) {
      const float *weights = routes.weightsOf(token, workspace);
      const Elements input = Elements(op.input) + token * routes.width;
      if (!weights) {
        for (int64_t choice = 0; choice < routes.choices; ++choice)
          convert(input, routes.rowOf(token, choice), routes.width);
        return;
      }
      forEachPiece(routes.width, kStageElements, [&](int64_t first, int64_t count) {
        Stage inputStage, resultStage;
        const float *values = (input + first).read(count, inputStage.data());
        for (int64_t choice = 0; choice < routes.choices; ++choice) {
          const Elements result = routes.rowOf(token, choice) + first;
          float *scaled = result.target(resultStage.data());
          simd().scale(values, weights[choice], scaled, count);
          result.write(scaled, count);
        }
      });
    });
  };
}

Launch buildCombine(KernelBuilder &builder) {
  const ops::Combine op(builder);
  const TokenRoutes routes(builder, op.input, op.places, op.weights);
  return [=](const Rows &rows, std::byte *workspace) {
    routes.forEachToken(rows, [&](int64_t token) {
      const float *weights = routes.weightsOf(token, workspace);
      forEachPiece(routes.width, kStageElements, [&](int64_t first, int64_t count) {
        Stage rowStage, sumStage;
        const Elements result = Elements(op.result) + (token * routes.width + first);
        float *sums = result.target(sumStage.data());
        for (int64_t choice = 0; choice < routes.choices; ++choice) {
          const float *row = (routes.rowOf(token, choice) + first).read(count, rowStage.data());
          const float weight = weights ? weights[choice] : 1;
          if (choice == 0)
            simd().scale(row, weight, sums, count);
          else
            simd().addScaled(sums, 1, row, weight, sums, count);
        }
        result.write(sums, count);
      });
    });
  };
}

Launch buildCombineWeightsGrad(KernelBuilder &builder) {
  const ops::CombineWeightsGrad op(builder);
  const TokenRoutes routes(builder, op.routed, op.places, /*weights=*/{});
  auto tokenBuffer = builder.perThread<float>(routes.width);
  auto rowBuffer = builder.perThread<float>(routes.width);
  return [=](const Rows &rows, std::byte *workspace) {
    routes.forEachToken(rows, [&](int64_t token) {
      const int64_t width = routes.width;
      const float *own =
          (Elements(op.tokens) + token * width).read(width, tokenBuffer.in(workspace));
      for (int64_t choice = 0; choice < routes.choices; ++choice) {
        const float *row = routes.rowOf(token, choice).read(width, rowBuffer.in(workspace));
        const auto product = static_cast<float>(simd().dot(own, row, width));
        (Elements(op.result) + (token * routes.choices + choice)).write(&product, 1);
      }
    });
  };
}

} // namespace graft::runtime::cpu
