#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

static Scalar isFinite(const Scalar &x) {
  const Scalar isAbove = -kInfinity < x;
  return both(isAbove, x < kInfinity);
}

/// Row by row, since one fp32 sum over a large matrix would stop growing.
static Value sumSquares(Loops &loops, Value tensor) {
  const std::string dims = dimsOf(tensor.getType());
  const std::string rows = dims.substr(0, dims.size() > 1 ? 1 : 0);
  Value sums = loops.sum(rows, Input{tensor, dims}, [](const Point &at) { return at[0] * at[0]; });
  return rows.empty() ? sums : loops.sum("", {sums, rows});
}

static Value lowerGlobalNorm(Loops &loops, GlobalNormOp op) {
  const auto sums = llvm::map_to_vector<4>(
      op.getInputs(), [&](Value input) { return Input{sumSquares(loops, input), ""}; });
  return loops.map("", sums, [&](const Point &at) {
    Scalar total = at[0];
    for (size_t input = 1; input < sums.size(); ++input)
      total = total + at[input];
    return total.sqrt();
  });
}

static Value lowerClipFactor(Loops &loops, ClipFactorOp op) {
  return loops.map("", Input{op.getNorm(), ""}, [&](const Point &at) {
    Scalar factor = 1;
    if (op.getMaxNorm() != 0) {
      const Scalar ratio = op.getMaxNorm() / (at[0] + 1e-6);
      factor = select(ratio < 1, ratio, 1);
    }
    return select(isFinite(at[0]), factor, NAN);
  });
}

/// 1 - beta^step. Rounding a beta near 1 to fp32 first would lose most of its digits.
static Scalar getBiasCorrection(double beta, const Scalar &step) {
  return -(step.toFloat() * std::log(beta)).expm1();
}

static void lowerAdamW(Frame &frame, AdamWOp op) {
  Loops &loops = frame.getLoops();
  Value weight = frame.read(op.getParameterAttr()), gradient = frame.read(op.getGradientAttr());
  const RankedTensorType type = tensorTypeOf(weight);
  // `formula` sees the old value, the factor and then `others`. A skipped step keeps the old value.
  auto update = [&](FlatSymbolRefAttr slot, ValueRange others, Formula formula) {
    SmallVector<Value> operands = {frame.read(slot), op.getFactor()};
    llvm::append_range(operands, others);
    frame.write(slot, loops.elementwise(type, operands, [&](const Point &at) {
      const Scalar changed = formula(at);
      return select(isFinite(at[1]), changed, at[0]);
    }));
    return frame.read(slot);
  };

  const double beta1 = op.getBeta1(), beta2 = op.getBeta2();
  Value average = update(op.getExpAvgAttr(), gradient, [&](const Point &at) {
    const Scalar clipped = at[2] * at[1], kept = at[0] * beta1;
    return kept + clipped * (1 - beta1);
  });
  Value squareAverage = update(op.getExpAvgSqAttr(), gradient, [&](const Point &at) {
    const Scalar clipped = at[2] * at[1], kept = at[0] * beta2;
    return kept + clipped * clipped * (1 - beta2);
  });

  const Input rate = {op.getLearningRate(), ""}, step = {op.getStep(), ""};
  Value stepSize = loops.map(
      "", {rate, step}, [&](const Point &at) { return at[0] / getBiasCorrection(beta1, at[1]); });
  Value rootCorrection =
      loops.map("", step, [&](const Point &at) { return getBiasCorrection(beta2, at[0]).sqrt(); });
  update(op.getParameterAttr(), {average, squareAverage, rate.tensor, stepSize, rootCorrection},
         [&](const Point &at) {
           const Scalar denominator = at[3].sqrt() / at[6] + op.getEpsilon();
           const Scalar decayed = at[0] * (1 - at[4] * op.getWeightDecay());
           return decayed - at[5] * (at[2] / denominator);
         });
  frame.write(op.getGradientAttr(), loops.fill(type, 0));
}

void addOptimizerRules(Rules &rules) {
  rules.add(lowerGlobalNorm);
  rules.add(lowerClipFactor);
  rules.add(lowerAdamW);
}

} // namespace graft::lowering
