// The loops are over tokens, the vocabulary, and the features that go into the head.

#include "Rules.h"
#include "Weights.h"

using namespace mlir;

namespace graft::lowering {

LogSumExp getLogSumExp(Loops &loops, Value scores) {
  const Input all = {scores, dimsOf(scores.getType())};
  const std::string rows = all.dims.substr(0, all.dims.size() - 1);
  Value largest = loops.largest(rows, all);
  Value total = loops.sum(rows, {all, {largest, rows}},
                          [](const Point &at) { return (at[0] - at[1]).exp(); });
  return {largest,
          loops.map(rows, Input{total, rows}, [](const Point &at) { return at[0].log(); })};
}

namespace {

class CrossEntropy {
public:
  template <typename Op>
  CrossEntropy(Loops &loops, Op op, Value logits)
      : loops(loops), logits(logits), labels(op.getLabels()), parts(getLogSumExp(loops, logits)),
        classes(static_cast<double>(shapeOf(logits).back())),
        smoothing(op.getLabelSmoothing().value_or(0)), zLoss(op.getZLoss().value_or(0)) {}

  /// `dims` is `t`, or empty for their sum.
  Value getLosses(StringRef dims) {
    Value sums = smoothing != 0 ? loops.sum("t", {logits, "tv"}) : nullptr;
    const Input inputs[] = {
        {labels, "t"}, {parts.largest, "t"}, {parts.logTotal, "t"}, {sums, "t"}};
    auto lossOf = [&](const Point &at) {
      const Scalar &label = at[0], &largest = at[1], &logTotal = at[2];
      const Scalar chosen = at.load(logits, {at.index('t'), max(label, 0)});
      Scalar loss = largest - chosen + logTotal;
      // A term that is off is left out, since a logit may be minus infinity.
      if (smoothing != 0)
        loss = loss + (chosen - at[3] / classes) * smoothing;
      if (zLoss != 0)
        loss = loss + (largest + logTotal).pow(2) * zLoss;
      return select(label < 0, 0, loss);
    };
    return dims.empty() ? loops.sum(dims, inputs, lossOf) : loops.map(dims, inputs, lossOf);
  }

  /// Null if nothing uses `result`, which is so unless an objective does.
  Value getCorrect(Value result) {
    if (!result || result.use_empty())
      return nullptr;
    Value earlier = loops.map("tv", {{logits, "tv"}, {labels, "t"}}, [](const Point &at) {
      return select(at.index('v') < at[1], at[0], -HUGE_VAL);
    });
    const Input inputs[] = {
        {labels, "t"}, {parts.largest, "t"}, {loops.largest("t", {earlier, "tv"}), "t"}};
    return loops.map("t", inputs, [&](const Point &at) {
      const Scalar chosen = at.load(logits, {at.index('t'), max(at[0], 0)});
      const Scalar leads = select(both(at[1] <= chosen, at[2] < chosen), 1, 0);
      return select(at[0] < 0, 0, leads);
    });
  }

  /// The gradient of the logits, times each token's `factor` unless those are null.
  Value getGradient(RankedTensorType type, Value factor) {
    const Input inputs[] = {{labels, "t"},
                            {parts.largest, "t"},
                            {parts.logTotal, "t"},
                            {logits, "tv"},
                            {factor, "t", 1}};
    return loops.map(type, "tv", inputs, [&](const Point &at) {
      const Scalar &label = at[0], &largest = at[1], &logTotal = at[2];
      Scalar slope = (at[3] - largest - logTotal).exp();
      if (zLoss != 0)
        slope = slope * ((largest + logTotal) * (2 * zLoss) + 1);
      const double uniform = smoothing / classes;
      slope = slope - select(isEqual(at.index('v'), label), 1 - smoothing + uniform, uniform);
      slope = slope * at[4];
      return select(label < 0, 0, slope);
    });
  }

private:
  Loops &loops;
  Value logits, labels;
  LogSumExp parts;
  double classes, smoothing, zLoss;
};

} // namespace

static Results lowerCrossEntropy(Loops &loops, CrossEntropyOp op) {
  CrossEntropy loss(loops, op, op.getLogits());
  Results results = {loss.getLosses(op.isSummed() ? "" : "t"), loss.getCorrect(op.getCorrect())};
  results.truncate(op->getNumResults());
  return results;
}

static Value lowerCrossEntropyGrad(Loops &loops, CrossEntropyGradOp op) {
  return CrossEntropy(loops, op, op.getLogits()).getGradient(op.getType(), op.getGradient());
}

/// All tokens go through at once. Tiling that is left to the next compiler.
static Results lowerLinearCrossEntropy(Loops &loops, LinearCrossEntropyOp op) {
  const Type element = elementTypeOf(op.getInput());
  const Input input = {op.getInput(), "tf"}, bypass = {op.getBypass(), "tf"};
  const Input weight = {readWeight(loops, op.getWeight(), element), "vf"};
  const Input gain = {op.getGain(), "v", 1};
  const Input adapterInput = {op.getAdapterInput(), "tf"};
  Input adapterWeight = {nullptr, "vf"};
  const double scale = op.getScale().value_or(1), cap = op.getSoftcap().value_or(0);

  Input gained = {loops.product("tv", input, weight), "tv"};
  if (op.getAdapterWeight()) {
    adapterWeight.tensor = readWeight(loops, op.getAdapterWeight(), element);
    gained.tensor = loops.product("tv", adapterInput, adapterWeight, gained.tensor);
  }
  Value bypassed = bypass.tensor ? loops.product("tv", bypass, weight) : nullptr;
  Value logits =
      loops.map("tv", {gained, gain, {bypassed, "tv"}, {op.getBias(), "v"}}, [&](const Point &at) {
        return softCap((at[0] * at[1] + at[2] + at[3]) * scale, cap);
      });
  CrossEntropy loss(loops, op, logits);
  Results results = {loss.getLosses("t"), loss.getCorrect(op.getCorrect())};
  if (op.getGradients().empty())
    return results;

  Value ofLogits = loss.getGradient(tensorTypeOf(logits), op.getTokenWeights());
  Input ofZ = {ofLogits, "tv"};
  if (scale != 1 || cap != 0)
    ofZ.tensor = loops.map("tv", {ofZ, {logits, "tv"}}, [&](const Point &at) {
      return at[0] * softCapSlope(at[1], cap) * scale;
    });
  Input ofGained = ofZ;
  if (gain.tensor)
    ofGained.tensor = loops.map("tv", {ofZ, gain}, [](const Point &at) { return at[0] * at[1]; });

  auto gradientOf = [&](StringRef name) {
    if (name == "input")
      return loops.product("tf", ofGained, weight);
    if (name == "weight")
      return loops.product("vf", ofGained, input,
                           bypass.tensor ? loops.product("vf", ofZ, bypass) : nullptr);
    if (name == "bias")
      return loops.sum("v", ofZ);
    if (name == "gain")
      return loops.product("v", ofZ, gained);
    if (name == "adapter_input")
      return loops.product("tf", ofGained, adapterWeight);
    if (name == "adapter_weight")
      return loops.product("vf", ofGained, adapterInput);
    return loops.product("tf", ofZ, weight);
  };
  llvm::append_range(results,
                     llvm::map_range(op.getWrt().getAsValueRange<StringAttr>(), gradientOf));
  return results;
}

void addLossRules(Rules &rules) {
  rules.add(lowerCrossEntropy);
  rules.add(lowerCrossEntropyGrad);
  rules.add(lowerLinearCrossEntropy);
}

} // namespace graft::lowering
