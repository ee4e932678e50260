// The rules of the ops in ChoiceOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

/// `chosen` must be like `all`, but for its last dim.
static LogicalResult verifyChoice(Operation *op, Value all, Value chosen) {
  if (shapeOf(chosen).size() < 2 || shapeOf(all).drop_back() != shapeOf(chosen).drop_back())
    return op->emitOpError() << "chooses along a last, static dim, so " << all.getType() << " and "
                             << chosen.getType() << " must have one, and differ only there";
  return success();
}

LogicalResult TopKOp::verify() {
  if (failed(verifyChoice(*this, getInput(), getIndices())))
    return failure();
  if (featuresOf(getIndices()) > featuresOf(getInput()))
    return emitOpError() << "cannot choose " << featuresOf(getIndices()) << " of "
                         << featuresOf(getInput());
  return success();
}

LogicalResult GatherOp::verify() {
  if (shapeOf(getInput()).empty())
    return emitOpError() << "cannot choose from a scalar";
  const bool isVector = shapeOf(getInput()).size() == 1 && !hasTokenDim(getInput().getType());
  return verifyChoice(*this, isVector ? getResult() : getInput(), getIndices());
}

LogicalResult ScatterOp::verify() { return verifyChoice(*this, getResult(), getIndices()); }

LogicalResult GatherOp::differentiate(Adjoints &adjoints) {
  if (!adjoints.wants(getInput()))
    return success();
  // A vector's gradient is then summed over the tokens.
  Shape shape(shapeOf(getIndices()));
  shape.back() = featuresOf(getInput());
  Type type = getType().clone(shape, Adjoints::getGradientType(getInput()).getElementType());
  adjoints.add(getInput(), ScatterOp::create(adjoints.getBuilder(), type,
                                             adjoints.lookup(getResult()), getIndices()));
  return success();
}

LogicalResult ScatterOp::differentiate(Adjoints &adjoints) {
  emit<GatherOp>(adjoints, getInput(), adjoints.lookup(getResult()), getIndices());
  return success();
}

// These are narrow, so ranks divide only their tokens.

void TopKOp::describeSharding(ShardingRule &) {}
void GatherOp::describeSharding(ShardingRule &rule) { rule.multiplicands = {0}; }
void ScatterOp::describeSharding(ShardingRule &rule) { rule.multiplicands = {0}; }
