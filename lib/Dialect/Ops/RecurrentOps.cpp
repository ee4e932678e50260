// The rules of the ops in RecurrentOps.td.

#include "HeadGroups.h"

#include "graft/Support/Recurrence.h"

using namespace mlir;
using namespace graft;

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

template <typename Op> static LogicalResult verifyTaps(Op op, Value weight) {
  if (shapeOf(weight).back() > kMaxConvTaps || op.getDilation() > kMaxConvDilation)
    return op.emitOpError() << "can have at most " << kMaxConvTaps << " taps, and a dilation of "
                            << kMaxConvDilation;
  return success();
}

LogicalResult CausalConvOp::verify() { return verifyTaps(*this, getWeight()); }
LogicalResult CausalConvGradOp::verify() { return verifyTaps(*this, getResult()); }

template <typename Op> static LogicalResult verifyLinearAttention(Op op) {
  if (!hasKeyHeadsFor(op, op.getValue()))
    return op.emitOpError() << "cannot share " << headsOf(op.getKey()) << " key heads among "
                            << headsOf(op.getValue()) << " value heads";
  if (std::max(shapeOf(op.getKey()).back(), shapeOf(op.getValue()).back()) > kMaxStateSide)
    return op.emitOpError() << "can have heads of at most " << kMaxStateSide << " features";
  return success();
}

LogicalResult LinearAttentionOp::verify() { return verifyLinearAttention(*this); }

LogicalResult LinearAttentionGradOp::verify() {
  if (failed(verifyLinearAttention(*this)))
    return failure();
  return verifyGradients(*this, getWrt(), getGradients(), getGradientCandidates());
}

//===----------------------------------------------------------------------===//
// Derivatives
//===----------------------------------------------------------------------===//

LogicalResult CausalConvOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  adjoints.add(getBias(), gradient);
  // A tap pairs a later token with an earlier one, and `reverse` swaps their roles.
  auto [later, earlier] = std::pair<Value, Value>(gradient, getInput());
  if (getReverse())
    std::swap(later, earlier);
  emit<CausalConvGradOp>(adjoints, getWeight(), later, earlier, getRows(), getDilation());
  emit<CausalConvOp>(adjoints, getInput(), gradient, getWeight(), getRows(), /*bias=*/Value(),
                     getDilation(), !getReverse());
  return success();
}

LogicalResult LinearAttentionOp::differentiate(Adjoints &adjoints) {
  const auto [names, wanted] = findWanted(adjoints, {{"query", getQuery()},
                                                     {"key", getKey()},
                                                     {"value", getValue()},
                                                     {"decay", getDecay()},
                                                     {"beta", getBeta()}});
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  auto backward = LinearAttentionGradOp::create(builder, ValueRange(wanted).getTypes(),
                                                adjoints.lookup(getResult()), getQuery(), getKey(),
                                                getValue(), getDecay(), getBeta(), getRows(), names,
                                                getDeltaAttr(), getFirstHeadAttr(), getGroupAttr());
  for (auto [operand, gradient] : llvm::zip(wanted, backward.getGradients()))
    adjoints.add(operand, gradient);
  return success();
}

//===----------------------------------------------------------------------===//
// Sharding
//===----------------------------------------------------------------------===//

void CausalConvOp::describeSharding(ShardingRule &rule) {
  Factor &channels = rule.addFactor({{0, 1}, {1, 0}, {rule.getResultTensor(0), 1}});
  addIfPresent(channels, getBiasMutable(), 0);
  if (getReverse() && !getBias())
    rule.multiplicands = {0};
  else
    channels.preferredGranularity = kFeatureGranularity;
}

void CausalConvGradOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {1, 1}, {rule.getResultTensor(0), 0}});
  rule.multiplicands = {0};
}

void LinearAttentionOp::describeSharding(ShardingRule &rule) {
  describeHeadGroups(*this, rule, getValue()).preferredGranularity = 1;
}

void LinearAttentionOp::adaptToRank(Operation *local, int64_t rank) {
  adaptHeadGroups(*this, getValue(), local, rank);
}

void LinearAttentionGradOp::describeSharding(ShardingRule &rule) {
  describeHeadGroups(*this, rule, getValue());
}

void LinearAttentionGradOp::adaptToRank(Operation *local, int64_t rank) {
  adaptHeadGroups(*this, getValue(), local, rank);
}

//===----------------------------------------------------------------------===//
// Heads and costs
//===----------------------------------------------------------------------===//

int64_t CausalConvOp::countHeads() { return featuresOf(getInput()); }
int64_t CausalConvGradOp::countHeads() { return featuresOf(getInput()); }
int64_t LinearAttentionOp::countHeads() { return headsOf(getValue()); }
int64_t LinearAttentionGradOp::countHeads() { return headsOf(getValue()); }

namespace {

/// The FLOPs for each token of the two kinds of matmul in a chunk.
struct ChunkFlops {
  template <typename Op>
  explicit ChunkFlops(Op op)
      : state(2 * countElements(op.getValue()) * static_cast<double>(shapeOf(op.getKey())[2])),
        pairs(kChunkTokens * (countElements(op.getKey()) + countElements(op.getValue()))) {}

  /// Of reading the state, or of writing it.
  double state;
  /// Of the scores among a chunk's tokens and of their use. Only half of the pairs are causal.
  double pairs;
};

} // namespace

/// The delta rule does with its keys what both do with their queries.
static double countRecurrence(const ChunkFlops &flops, bool delta) {
  return flops.state + (delta ? 2 : 1) * (flops.state + flops.pairs);
}

Cost LinearAttentionOp::getCost() {
  return {.flopsPerToken = countRecurrence(ChunkFlops(*this), getDelta())};
}

/// It repeats the forward pass, except for reading the state with the queries.
Cost LinearAttentionGradOp::getCost() {
  const ChunkFlops flops(*this);
  const double forward = countRecurrence(flops, getDelta());
  const double repeated = forward - flops.state - flops.pairs / 2;
  return {.flopsPerToken = 2 * forward + repeated,
          .repeatedShare = repeated / (2 * forward + repeated)};
}
