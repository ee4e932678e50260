// The loops are over the query's token `t`, the key's token `s`, the key-value head `h`, the query
// head `g` within its group, and the features `d` of a key or a value.

#include "Masks.h"
#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

namespace {

/// Splits the query heads, in dim 1, by the key-value head that they share. A rank that has only
/// some of a group's heads fills the group with heads of zeros, which add nothing to any gradient.
class HeadGroups {
public:
  template <typename Op>
  HeadGroups(Loops &loops, Op op)
      : loops(loops), heads(shapeOf(op.getQuery())[1]), keyHeads(shapeOf(op.getKey())[1]),
        size(keyHeads == 1 ? heads : op.getGroup().value_or(heads / keyHeads)),
        firstHead(op.getFirstHead().value_or(0)),
        missing(keyHeads != 1 && op.getGroup() ? firstHead % size : 0) {}

  Shape getShape() const { return {ShapedType::kDynamic, keyHeads, size}; }

  /// Among the heads of all ranks.
  Scalar getHead(const Point &at) const {
    const Scalar first = at.index('h') * size + (firstHead - missing);
    return first + at.index('g');
  }

  Value split(Value tensor, int64_t dim = 1) const {
    Shape shape(shapeOf(tensor));
    shape[dim] = keyHeads * size;
    if (shape[dim] != heads)
      tensor = loops.insert(tensor, loops.fill(tensorTypeOf(tensor).clone(shape), 0), dim, missing);
    shape[dim] = size;
    shape.insert(shape.begin() + dim, keyHeads);
    return loops.reshape(tensor, shape);
  }

  Value join(Value grouped, Value like) const {
    Shape shape(shapeOf(like));
    shape[1] = keyHeads * size;
    Value joined = loops.reshape(grouped, shape);
    if (shape[1] != heads)
      joined = loops.slice(joined, 1, missing, heads);
    return loops.convert(joined, elementTypeOf(like));
  }

private:
  Loops &loops;
  int64_t heads, keyHeads, size, firstHead;
  /// The first group's heads that earlier ranks have.
  int64_t missing;
};

} // namespace

/// What dropout multiplies each probability by. Null if it is off.
template <typename Op>
static Value getAttentionMask(Frame &frame, Op op, const HeadGroups &groups) {
  const DropoutRate rate = getDropoutRate(op.getProbability());
  if (rate.threshold == 0)
    return nullptr;
  Value keys = getMaskKeys(frame, op.getRows(), op.getSite(), groups.getShape(), "thg",
                           [&](const Point &at) { return groups.getHead(at); });
  return frame.getLoops().map("thgs", {{keys, "thg"}, {loweredFormOf(op.getRows()), "s"}},
                              [&](const Point &at) { return getMaskFactor(rate, at[0], at[1]); });
}

static Input applyMask(Loops &loops, Value weights, Value mask) {
  if (mask)
    weights = loops.map("thgs", {{weights, "thgs"}, {mask, "thgs"}},
                        [](const Point &at) { return at[0] * at[1]; });
  return {weights, "thgs"};
}

/// Scaled, and capped or biased.
template <typename Op>
static Value getScores(Loops &loops, Op op, const HeadGroups &groups, Value query) {
  const Input products = {loops.product("thgs", {query, "thgd"}, {op.getKey(), "shd"}), "thgs"};
  if (op.getBias())
    return loops.map("thgs", {products, {groups.split(op.getBias()), "shg"}},
                     [&](const Point &at) { return at[0] * op.getScale() + at[1]; });
  return loops.map("thgs", products, [&](const Point &at) {
    return softCap(at[0] * op.getScale(), op.getSoftcap().value_or(0));
  });
}

template <typename Op> static Value maskScores(Loops &loops, Op op, Value scores) {
  Value positions = loweredFormOf(op.getRows());
  return loops.map("thgs", {{scores, "thgs"}, {positions, "t"}}, [&](const Point &at) {
    const Scalar token = at.index('t');
    const Scalar distance = token - at.index('s');
    Scalar isVisible = 0 <= distance;
    isVisible = both(isVisible, distance <= at[1]);
    if (op.getWindow() != 0)
      isVisible = both(isVisible, distance < op.getWindow());
    // Positions have 32 bits, and no longer chunk would end.
    if (const int64_t chunk = op.getChunk().value_or(INT32_MAX); chunk < INT32_MAX)
      isVisible = both(isVisible, distance <= at[1] % chunk);
    return select(isVisible, at[0], -kInfinity);
  });
}

static Value getProbabilities(Loops &loops, Value masked, Value logSumExp) {
  return loops.map("thgs", {{masked, "thgs"}, {logSumExp, "thg"}},
                   [](const Point &at) { return (at[0] - at[1]).exp(); });
}

static Results lowerAttention(Frame &frame, AttentionOp op) {
  Loops &loops = frame.getLoops();
  const HeadGroups groups(loops, op);
  Value masked = maskScores(loops, op, getScores(loops, op, groups, groups.split(op.getQuery())));
  const LogSumExp parts = getLogSumExp(loops, masked);
  Value logSumExp = loops.map("thg", {{parts.largest, "thg"}, {parts.logTotal, "thg"}},
                              [](const Point &at) { return at[0] + at[1]; });
  if (op.getSinks())
    logSumExp = loops.map("thg", {{logSumExp, "thg"}, {groups.split(op.getSinks(), 0), "hg"}},
                          [](const Point &at) {
                            const Scalar larger = max(at[0], at[1]);
                            return larger + ((at[0] - larger).exp() + (at[1] - larger).exp()).log();
                          });
  Value probabilities = getProbabilities(loops, masked, logSumExp);
  const Input kept = applyMask(loops, probabilities, getAttentionMask(frame, op, groups));
  Value mixed = loops.product("thgd", kept, {op.getValue(), "shd"});
  return {groups.join(mixed, op.getResult()), groups.join(logSumExp, op.getLogsumexp())};
}

static Results lowerAttentionGrad(Frame &frame, AttentionGradOp op) {
  Loops &loops = frame.getLoops();
  const HeadGroups groups(loops, op);
  const Input query = {groups.split(op.getQuery()), "thgd"};
  const Input gradient = {groups.split(op.getGradient()), "thgd"};
  Value scores = getScores(loops, op, groups, query.tensor);
  Value masked = maskScores(loops, op, scores);
  Value probabilities = getProbabilities(loops, masked, groups.split(op.getLogsumexp()));
  Value mask = getAttentionMask(frame, op, groups);

  Value slopes;
  auto ofScores = [&]() -> Input {
    if (slopes)
      return {slopes, "thgs"};
    const Input inputs[] = {
        applyMask(loops, loops.product("thgs", gradient, {op.getValue(), "shd"}), mask),
        {loops.product("thg", gradient, {groups.split(op.getOutput()), "thgd"}), "thg"},
        {probabilities, "thgs"},
        {scores, "thgs"}};
    slopes = loops.map("thgs", inputs, [&](const Point &at) {
      const Scalar ofCapped = (at[0] - at[1]) * at[2] * op.getScale();
      return ofCapped * softCapSlope(at[3], op.getSoftcap().value_or(0));
    });
    return {slopes, "thgs"};
  };

  Results results;
  for (auto [name, result] :
       llvm::zip(op.getWrt().getAsValueRange<StringAttr>(), op.getGradients())) {
    if (name == "query") {
      results.push_back(
          groups.join(loops.product("thgd", ofScores(), {op.getKey(), "shd"}), result));
      continue;
    }
    Value sum = name == "key"
                    ? loops.product("shd", ofScores(), query)
                    : loops.product("shd", applyMask(loops, probabilities, mask), gradient);
    results.push_back(loops.convert(sum, elementTypeOf(result)));
  }
  return results;
}

void addAttentionRules(Rules &rules) {
  rules.add(lowerAttention);
  rules.add(lowerAttentionGrad);
}

} // namespace graft::lowering
