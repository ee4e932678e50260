#include "Autodiff/SavedValues.h"
#include "Utils/Costs.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_SPLITADAPTERSPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

static int64_t widthOf(Value value) { return countStaticElements(shapeOf(value)); }

static bool isMuchNarrower(Value value, Value other) {
  return isSkinny(widthOf(value), widthOf(other));
}

/// Whether each rank has all of its tokens and features, or a partial sum of them.
static bool isFullSize(Value value) {
  return !splitsDim(shardingOf(value)) && !splitsTokens(shardingOf(value));
}

/// Whether it multiplies all tokens by a replicated matrix, and adds nothing.
static bool isFullSizeMatmul(Operation *op) {
  return isa_and_present<WeightMatmulOpInterface>(op) && op->hasTrait<Tokenwise>() &&
         op->getNumOperands() == 2 && op->getNumResults() == 1 && isFullSize(op->getOperand(0)) &&
         !shardingOf(op->getOperand(1));
}

/// The value that `value` is a cast or a dropout of, or else itself.
static Value lookThroughElementwise(Value value) {
  while (isa_and_present<DropoutOp, CastOp>(value.getDefiningOp()) && isFullSize(value))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

static bool isGathered(Value value) {
  auto reshard = lookThroughElementwise(value).getDefiningOp<ReshardOp>();
  return reshard && !shardingOf(value) && splitsTokens(shardingOf(reshard.getInput()));
}

/// Whether it is a partial sum that a skinny matmul made from a narrow one, only for one user.
static bool isWidened(Value value) {
  for (; value.hasOneUse(); value = value.getDefiningOp()->getOperand(0)) {
    Operation *op = value.getDefiningOp();
    if (isFullSizeMatmul(op))
      return isPartial(shardingOf(op->getOperand(0))) && isMuchNarrower(op->getOperand(0), value);
    if (!isa_and_present<DropoutOp, CastOp>(op))
      break;
  }
  return false;
}

/// The operands of the additions that make `value`, as far as nothing else sees their results.
static void collectTerms(Value value, SmallVectorImpl<Value> &terms) {
  auto sum = value.getDefiningOp<AddOp>();
  if (!sum || !value.hasOneUse() || sum.getLhs().getType() != value.getType() ||
      sum.getRhs().getType() != value.getType()) {
    terms.push_back(value);
    return;
  }
  collectTerms(sum.getLhs(), terms);
  collectTerms(sum.getRhs(), terms);
}

namespace {

/// Leaves the ops that it replaces unused.
class Splitter {
public:
  Splitter(MLIRContext *context, int64_t ranks) : tokens(getTokenSharding(context, ranks)) {}

  void visit(Operation *op);

private:
  void gatherAfter(Operation *matmul);
  void scatterBefore(ReshardOp scatter);
  void shardWeightGrad(WeightGradOp gradient);
  Value getShard(Value wide);
  Value getNarrowShard(Value narrow);
  Value cloneOnShard(Operation *op, Value input);

  ShardingAttr tokens;
  /// This rank's share of the tokens of a value.
  DenseMap<Value, Value> shards;
};

} // namespace

Value Splitter::cloneOnShard(Operation *op, Value input) {
  OpBuilder builder(op->getContext());
  builder.setInsertionPointAfter(op);
  Operation *copy = builder.clone(*op);
  copy->setOperand(0, input);
  Value result = copy->getResult(0);
  result.setType(withSharding(result.getType(), tokens));
  return result;
}

Value Splitter::getNarrowShard(Value narrow) {
  Value &shard = shards[narrow];
  if (!shard) {
    OpBuilder builder(narrow.getContext());
    builder.setInsertionPointAfterValue(narrow);
    shard = ReshardOp::create(builder, narrow.getLoc(), withSharding(narrow.getType(), tokens),
                              narrow, /*bucketed=*/true);
  }
  return shard;
}

/// `wide` is gathered or widened, so this takes no collective of its width.
Value Splitter::getShard(Value wide) {
  if (Value known = shards.lookup(wide))
    return known;
  Operation *op = wide.getDefiningOp();
  Value input = op->getOperand(0);
  if (isa<ReshardOp>(op))
    return input;
  Value shard = cloneOnShard(op, isFullSizeMatmul(op) ? getNarrowShard(input) : getShard(input));
  return shards[wide] = shard;
}

/// narrow(gather(x)) becomes gather(narrow(x)).
void Splitter::gatherAfter(Operation *matmul) {
  Value result = matmul->getResult(0);
  Value shard = cloneOnShard(matmul, getShard(matmul->getOperand(0)));
  // The adapter's scale goes along, so that it can still become the matmul's own.
  auto scaling = result.hasOneUse() ? dyn_cast<MulOp>(*result.user_begin()) : nullptr;
  if (scaling && getScalarConstant(scaling.getRhs()) && !shardingOf(scaling.getResult())) {
    result = scaling;
    shard = cloneOnShard(scaling, shard);
  }
  OpBuilder builder(matmul->getContext());
  builder.setInsertionPointAfterValue(shard);
  result.replaceAllUsesWith(
      ReshardOp::create(builder, result.getLoc(), result.getType(), shard, /*bucketed=*/true));
}

/// scatter(base + widen(x)) becomes scatter(base) + widen(scatter(x)).
void Splitter::scatterBefore(ReshardOp scatter) {
  SmallVector<Value> terms;
  collectTerms(scatter.getInput(), terms);
  auto *widened = std::stable_partition(terms.begin(), terms.end(), std::not_fn(isWidened));
  if (widened == terms.end())
    return;

  ImplicitLocOpBuilder builder(scatter.getLoc(), scatter);
  Value sum;
  auto add = [&](Value term) {
    sum = sum ? AddOp::create(builder, term.getType(), sum, term) : term;
  };
  std::for_each(terms.begin(), widened, add);
  if (sum)
    sum = ReshardOp::create(builder, scatter.getType(), sum);
  for (Value term : llvm::make_range(widened, terms.end()))
    add(getShard(term));
  scatter.replaceAllUsesWith(sum);
}

/// The result stays a partial sum, now over the ranks' tokens.
void Splitter::shardWeightGrad(WeightGradOp gradient) {
  for (unsigned index : {0, 1}) {
    Value wide = gradient->getOperand(index);
    Value narrow = gradient->getOperand(1 - index);
    if (!isGathered(wide) || !isFullSize(narrow) || !isPartial(shardingOf(narrow)) ||
        !isMuchNarrower(narrow, wide))
      continue;
    gradient->setOperand(index, getShard(wide));
    gradient->setOperand(1 - index, getNarrowShard(narrow));
    return;
  }
}

void Splitter::visit(Operation *op) {
  if (auto gradient = dyn_cast<WeightGradOp>(op))
    return shardWeightGrad(gradient);
  if (auto reshard = dyn_cast<ReshardOp>(op)) {
    if (isFullSize(reshard.getInput()) && isPartial(shardingOf(reshard.getInput())) &&
        splitsTokens(shardingOf(reshard.getType())))
      scatterBefore(reshard);
    return;
  }
  if (isFullSizeMatmul(op) && isGathered(op->getOperand(0)) && !shardingOf(op->getResult(0)) &&
      isMuchNarrower(op->getResult(0), op->getOperand(0)))
    gatherAfter(op);
}

static void splitAdapters(ArrayRef<FuncOp> functions, int64_t ranks) {
  SmallVector<Operation *> ops;
  for (FuncOp function : functions)
    llvm::append_range(ops, llvm::make_pointer_range(function.front()));
  Splitter splitter(ops.front()->getContext(), ranks);
  for (Operation *op : ops)
    splitter.visit(op);

  // Now, or what only the unused ops read would be saved for them.
  for (FuncOp function : llvm::reverse(functions))
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(function.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
}

namespace {

struct SplitAdaptersPass : graft::impl::SplitAdaptersPassBase<SplitAdaptersPass> {
  LogicalResult run(ModuleOp module) override {
    std::optional<StepFunctions> step = getWholeStep(module, getArgument());
    if (!step)
      return failure();
    int64_t ranks = getMesh(module)[Axis::Tensor];
    if (ranks == 1) {
      remarkIdle(getArgument(), module, "the module has no tensor-parallel ranks",
                 "graft-partition");
      return success();
    }
    if (step->backward)
      unlinkSavedValues(step->forward, step->backward);
    SmallVector<FuncOp> functions = {step->forward, step->backward, step->evaluate};
    llvm::erase(functions, FuncOp());
    splitAdapters(functions, ranks);
    if (step->backward)
      linkSavedValues(step->forward, step->backward);
    return success();
  }
};

} // namespace
