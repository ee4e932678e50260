// The rules of the ops in MatmulOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

LogicalResult LinearOp::verify() {
  int64_t out = featuresOf(getResult());
  return success(
      succeeded(verifyShape(*this, "weight", getWeight(), {out, featuresOf(getInput())})) &&
      succeeded(verifyShape(*this, "bias", getBias(), {out})) &&
      succeeded(verifyAddend(*this, getAddend())));
}

LogicalResult MatmulOp::verify() {
  if (failed(verifyAddend(*this, getAddend())))
    return failure();
  return verifyShape(*this, "weight", getWeight(),
                     {featuresOf(getInput()), featuresOf(getResult())});
}

LogicalResult WeightGradOp::verify() {
  return verifyShape(*this, "result", getResult(), {featuresOf(getLhs()), featuresOf(getRhs())});
}

LogicalResult SquaredNormsOp::verify() {
  if (failed(verifyStaticDim(*this, getWeight(), getDim())))
    return failure();
  ArrayRef<int64_t> shape = shapeOf(getWeight());
  int64_t rank = featuresOf(getLeft());
  return success(succeeded(verifyShape(*this, "left factor", getLeft(), {shape[0], rank})) &&
                 succeeded(verifyShape(*this, "right factor", getRight(), {rank, shape[1]})) &&
                 succeeded(verifyShape(*this, "result", getResult(), {shape[1 - getDim()]})));
}

SmallVector<Value, 2> LinearOp::getOverwritableOperands(unsigned) { return {getAddend()}; }
SmallVector<Value, 2> MatmulOp::getOverwritableOperands(unsigned) { return {getAddend()}; }

//===----------------------------------------------------------------------===//
// Derivatives
//===----------------------------------------------------------------------===//

// In both products the weight's gradient comes first. It is the last use of the saved input, whose
// memory the input's gradient can then take.

LogicalResult LinearOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  adjoints.add(getAddend(), gradient);
  adjoints.add(getBias(), gradient);
  emit<WeightGradOp>(adjoints, getWeight(), gradient, getInput());
  emit<MatmulOp>(adjoints, getInput(), gradient, getWeight(), /*addend=*/Value(),
                 /*module=*/StringAttr());
  return success();
}

LogicalResult MatmulOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  adjoints.add(getAddend(), gradient);
  emit<WeightGradOp>(adjoints, getWeight(), getInput(), gradient);
  if (adjoints.wants(getInput()))
    adjoints.add(getInput(), buildLinear(adjoints.getBuilder(), gradient, getWeight()));
  return success();
}

//===----------------------------------------------------------------------===//
// Sharding
//===----------------------------------------------------------------------===//

void LinearOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {1, 1}});
  Factor &outputs = rule.addFactor({{1, 0}, {rule.getResultTensor(0), 1}});
  addIfPresent(outputs, getBiasMutable(), 0);
  addIfPresent(outputs, getAddendMutable(), 1);
  rule.multiplicands = {0};
  addIfPresent(rule.summands, getBiasMutable());
  addIfPresent(rule.summands, getAddendMutable());
}

void MatmulOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {1, 0}});
  addIfPresent(rule.addFactor({{1, 1}, {rule.getResultTensor(0), 1}}), getAddendMutable(), 1);
  rule.multiplicands = {0};
  addIfPresent(rule.summands, getAddendMutable());
}

void WeightGradOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {2, 0}});
  rule.addFactor({{1, 1}, {2, 1}});
  rule.multiplicands = {0, 1};
}

void SquaredNormsOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 0}, {1, 0}});
  rule.addFactor({{0, 1}, {2, 1}});
  rule.factors[1 - getDim()].dims.push_back({.tensor = rule.getResultTensor(0), .dim = 0});
}
