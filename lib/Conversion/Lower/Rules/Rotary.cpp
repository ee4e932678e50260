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
  const int64_t heads = shapeOf(op.getInput())[1], pairs = shapeOf(op.getCos()).back();
  // The two members of a pair get a dim of their own, `m`.
  const StringRef dims = op.getInterleaved() ? "thdm" : "thmd";
  const auto memberDim = static_cast<int64_t>(dims.find('m'));
  Shape shape = {ShapedType::kDynamic, heads, pairs, pairs};
  shape[memberDim] = 2;
  Value part = loops.reshape(loops.slice(op.getInput(), 2, op.getStart(), 2 * pairs), shape);
  const Value members[] = {loops.slice(part, memberDim, 0, 1), loops.slice(part, memberDim, 1, 1)};
  part = loops.convert(part, elementTypeOf(op));
  for (int64_t own : {0, 1}) {
    const Input inputs[] = {{members[own], dims.str()},
                            {op.getCos(), "td"},
                            {members[1 - own], dims.str()},
                            {op.getSin(), "td"}};
    Value turned = loops.map(dims, inputs, [&](const Point &at) {
      const Scalar kept = at[0] * at[1], crossed = at[2] * at[3];
      return (own == 0) == op.getInverse() ? kept + crossed : kept - crossed;
    });
    part = loops.insert(turned, part, memberDim, own);
  }
  return loops.insert(loops.reshape(part, {ShapedType::kDynamic, heads, 2 * pairs}),
                      loops.convert(op.getInput(), elementTypeOf(op)), 2, op.getStart());
}

void addRotaryRules(Rules &rules) {
  rules.add(lowerRotaryTable);
  rules.add(lowerRope);
}

} // namespace graft::lowering
