// The rules of the ops in NormOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

template <typename Op> static LogicalResult verifyNorm(Op op) {
  if (shapeOf(op.getInput()).size() < 2)
    return op.emitOpError() << "cannot normalize over the token dim, where rows are packed";
  return success();
}

LogicalResult RmsNormOp::verify() { return verifyNorm(*this); }
LogicalResult LayerNormOp::verify() { return verifyNorm(*this); }
LogicalResult RmsNormGradOp::verify() { return verifyNorm(*this); }
LogicalResult LayerNormGradOp::verify() { return verifyNorm(*this); }

LogicalResult SoftmaxOp::verify() {
  return verifyStaticDim(*this, getInput(), std::max<int64_t>(getType().getRank() - 1, 0));
}

//===----------------------------------------------------------------------===//
// Derivatives
//===----------------------------------------------------------------------===//

template <typename GradOp, typename Op>
static LogicalResult differentiateNorm(Op op, Adjoints &adjoints) {
  Value gradient = adjoints.lookup(op.getResult());
  if (adjoints.wants(op.getWeight())) {
    Op normalized = cast<Op>(adjoints.getBuilder().clone(*op));
    normalized.getWeightMutable().clear();
    if constexpr (std::is_same_v<Op, LayerNormOp>)
      normalized.getBiasMutable().clear();
    emitBroadcast<MulOp>(adjoints, op.getWeight(), gradient, normalized);
  }
  emit<GradOp>(adjoints, op.getInput(), gradient, op.getInput(), op.getWeight(),
               /*addend=*/Value(), op.getEpsilon());
  return success();
}

LogicalResult RmsNormOp::differentiate(Adjoints &adjoints) {
  return differentiateNorm<RmsNormGradOp>(*this, adjoints);
}

LogicalResult LayerNormOp::differentiate(Adjoints &adjoints) {
  adjoints.add(getBias(), adjoints.lookup(getResult()));
  return differentiateNorm<LayerNormGradOp>(*this, adjoints);
}

/// result * (gradient - sum(gradient * result)). The difference cancels, so it is taken in fp32.
LogicalResult SoftmaxOp::differentiate(Adjoints &adjoints) {
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  Value gradient = adjoints.lookup(getResult());
  RankedTensorType wide = getType().clone(builder.getF32Type());
  Shape reduced(wide.getShape());
  reduced.back() = 1;
  Value weighted = MulOp::create(builder, wide, gradient, getResult());
  Value expected = SumOp::create(builder, wide.clone(reduced), weighted);
  Value excess = SubOp::create(builder, wide, gradient, expected);
  emit<MulOp>(adjoints, getInput(), excess, getResult());
  return success();
}

//===----------------------------------------------------------------------===//
// Sharding
//===----------------------------------------------------------------------===//

static void describeNorm(ShardingRule &rule) {
  rule.addBroadcastFactors([](int64_t fromEnd) { return fromEnd == -1; });
}

template <typename Op> static void describeNormGrad(Op op, ShardingRule &rule) {
  describeNorm(rule);
  rule.multiplicands = {0};
  addIfPresent(rule.summands, op.getAddendMutable());
}

void RmsNormOp::describeSharding(ShardingRule &rule) { describeNorm(rule); }
void LayerNormOp::describeSharding(ShardingRule &rule) { describeNorm(rule); }
void RmsNormGradOp::describeSharding(ShardingRule &rule) { describeNormGrad(*this, rule); }
void LayerNormGradOp::describeSharding(ShardingRule &rule) { describeNormGrad(*this, rule); }
void SoftmaxOp::describeSharding(ShardingRule &rule) { describeNorm(rule); }
