// Where tensors lie is left to the next compiler, so copies to and from the device vanish.

#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

template <typename Op> static Value lowerCopy(Loops &, Op op) { return op->getOperand(0); }

void addMemoryRules(Rules &rules) {
  rules.add(lowerCopy<OffloadOp>);
  rules.add(lowerCopy<FetchOp>);
  rules.add(lowerCopy<AwaitOp>);
}

} // namespace graft::lowering
