#include "Rules.h"

using namespace mlir;

namespace graft::lowering {
namespace {

/// What a norm and its gradient both compute from the input.
struct Normalized {
  Normalized(Loops &loops, Value input, double epsilon, bool isCentered)
      : all(dimsOf(input.getType())), rows(all.substr(0, all.size() - 1)),
        features(all.substr(rows.size())), width(static_cast<double>(shapeOf(input).back())) {
    if (isCentered)
      input = loops.map(all, {{input, all}, {loops.sum(rows, {input, all}), rows}},
                        [&](const Point &at) { return at[0] - at[1] / width; });
    Value squares =
        loops.sum(rows, Input{input, all}, [](const Point &at) { return at[0] * at[0]; });
    scale = loops.map(rows, Input{squares, rows},
                      [&](const Point &at) { return (at[0] / width + epsilon).rsqrt(); });
    values = loops.map(all, {{input, all}, {scale, rows}},
                       [](const Point &at) { return at[0] * at[1]; });
  }

  /// The loops along all dims, all but the last, and the last.
  std::string all, rows, features;
  double width;
  Value scale, values;
};

} // namespace

template <typename Op> static Value lowerNorm(Loops &loops, Op op) {
  constexpr bool kIsCentered = std::is_same_v<Op, LayerNormOp>;
  Value bias;
  if constexpr (kIsCentered)
    bias = op.getBias();
  const Normalized x(loops, op.getInput(), op.getEpsilon(), kIsCentered);
  return loops.map(op.getType(), x.all,
                   {{x.values, x.all}, {op.getWeight(), x.features, 1}, {bias, x.features}},
                   [](const Point &at) { return at[0] * at[1] + at[2]; });
}

/// With g = gradient * weight, it is scale * (g - x * mean(g * x)), less mean(g) if centered.
template <typename Op> static Value lowerNormGrad(Loops &loops, Op op) {
  constexpr bool kIsCentered = std::is_same_v<Op, LayerNormGradOp>;
  const Normalized x(loops, op.getInput(), op.getEpsilon(), kIsCentered);
  Value g = loops.map(x.all, {{op.getGradient(), x.all}, {op.getWeight(), x.features, 1}},
                      [](const Point &at) { return at[0] * at[1]; });
  Value along = loops.product(x.rows, {g, x.all}, {x.values, x.all});
  Value total = kIsCentered ? loops.sum(x.rows, {g, x.all}) : nullptr;
  const Input inputs[] = {{g, x.all},      {x.values, x.all}, {along, x.rows},
                          {total, x.rows}, {x.scale, x.rows}, {op.getAddend(), x.all}};
  return loops.map(op.getType(), x.all, inputs, [&](const Point &at) {
    return (at[0] - (at[1] * at[2] + at[3]) / x.width) * at[4] + at[5];
  });
}

static Value lowerSoftmax(Loops &loops, SoftmaxOp op) {
  const std::string all = dimsOf(op.getType()), rows = all.substr(0, all.size() - 1);
  const Input input = {op.getInput(), all};
  Value powers = loops.map(all, {input, {loops.largest(rows, input), rows}},
                           [](const Point &at) { return (at[0] - at[1]).exp(); });
  return loops.map(op.getType(), all, {{powers, all}, {loops.sum(rows, {powers, all}), rows}},
                   [](const Point &at) { return at[0] / at[1]; });
}

void addNormRules(Rules &rules) {
  rules.add(lowerNorm<RmsNormOp>);
  rules.add(lowerNorm<LayerNormOp>);
  rules.add(lowerNormGrad<RmsNormGradOp>);
  rules.add(lowerNormGrad<LayerNormGradOp>);
  rules.add(lowerSoftmax);
}

} // namespace graft::lowering
