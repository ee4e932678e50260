// The rules of the ops in AttentionOps.td.

#include "HeadGroups.h"

using namespace mlir;
using namespace graft;

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

static LogicalResult refuseSharing(Operation *op, int64_t keyHeads, int64_t heads) {
  return op->emitOpError() << "cannot share " << keyHeads << " key-value heads among " << heads
                           << " query heads";
}

template <typename Op> static LogicalResult verifyAttention(Op op) {
  if (!hasKeyHeadsFor(op, op.getQuery()))
    return refuseSharing(op, headsOf(op.getKey()), headsOf(op.getQuery()));
  if (op.getBias() && op.getSoftcap().value_or(0) != 0)
    return op.emitOpError() << "cannot have both a bias and a softcap";
  return success();
}

LogicalResult AttentionOp::verify() { return verifyAttention(*this); }

LogicalResult AttentionGradOp::verify() {
  if (failed(verifyAttention(*this)))
    return failure();
  return verifyGradients(*this, getWrt(), getGradients(), getGradientCandidates());
}

static LogicalResult verifyKeysDim(Operation *op, Value scores) {
  if (shapeOf(scores).back() < 2)
    return op->emitOpError() << "needs a last dim of at least 2 to stand for the keys, not "
                             << scores.getType();
  return success();
}

/// `shared` are the keys or the values.
static LogicalResult verifyScores(Operation *op, Value scores, Value shared) {
  if (shapeOf(scores)[1] % shapeOf(shared)[1] != 0)
    return refuseSharing(op, shapeOf(shared)[1], shapeOf(scores)[1]);
  return verifyKeysDim(op, scores);
}

LogicalResult ScoresOp::verify() { return verifyScores(*this, getResult(), getKey()); }
LogicalResult MixOp::verify() { return verifyScores(*this, getWeights(), getValue()); }
LogicalResult ByKeyOp::verify() { return verifyKeysDim(*this, getResult()); }

LogicalResult ByDistanceOp::verify() {
  if (getValues().size() != getStarts().size() + 1)
    return emitOpError() << "needs " << getStarts().size() + 1 << " values for its starts, not "
                         << getValues().size();
  if (llvm::adjacent_find(getStarts(), std::greater_equal<>()) != getStarts().end())
    return emitOpError() << "needs starts that ascend strictly";
  if (llvm::any_of(getValues(), [](float value) { return std::isnan(value); }))
    return emitOpError() << "cannot have a value that is NaN";
  return verifyKeysDim(*this, getResult());
}

//===----------------------------------------------------------------------===//
// Derivatives
//===----------------------------------------------------------------------===//

/// A sink takes the share exp(sink - logsumexp) of each softmax, and so of the result.
static void differentiateSinks(AttentionOp op, Adjoints &adjoints) {
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  const RankedTensorType perQuery = op.getLogsumexp().getType();
  Shape column(perQuery.getShape());
  column.push_back(1);
  Value products = MulOp::create(builder, perQuery.clone(shapeOf(op.getResult())),
                                 adjoints.lookup(op.getResult()), op.getResult());
  Value dots = SumOp::create(builder, perQuery.clone(column), products);
  dots = ReshapeOp::create(builder, perQuery, dots);
  Value gaps = SubOp::create(builder, perQuery, op.getSinks(), op.getLogsumexp());
  Value shares = UnaryOp::create(builder, perQuery, Function::Exp, gaps);
  adjoints.add(op.getSinks(),
               buildScaled(builder, MulOp::create(builder, perQuery, shares, dots), -1));
}

LogicalResult AttentionOp::differentiate(Adjoints &adjoints) {
  if (failed(requireNoGradient(*this, adjoints, getLogsumexp())))
    return failure();
  if (adjoints.wants(getBias()))
    return emitOpError() << "has no derivative rule for its bias";
  if (adjoints.wants(getSinks()))
    differentiateSinks(*this, adjoints);
  const auto [names, wanted] =
      findWanted(adjoints, {{"query", getQuery()}, {"key", getKey()}, {"value", getValue()}});
  if (wanted.empty())
    return success();
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  auto backward = AttentionGradOp::create(
      builder, ValueRange(wanted).getTypes(), adjoints.lookup(getResult()), getQuery(), getKey(),
      getValue(), getResult(), getLogsumexp(), getRows(), getBias(), names, getScale(), getWindow(),
      getProbability(), getSite(), getFirstHeadAttr(), getGroupAttr(), getSoftcapAttr(),
      getRoundWeights(), getChunkAttr());
  for (auto [operand, gradient] : llvm::zip(wanted, backward.getGradients()))
    adjoints.add(operand, gradient);
  return success();
}

//===----------------------------------------------------------------------===//
// Sharding
//===----------------------------------------------------------------------===//

void AttentionOp::describeSharding(ShardingRule &rule) {
  describeHeadGroups(*this, rule, getQuery()).preferredGranularity = 1;
}

void AttentionOp::adaptToRank(Operation *local, int64_t rank) {
  adaptHeadGroups(*this, getQuery(), local, rank);
}

void AttentionGradOp::describeSharding(ShardingRule &rule) {
  describeHeadGroups(*this, rule, getQuery());
}

void AttentionGradOp::adaptToRank(Operation *local, int64_t rank) {
  adaptHeadGroups(*this, getQuery(), local, rank);
}

//===----------------------------------------------------------------------===//
// Heads and costs
//===----------------------------------------------------------------------===//

int64_t AttentionOp::countHeads() { return shapeOf(getQuery())[1]; }
int64_t AttentionGradOp::countHeads() { return shapeOf(getQuery())[1]; }

/// Of so many matmuls over the features of the keys, and so many over those of the values.
template <typename Op> static Cost countAttention(Op op, int64_t overKeys, int64_t overValues) {
  const int64_t features =
      overKeys * shapeOf(op.getKey())[2] + overValues * shapeOf(op.getValue())[2];
  int64_t window = op.getWindow();
  // A token sees half of its chunk on average.
  if (const int64_t chunk = op.getChunk().value_or(0); chunk != 0)
    window = std::min(window == 0 ? chunk : window, chunk / 2 + 1);
  return {.flopsPerPair = 2 * static_cast<double>(op.countHeads()) * static_cast<double>(features),
          .window = window};
}

Cost AttentionOp::getCost() { return countAttention(*this, 1, 1); }

/// The first of its five matmuls computes the scores again.
Cost AttentionGradOp::getCost() {
  Cost cost = countAttention(*this, 3, 2);
  cost.repeatedShare = countAttention(*this, 1, 0).flopsPerPair / cost.flopsPerPair;
  return cost;
}
