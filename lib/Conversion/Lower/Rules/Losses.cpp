// The loops are over tokens, the vocabulary, and the features that go into the head.

#include "Grid.h"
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
  /// The logits are those from entry `first` of a vocabulary of `entries`.
  template <typename Op>
  CrossEntropy(Loops &loops, Op op, Value logits, int64_t first = 0,
               std::optional<int64_t> entries = std::nullopt)
      : loops(loops), logits(logits), labels(op.getLabels()), parts(getLogSumExp(loops, logits)),
        first(first), classes(static_cast<double>(entries.value_or(shapeOf(logits).back()))),
        smoothing(op.getLabelSmoothing().value_or(0)), zLoss(op.getZLoss().value_or(0)) {}

  /// Vocabulary parallelism: the ranks trade five numbers a token, and each combines them all.
  void joinRanks(Frame &frame) {
    const Value own[] = {parts.largest, parts.logTotal, getChosen(), getSums(), getEarlier()};
    auto type = tensorTypeOf(logits).clone({1, ShapedType::kDynamic, std::ssize(own)});
    const auto inputs = llvm::map_to_vector<5>(own, [](Value it) { return Input{it, "t"}; });
    Value stacked = loops.map(type, "rtm", inputs, [&](const Point &at) {
      const Scalar place = at.index('m');
      Scalar number = at[0];
      for (size_t input = 1; input < inputs.size(); ++input)
        number = select(isEqual(place, input), at[input], number);
      return number;
    });
    Value all = buildOnGrid(frame, Collective::AllGather, Axis::Tensor, stacked);
    auto ofRanks = [&](int64_t place) { return Input{loops.slice(all, 2, place, 1), "rt0"}; };

    const Input largest = ofRanks(0);
    parts.largest = loops.largest("t", largest);
    Value total = loops.sum("t", {largest, ofRanks(1), {parts.largest, "t"}}, [](const Point &at) {
      const Scalar term = (at[0] - at[2] + at[1]).exp();
      return select(isEqual(at[0], -kInfinity), 0, term);
    });
    parts.logTotal = loops.map("t", Input{total, "t"}, [](const Point &at) { return at[0].log(); });
    chosen = loops.sum("t", ofRanks(2));
    sums = loops.sum("t", ofRanks(3));
    earlier = loops.largest("t", ofRanks(4));
  }

  /// `dims` is `t`, or empty for their sum.
  Value getLosses(StringRef dims) {
    const Input inputs[] = {{labels, "t"},
                            {parts.largest, "t"},
                            {parts.logTotal, "t"},
                            {getChosen(), "t"},
                            {smoothing != 0 ? getSums() : nullptr, "t"}};
    auto lossOf = [&](const Point &at) {
      const Scalar &label = at[0], &largest = at[1], &logTotal = at[2];
      Scalar loss = largest - at[3] + logTotal;
      // A term that is off is left out, since a logit may be minus infinity.
      if (smoothing != 0)
        loss = loss + (at[3] - at[4] / classes) * smoothing;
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
    const Input inputs[] = {
        {labels, "t"}, {parts.largest, "t"}, {getEarlier(), "t"}, {getChosen(), "t"}};
    return loops.map("t", inputs, [&](const Point &at) {
      const Scalar leads = select(both(at[1] <= at[3], at[2] < at[3]), 1, 0);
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
      slope =
          slope - select(isEqual(at.index('v') + first, label), 1 - smoothing + uniform, uniform);
      slope = slope * at[4];
      return select(label < 0, 0, slope);
    });
  }

private:
  /// The label's logit.
  Value getChosen() {
    if (!chosen)
      chosen = loops.map("t", Input{labels, "t"}, [&](const Point &at) {
        return loadIfHeld(at[0] - first, shapeOf(logits).back(), [&](const Scalar &entry) {
          return at.load(logits, {at.index('t'), entry});
        });
      });
    return chosen;
  }

  Value getSums() {
    if (!sums)
      sums = loops.sum("t", {logits, "tv"});
    return sums;
  }

  /// The largest logit before the label's.
  Value getEarlier() {
    if (earlier)
      return earlier;
    Value before = loops.map("tv", {{logits, "tv"}, {labels, "t"}}, [&](const Point &at) {
      return select(at.index('v') + first < at[1], at[0], -kInfinity);
    });
    return earlier = loops.largest("t", {before, "tv"});
  }

  Loops &loops;
  Value logits, labels;
  LogSumExp parts;
  /// Each is built when it is first needed.
  Value chosen, sums, earlier;
  int64_t first;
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
static Results lowerLinearCrossEntropy(Frame &frame, LinearCrossEntropyOp op) {
  Loops &loops = frame.getLoops();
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
  CrossEntropy loss(loops, op, logits, op.getFirstIndex().value_or(0), op.getEntries());
  if (op.getEntries())
    loss.joinRanks(frame);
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

/// The tokens `t` and `s` are of one sequence if their positions lead back to the same start.
static Value lowerSequenceMean(Loops &loops, SequenceMeanOp op) {
  Value positions = loweredFormOf(op.getRows());
  auto sumOverSequence = [&](StringRef dims, const Input &terms) {
    return loops.sum(dims, {{positions, "t"}, {positions, "s"}, terms}, [](const Point &at) {
      const Scalar start = at.index('t') - at[0];
      return select(isEqual(at.index('s') - at[1], start), at[2], 0);
    });
  };
  Value sums = sumOverSequence("tf", {op.getInput(), "sf"});
  Value lengths = sumOverSequence("t", {nullptr, "s", 1});
  return loops.map(op.getType(), "tf", {{sums, "tf"}, {lengths, "t"}},
                   [](const Point &at) { return at[0] / at[1]; });
}

void addLossRules(Rules &rules) {
  rules.add(lowerSequenceMean);
  rules.add(lowerCrossEntropy);
  rules.add(lowerCrossEntropyGrad);
  rules.add(lowerLinearCrossEntropy);
}

} // namespace graft::lowering
