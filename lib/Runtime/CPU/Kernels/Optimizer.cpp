// The update of the weights.

#include "Kernels.h"

#include <cmath>
#include <numeric>

namespace graft::runtime::cpu {

/// Each task sums the squares of one piece of one input, and the pieces are added in order.
Launch buildGlobalNorm(KernelBuilder &builder) {
  constexpr int64_t kPieceElements = int64_t{1} << 20;
  struct Piece {
    Elements start;
    int64_t count;
  };
  const ops::GlobalNorm op(builder);
  std::vector<Piece> pieces;
  for (const Operand &input : op.inputs)
    forEachPiece(input.type.staticElements(), kPieceElements, [&](int64_t first, int64_t count) {
      pieces.push_back({Elements(input) + first, count});
    });

  auto partialSums = builder.shared<double>(std::ssize(pieces));
  return [=](const Rows &, std::byte *workspace) {
    std::span<double> sums(partialSums.in(workspace), pieces.size());
    forEachTask(std::ssize(pieces), [&](int64_t index) {
      double sum = 0;
      forEachPiece(pieces[index].count, kStageElements, [&](int64_t first, int64_t count) {
        Stage stage;
        const float *values = (pieces[index].start + first).read(count, stage.data());
        sum += simd().dot(values, values, count);
      });
      sums[index] = sum;
    });
    *op.norm.as<float>() =
        static_cast<float>(std::sqrt(std::accumulate(sums.begin(), sums.end(), 0.0)));
  };
}

Launch buildClipFactor(KernelBuilder &builder) {
  const ops::ClipFactor op(builder);
  return [=](const Rows &, std::byte *) {
    double value = *op.norm.as<float>();
    double clipped = op.maxNorm == 0 ? 1 : std::min(1.0, op.maxNorm / (value + 1e-6));
    *op.factor.as<float>() = std::isfinite(value) ? static_cast<float>(clipped) : NAN;
  };
}

Launch buildAdamW(KernelBuilder &builder) {
  const ops::AdamW op(builder);
  int64_t elements = op.parameter.type.staticElements();
  return [=](const Rows &, std::byte *) {
    if (!std::isfinite(*op.factor.as<float>())) {
      clearInParallel(Elements(op.gradient), elements);
      return;
    }
    double rate = *op.learningRate.as<float>();
    int32_t updates = *op.step.as<int32_t>();
    AdamWStep step{
        .gradientFactor = *op.factor.as<float>(),
        .beta1 = static_cast<float>(op.beta1),
        .beta2 = static_cast<float>(op.beta2),
        .complement1 = static_cast<float>(1 - op.beta1),
        .complement2 = static_cast<float>(1 - op.beta2),
        .epsilon = static_cast<float>(op.epsilon),
        .decay = static_cast<float>(1 - rate * op.weightDecay),
        .stepSize = static_cast<float>(rate / (1 - std::pow(op.beta1, updates))),
        .rootCorrection = static_cast<float>(std::sqrt(1 - std::pow(op.beta2, updates))),
    };
    forEachRange(elements, kTaskElements, [&](int64_t first, int64_t count) {
      simd().adamW(step, op.parameter.as<float>() + first, op.gradient.as<float>() + first,
                   op.expAvg.as<float>() + first, op.expAvgSq.as<float>() + first, count);
    });
  };
}

} // namespace graft::runtime::cpu
