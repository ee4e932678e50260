// The rules of the ops in MatmulOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

LogicalResult SquaredNormsOp::verify() {
  if (failed(verifyStaticDim(*this, getWeight(), getDim())))
    return failure();
  return verifyShape(*this, "result", getResult(), {shapeOf(getWeight())[1 - getDim()]});
}

//===----------------------------------------------------------------------===//
// Derivatives
//===----------------------------------------------------------------------===//

// In both matmuls the weight's gradient comes first. It is the last use of the saved input, whose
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

//===----------------------------------------------------------------------===//
// Weights and costs
//===----------------------------------------------------------------------===//

static SmallVector<StringAttr, 1> listPath(StringAttr path) {
  return SmallVector<StringAttr, 1>(path ? 1 : 0, path);
}

OperandRange LinearOp::getMatmulWeights() { return getOperands().slice(1, 1); }
bool LinearOp::transposesWeights() { return true; }
SmallVector<StringAttr, 1> LinearOp::getModulePaths() { return listPath(getModuleAttr()); }
Cost LinearOp::getCost() { return countMatmuls(getMatmulWeights()); }

OperandRange MatmulOp::getMatmulWeights() { return getOperands().slice(1, 1); }
bool MatmulOp::transposesWeights() { return false; }
SmallVector<StringAttr, 1> MatmulOp::getModulePaths() { return listPath(getModuleAttr()); }
Cost MatmulOp::getCost() { return countMatmuls(getMatmulWeights()); }

Cost WeightGradOp::getCost() { return countWeightGrad(getLhs(), getRhs()); }
