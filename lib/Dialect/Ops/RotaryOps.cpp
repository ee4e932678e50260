// The rules of the ops in RotaryOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

LogicalResult RopeOp::verify() {
  int64_t headSize = featuresOf(getInput());
  if (headSize % 2 != 0)
    return emitOpError() << "needs an even head size, not " << headSize;
  const int64_t room = (headSize - getStart()) / 2;
  if (room < 1)
    return emitOpError() << "has no pair from " << getStart() << " in a head of " << headSize;
  return verifyShape(*this, "tables", getCos(),
                     {ShapedType::kDynamic, std::min(featuresOf(getCos()), room)});
}

LogicalResult RopeOp::differentiate(Adjoints &adjoints) {
  if (adjoints.wants(getCos()) || adjoints.wants(getSin()))
    return emitOpError() << "has no derivative rule for its tables";
  emit<RopeOp>(adjoints, getInput(), adjoints.lookup(getResult()), getCos(), getSin(),
               !getInverse(), getInterleaved(), getStart());
  return success();
}

void RotaryTableOp::describeSharding(ShardingRule &) {}

void RopeOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {rule.getResultTensor(0), 1}});
  rule.multiplicands = {0};
}
