// The loops are over tokens, a token's elements `e`, and the runs `r` of those that share a key.

#include "Masks.h"
#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

static Value lowerDropout(Frame &frame, DropoutOp op) {
  Loops &loops = frame.getLoops();
  const DropoutRate rate = getDropoutRate(op.getProbability());
  if (rate.threshold == 0)
    return loops.convert(op.getInput(), elementTypeOf(op));

  // Runs count in the whole token, wherever this rank's part begins.
  const int64_t first = op.getFirstElement().value_or(0), skipped = first % kDropoutRunElements;
  const int64_t width = countStaticElements(shapeOf(op));
  const int64_t runs = ceilDiv(skipped + width, kDropoutRunElements);
  Value keys = getMaskKeys(
      frame, op.getRows(), op.getSite(), {ShapedType::kDynamic, runs}, "tr",
      [&](const Point &at) { return at.index('r') * kDropoutRunElements + (first - skipped); });

  const Shape flat = {ShapedType::kDynamic, width};
  const Input input = {loops.reshape(op.getInput(), flat), "te"};
  Value kept = loops.map(op.getType().clone(flat), "te", input, [&](const Point &at) {
    const Scalar element = at.index('e') + skipped;
    const Scalar key = at.load(keys, {at.index('t'), element / kDropoutRunElements});
    return at[0] * getMaskFactor(rate, key, element % kDropoutRunElements);
  });
  return loops.reshape(kept, shapeOf(op));
}

void addDropoutRules(Rules &rules) { rules.add(lowerDropout); }

} // namespace graft::lowering
