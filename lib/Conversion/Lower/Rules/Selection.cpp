// linalg cannot compact a tensor, so the selected tokens keep their places, among zeros. No op can
// tell: those on selected tokens treat each alone, and the runtime pads them with zeros too.

#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

template <typename Op> static Value lowerSelection(Loops &loops, Op op) {
  const std::string dims = dimsOf(op.getType());
  return loops.map(op.getType(), dims, {{op.getInput(), dims}, {op.getLabels(), dims.substr(0, 1)}},
                   [](const Point &at) { return select(at[1] < 0, 0, at[0]); });
}

void addSelectionRules(Rules &rules) {
  rules.add(lowerSelection<SelectTokensOp>);
  rules.add(lowerSelection<SpreadTokensOp>);
}

} // namespace graft::lowering
