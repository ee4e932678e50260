#include "Utils/Blocks.h"
#include "Utils/Counting.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_PRUNETOKENSPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

static bool isPrunable(Type type) {
  return hasTokenDim(type) && isFloatTensor(type) && extentOf(type) == Extent();
}

/// Whether each token's results follow from that token's activations alone. The dialect lets only
/// the ops that take the rows, and sums over all tokens, do otherwise.
static bool isTokenwise(Operation *op) {
  auto isStatic = [](Type type) { return isa<RankedTensorType>(type) && !hasTokenDim(type); };
  return isPure(op) && op->getNumResults() > 0 && llvm::all_of(op->getResultTypes(), isPrunable) &&
         llvm::any_of(op->getOperandTypes(), isPrunable) &&
         llvm::all_of(op->getOperandTypes(),
                      [&](Type type) { return isPrunable(type) || isStatic(type); });
}

/// The argument that says which tokens of `value` matter. Null if all might.
static Value findLabels(Value value) {
  Value labels;
  SetVector<Operation *> users(llvm::from_range, value.getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *op = users[next];
    if (isTokenwise(op)) {
      users.insert_range(op->getUsers());
      continue;
    }
    auto loss = dyn_cast<TokenLossOpInterface>(op);
    Value found = loss ? loss.getLabels() : nullptr;
    if (!isa_and_present<BlockArgument>(found) || (labels && found != labels))
      return nullptr;
    labels = found;
  }
  return labels;
}

/// The tokenwise ops that serve only to compute the head's input, from the last to the first.
static SetVector<Operation *> findTail(const Blocks &blocks) {
  Value value = blocks.headInput;
  SetVector<Operation *> tail;
  auto staysInside = [&](Value result) {
    return result == value ||
           llvm::all_of(result.getUsers(), [&](Operation *user) { return tail.contains(user); });
  };
  for (Operation *op = value.getDefiningOp(); op; op = op->getPrevNode())
    if (!op->use_empty() && llvm::all_of(op->getResults(), staysInside) && isTokenwise(op) &&
        !blocks.joinsBlocks(op))
      tail.insert(op);
  return tail;
}

static void prune(FuncOp function, StringRef pass) {
  const Blocks blocks = findBlocks(function);
  Value headInput = blocks.headInput;
  Value labels = headInput ? findLabels(headInput) : nullptr;
  if (!labels)
    return remarkLeftAlone(pass, function.getLoc(), "the head does not end in a cross-entropy");
  SetVector<Operation *> tail = findTail(blocks);
  if (llvm::none_of(tail, llvm::IsaPred<WeightMatmulOpInterface>))
    return remarkLeftAlone(pass, function.getLoc(), "no matmul before the head could be pruned");
  remarkRewritten(pass, tail.back()->getLoc(),
                  Twine(tail.size()) + " ops run only on the supervised tokens");
  addToStatistic(pass, statistics::kOpsPruned, std::ssize(tail));

  OpBuilder builder(function.getContext());
  DenseMap<Value, Value> selections;
  for (Operation *op : llvm::reverse(tail)) {
    builder.setInsertionPoint(op);
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (!hasTokenDim(value.getType()) || tail.contains(value.getDefiningOp()))
        continue;
      Value &selection = selections[value];
      if (!selection)
        selection = SelectTokensOp::create(builder, op->getLoc(),
                                           withExtent(value.getType(), ExtentKind::Selected), value,
                                           labels);
      operand.set(selection);
    }
    for (Value result : op->getResults())
      result.setType(withExtent(result.getType(), ExtentKind::Selected));
  }
  builder.setInsertionPointAfterValue(headInput);
  auto spread = SpreadTokensOp::create(builder, headInput.getLoc(),
                                       withExtent(headInput.getType(), ExtentKind::Tokens),
                                       headInput, labels);
  headInput.replaceAllUsesExcept(spread, spread);
}

namespace {

struct PruneTokensPass : graft::impl::PruneTokensPassBase<PruneTokensPass> {
  LogicalResult run(ModuleOp module) override {
    for (FuncOp function :
         llvm::make_filter_range(module.getOps<FuncOp>(), runsForEachMicroBatch)) {
      if (failed(verifyStraightLine(function)))
        return failure();
      prune(function, getArgument());
    }
    return success();
  }
};

} // namespace
