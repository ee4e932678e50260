// The loops are over the token `t`, the head `h` and its features `d`.

#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

static Results lowerRotaryTable(Loops &loops, RotaryTableOp op) {
  Value angles = loops.map("td", {{op.getPositions(), "t"}, {op.getFrequencies(), "d"}},
                           [](const Point &at) { return at[0].toFloat() * at[1]; });
  const Input angle = {angles, "td"};
  return {loops.map("td", angle, [&](const Point &at) { return at[0].cos() * op.getScale(); }),
          loops.map("td", angle, [&](const Point &at) { return at[0].sin() * op.getScale(); })};
}

static Value lowerRope(Loops &loops, RopeOp op) {
  const int64_t half = shapeOf(op.getCos()).back();
  const Value halves[] = {loops.slice(op.getInput(), 2, 0, half),
                          loops.slice(op.getInput(), 2, half, half)};
  Value result = loops.convert(op.getInput(), elementTypeOf(op));
  for (int64_t own : {0, 1}) {
    const Input inputs[] = {
        {halves[own], "thd"}, {op.getCos(), "td"}, {halves[1 - own], "thd"}, {op.getSin(), "td"}};
    Value turned = loops.map("thd", inputs, [&](const Point &at) {
      const Scalar kept = at[0] * at[1], crossed = at[2] * at[3];
      return (own == 0) == op.getInverse() ? kept + crossed : kept - crossed;
    });
    result = loops.insert(turned, result, 2, own * half);
  }
  return result;
}

void addRotaryRules(Rules &rules) {
  rules.add(lowerRotaryTable);
  rules.add(lowerRope);
}

} // namespace graft::lowering
