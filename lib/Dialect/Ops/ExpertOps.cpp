// The rules of the ops in ExpertOps.td.

#include "OpRules.h"

#include "graft/Dialect/Ranks.h"

using namespace mlir;
using namespace graft;

static int64_t countGroups(Value offsets) { return shapeOf(offsets).front() - 1; }

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

LogicalResult SortChoicesOp::verify() {
  if (countGroups(getOffsets()) < 1)
    return emitOpError() << "needs an offset for each expert, and one more";
  if (extentOf(getChoices()) != Extent())
    return emitOpError() << "needs all tokens, not " << extentOf(getChoices()).str();
  return success();
}

/// All other tensors of `op` have a row for each token.
static LogicalResult verifyRouting(Operation *op, Value routed, Value places) {
  const Extent expected{.kind = ExtentKind::Routed, .factor = featuresOf(places)};
  if (extentOf(routed) != expected)
    return op->emitOpError() << "needs its rows to have the extent " << expected.str() << ", not "
                             << extentOf(routed).str();
  auto lacksTokens = [](Type type) { return extentOf(type) != Extent(); };
  if (llvm::count_if(op->getOperandTypes(), lacksTokens) +
          llvm::count_if(op->getResultTypes(), lacksTokens) !=
      1)
    return op->emitOpError() << "needs all tokens in each of its other tensors";
  return success();
}

LogicalResult DispatchOp::verify() { return verifyRouting(*this, getResult(), getPlaces()); }
LogicalResult CombineOp::verify() { return verifyRouting(*this, getInput(), getPlaces()); }
LogicalResult CombineWeightsGradOp::verify() {
  return verifyRouting(*this, getRouted(), getPlaces());
}

static LogicalResult verifyGroups(Operation *op, Value rows, Value offsets, int64_t experts) {
  const Extent extent = extentOf(rows);
  if (!extent.isSortedByExpert() || extent != extent.whole())
    return op->emitOpError() << "needs all rows sorted by expert, not the extent " << extent.str();
  return verifyShape(op, "offsets", offsets, {experts + 1});
}

LogicalResult GroupedMatmulOp::verify() {
  const int64_t experts = shapeOf(getWeight()).front();
  const int64_t inputs = featuresOf(getInput()), outputs = featuresOf(getResult());
  const Shape weight =
      getTransposed() ? Shape{experts, outputs, inputs} : Shape{experts, inputs, outputs};
  return success(succeeded(verifyGroups(*this, getInput(), getOffsets(), experts)) &&
                 succeeded(verifyShape(*this, "weight", getWeight(), weight)) &&
                 succeeded(verifyShape(*this, "bias", getBias(), {experts, outputs})));
}

LogicalResult GroupedWeightGradOp::verify() {
  return verifyGroups(*this, getLhs(), getOffsets(), shapeOf(getResult()).front());
}

LogicalResult GroupedSumOp::verify() {
  return verifyGroups(*this, getInput(), getOffsets(), shapeOf(getResult()).front());
}

LogicalResult AccumulateGroupedWeightGradOp::verifySymbolUses(SymbolTableCollection &symbolTable) {
  const int64_t experts = countGroups(getOffsets());
  if (failed(verifyGroups(*this, getLhs(), getOffsets(), experts)))
    return failure();
  return verifyAccumulation(*this, getSlotAttr(),
                            {experts, featuresOf(getLhs()), featuresOf(getRhs())}, symbolTable);
}

LogicalResult CountReceivedOp::verify() {
  const int64_t ranks = getMesh(*this)[Axis::Expert];
  const int64_t offsets = shapeOf(getInput()).front();
  if (ranks < 2 || offsets % ranks != 0 || offsets / ranks < 2)
    return emitOpError() << "needs the offsets of each of at least two ranks along ep";
  return verifyShape(*this, "result", getOffsets(), {ceilDiv(offsets / ranks - 1, ranks) + 1});
}

//===----------------------------------------------------------------------===//
// Derivatives
//===----------------------------------------------------------------------===//

// As in a plain matmul, the gradient that is the last use of the saved input comes first.

LogicalResult DispatchOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  emit<CombineWeightsGradOp>(adjoints, getWeights(), gradient, getInput(), getPlaces());
  emit<CombineOp>(adjoints, getInput(), gradient, getPlaces(), getWeights());
  return success();
}

LogicalResult CombineOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  emit<CombineWeightsGradOp>(adjoints, getWeights(), getInput(), gradient, getPlaces());
  emit<DispatchOp>(adjoints, getInput(), gradient, getPlaces(), getWeights());
  return success();
}

LogicalResult GroupedMatmulOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  Value input = getInput();
  adjoints.add(getAddend(), gradient);
  emit<GroupedSumOp>(adjoints, getBias(), gradient, getOffsets());
  emit<GroupedWeightGradOp>(adjoints, getWeight(), getTransposed() ? gradient : input,
                            getTransposed() ? input : gradient, getOffsets());
  emit<GroupedMatmulOp>(adjoints, input, gradient, getWeight(), getOffsets(), /*bias=*/Value(),
                        /*addend=*/Value(), !getTransposed(), /*parameter=*/StringAttr());
  return success();
}

//===----------------------------------------------------------------------===//
// Sharding
//===----------------------------------------------------------------------===//

// A row's place depends on the choices of all tokens.

void SortChoicesOp::describeSharding(ShardingRule &rule) { rule.mixesTokens = true; }

static void describeRouting(ShardingRule &rule, OperandRange weights) {
  rule.addFactor({{0, 1}, {rule.getResultTensor(0), 1}});
  rule.multiplicands = {0};
  addIfPresent(rule.multiplicands, weights);
  rule.mixesTokens = true;
}

void DispatchOp::describeSharding(ShardingRule &rule) {
  describeRouting(rule, getWeightsMutable());
}

void CombineOp::describeSharding(ShardingRule &rule) { describeRouting(rule, getWeightsMutable()); }

void CombineWeightsGradOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {1, 1}});
  rule.multiplicands = {0, 1};
  rule.mixesTokens = true;
}

void GroupedMatmulOp::describeSharding(ShardingRule &rule) {
  Factor &inputs = rule.addFactor({{0, 1}, {1, getTransposed() ? 2 : 1}});
  // The experts' inner features are split, whatever their activation is made of.
  if (getParameter() && !getInput().getDefiningOp<DispatchOp>())
    inputs.preferredGranularity = kFeatureGranularity;
  Factor &outputs = rule.addFactor({{1, getTransposed() ? 1 : 2}, {rule.getResultTensor(0), 1}});
  addIfPresent(outputs, getBiasMutable(), 1);
  addIfPresent(outputs, getAddendMutable(), 1);
  rule.multiplicands = {0};
  addIfPresent(rule.summands, getBiasMutable());
  addIfPresent(rule.summands, getAddendMutable());
}

void GroupedWeightGradOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {3, 1}});
  rule.addFactor({{1, 1}, {3, 2}});
  rule.multiplicands = {0, 1};
}

void GroupedSumOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {2, 1}});
  rule.multiplicands = {0};
}

//===----------------------------------------------------------------------===//
// Weights and costs
//===----------------------------------------------------------------------===//

/// Each of a token's rows meets one matrix, with the features of these two.
static Cost countGrouped(Value lhs, Value rhs) {
  return {.flopsPerToken =
              countWeightGrad(lhs, rhs).flopsPerToken * static_cast<double>(extentOf(lhs).factor)};
}

OperandRange GroupedMatmulOp::getMatmulWeights() { return getOperands().slice(1, 1); }
bool GroupedMatmulOp::transposesWeights() { return getTransposed(); }
SmallVector<StringAttr, 1> GroupedMatmulOp::getModulePaths() { return {}; }
Cost GroupedMatmulOp::getCost() { return countGrouped(getInput(), getResult()); }

Cost GroupedWeightGradOp::getCost() { return countGrouped(getLhs(), getRhs()); }
Cost AccumulateGroupedWeightGradOp::getCost() { return countGrouped(getLhs(), getRhs()); }
