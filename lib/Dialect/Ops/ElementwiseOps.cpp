// The rules of the ops in ElementwiseOps.td.

#include "OpRules.h"

#include "graft/Dialect/Functions.h"

using namespace mlir;
using namespace graft;

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

static LogicalResult verifyOperandsBroadcast(Operation *op) {
  RankedTensorType soFar = tensorTypeOf(op->getOperand(0));
  for (Value operand : op->getOperands().drop_front()) {
    std::optional<Shape> shape = broadcastShapes(soFar.getShape(), shapeOf(operand));
    if (!shape)
      return op->emitOpError() << "cannot broadcast " << soFar << " with " << operand.getType();
    soFar = soFar.clone(*shape);
  }
  return verifyShape(op, "result", op->getResult(0), soFar.getShape());
}

LogicalResult AddOp::verify() { return verifyOperandsBroadcast(*this); }
LogicalResult SubOp::verify() { return verifyOperandsBroadcast(*this); }
LogicalResult MulOp::verify() { return verifyOperandsBroadcast(*this); }
LogicalResult DivOp::verify() { return verifyOperandsBroadcast(*this); }
LogicalResult SelectOp::verify() { return verifyOperandsBroadcast(*this); }

LogicalResult graft::verifySameShapes(Operation *op) {
  ArrayRef<int64_t> expected = shapeOf(op->getOperand(0));
  for (Value operand : op->getOperands())
    if (failed(verifyShape(op, "operands", operand, expected)))
      return failure();
  for (Value result : op->getResults())
    if (failed(verifyShape(op, "result", result, expected)))
      return failure();
  return success();
}

//===----------------------------------------------------------------------===//
// Folds
//===----------------------------------------------------------------------===//

/// Commutative ops have had their constant moved to the right.
template <typename Op> static OpFoldResult foldIdentity(Op op, float identity) {
  return getScalarConstant(op.getRhs()) == identity ? foldTo(op, op.getLhs()) : nullptr;
}

OpFoldResult AddOp::fold(FoldAdaptor) { return foldIdentity(*this, 0); }
OpFoldResult SubOp::fold(FoldAdaptor) { return foldIdentity(*this, 0); }
OpFoldResult MulOp::fold(FoldAdaptor) { return foldIdentity(*this, 1); }
OpFoldResult DivOp::fold(FoldAdaptor) { return foldIdentity(*this, 1); }

OpFoldResult PowOp::fold(FoldAdaptor) {
  return getExponent() == 1 ? foldTo(*this, getInput()) : nullptr;
}

OpFoldResult CastOp::fold(FoldAdaptor) {
  // A detour through fp32 loses nothing; one through a 16-bit type rounds.
  auto widening = getInput().getDefiningOp<CastOp>();
  if (widening && elementTypeOf(getInput()).isF32() && widening.getInput().getType() == getType())
    return widening.getInput();
  return foldTo(*this, getInput());
}

OpFoldResult UnaryOp::fold(FoldAdaptor) {
  auto inner = getInput().getDefiningOp<UnaryOp>();
  if (getFunction() != Function::Neg || !inner || inner.getFunction() != Function::Neg ||
      inner.getType() != getType())
    return nullptr;
  return foldTo(*this, inner.getInput());
}

OpFoldResult DropoutOp::fold(FoldAdaptor) {
  return getProbability() == 0 ? foldTo(*this, getInput()) : nullptr;
}

//===----------------------------------------------------------------------===//
// Derivatives
//===----------------------------------------------------------------------===//

LogicalResult AddOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  adjoints.add(getLhs(), gradient);
  adjoints.add(getRhs(), gradient);
  return success();
}

LogicalResult SubOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  adjoints.add(getLhs(), gradient);
  if (adjoints.wants(getRhs()))
    adjoints.add(getRhs(), buildScaled(adjoints.getBuilder(), gradient, -1));
  return success();
}

LogicalResult MulOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  emitBroadcast<MulOp>(adjoints, getLhs(), gradient, getRhs());
  emitBroadcast<MulOp>(adjoints, getRhs(), gradient, getLhs());
  return success();
}

LogicalResult DivOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  emitBroadcast<DivOp>(adjoints, getLhs(), gradient, getRhs());
  if (adjoints.wants(getRhs())) {
    ImplicitLocOpBuilder &builder = adjoints.getBuilder();
    Value product = MulOp::create(builder, gradient.getType(), gradient, getResult());
    emitBroadcast<DivOp>(adjoints, getRhs(), buildScaled(builder, product, -1), getRhs());
  }
  return success();
}

LogicalResult SelectOp::differentiate(Adjoints &adjoints) {
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  Value gradient = adjoints.lookup(getResult());
  if (adjoints.wants(getOnPositive()))
    adjoints.add(getOnPositive(), SelectOp::create(builder, gradient.getType(), getCondition(),
                                                   gradient, buildScalar(builder, 0)));
  if (adjoints.wants(getOtherwise()))
    adjoints.add(getOtherwise(), SelectOp::create(builder, gradient.getType(), getCondition(),
                                                  buildScalar(builder, 0), gradient));
  return success();
}

LogicalResult PowOp::differentiate(Adjoints &adjoints) {
  // The general formula would be 0 * infinity at an input of zero.
  if (getExponent() == 0)
    return success();
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  Value power = PowOp::create(builder, getType(), getInput(), getExponent() - 1);
  Value slope = buildScaled(builder, power, getExponent());
  emit<MulOp>(adjoints, getInput(), adjoints.lookup(getResult()), slope);
  return success();
}

LogicalResult ClampOp::differentiate(Adjoints &adjoints) {
  emit<ClampGradOp>(adjoints, getInput(), adjoints.lookup(getResult()), getInput(), getLowerAttr(),
                    getUpperAttr());
  return success();
}

LogicalResult CastOp::differentiate(Adjoints &adjoints) {
  adjoints.add(getInput(), adjoints.lookup(getResult()));
  return success();
}

LogicalResult UnaryOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  // Its slope is constant, so the input need not be saved.
  if (getFunction() == Function::Neg)
    emit<UnaryOp>(adjoints, getInput(), Function::Neg, gradient);
  else
    emit<UnaryGradOp>(adjoints, getInput(), getFunction(), gradient, getInput());
  return success();
}

LogicalResult GatedOp::differentiate(Adjoints &adjoints) {
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  Value gradient = adjoints.lookup(getResult());
  if (!adjoints.wants(getGate())) {
    emit<GatedOp>(adjoints, getUp(), getFunction(), getGate(), gradient);
  } else if (!adjoints.wants(getUp())) {
    Value scaled = MulOp::create(builder, gradient.getType(), gradient, getUp());
    emit<UnaryGradOp>(adjoints, getGate(), getFunction(), scaled, getGate());
  } else {
    auto both = GatedGradOp::create(builder, getGate().getType(), getUp().getType(), getFunction(),
                                    gradient, getGate(), getUp());
    adjoints.add(getGate(), both.getGateGradient());
    adjoints.add(getUp(), both.getUpGradient());
  }
  return success();
}

LogicalResult DropoutOp::differentiate(Adjoints &adjoints) {
  emit<DropoutOp>(adjoints, getInput(), adjoints.lookup(getResult()), getRows(), getProbability(),
                  getSite(), getFirstElementAttr());
  return success();
}

//===----------------------------------------------------------------------===//
// Sharding
//===----------------------------------------------------------------------===//

static void describeSum(ShardingRule &rule) {
  rule.addBroadcastFactors();
  rule.summands = {0, 1};
}

/// An activation stands between two products, which need no exchange if it is split.
static void describeActivation(ShardingRule &rule, Function function,
                               ArrayRef<unsigned> multiplicands) {
  describeMap(rule, multiplicands);
  if (isActivation(function) && hasTokenDim(rule.getTensor(0).getType()) &&
      rule.factors.size() == 1)
    rule.factors.front().preferredGranularity = kFeatureGranularity;
}

void AddOp::describeSharding(ShardingRule &rule) { describeSum(rule); }
void SubOp::describeSharding(ShardingRule &rule) { describeSum(rule); }
void MulOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0, 1}); }
void DivOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void SelectOp::describeSharding(ShardingRule &rule) { describeMap(rule, {}); }
void PowOp::describeSharding(ShardingRule &rule) { describeMap(rule, {}); }
void ClampOp::describeSharding(ShardingRule &rule) { describeMap(rule, {}); }
void ClampGradOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void CastOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void UnaryGradOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void GatedGradOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void GatedOp::describeSharding(ShardingRule &rule) { describeActivation(rule, getFunction(), {1}); }

void UnaryOp::describeSharding(ShardingRule &rule) {
  describeActivation(rule, getFunction(), {});
  if (getFunction() == Function::Neg)
    rule.multiplicands = {0};
}

void DropoutOp::describeSharding(ShardingRule &rule) {
  rule.multiplicands = {0};
  // Only then is a rank's part one run of each token's elements.
  if (shapeOf(getInput()).size() > 1)
    rule.addFactor({{0, 1}, {rule.getResultTensor(0), 1}}).needsIntervals = true;
}

void DropoutOp::adaptToRank(Operation *local, int64_t rank) {
  if (std::optional<int64_t> first = findFirstIndex(getInput(), 1, rank))
    cast<DropoutOp>(local).setFirstElement(*first *
                                           countStaticElements(shapeOf(getInput()).drop_front(2)));
}
