// linalg cannot compact a tensor, so all tokens stay where they are, as if none had been pruned.
// Zeros in the place of the others would make NaN in an op such as a normalization.

#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

static Value lowerSelectTokens(Loops &, SelectTokensOp op) { return op.getInput(); }

static Value lowerSpreadTokens(Loops &loops, SpreadTokensOp op) {
  const std::string dims = dimsOf(op.getType());
  return loops.map(op.getType(), dims, {{op.getInput(), dims}, {op.getLabels(), dims.substr(0, 1)}},
                   [](const Point &at) { return select(at[1] < 0, 0, at[0]); });
}

void addSelectionRules(Rules &rules) {
  rules.add(lowerSelectTokens);
  rules.add(lowerSpreadTokens);
}

} // namespace graft::lowering
