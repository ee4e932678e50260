#include "Blocks.h"

#include "StepModule.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// What follows from counting routers' choices for a loss. It runs past the blocks, and feeds none.
static DenseSet<Value> findTallies(FuncOp forward) {
  if (forward.getOps<ScatterOp>().empty())
    return {};
  DenseSet<Operation *> feedLayers;
  for (Operation &op : llvm::reverse(forward.front()))
    if (op.hasTrait<ComputeTyped>() || isa<CombineOp>(op) ||
        llvm::any_of(op.getUsers(), [&](Operation *user) { return feedLayers.contains(user); }))
      feedLayers.insert(&op);
  return findDependents(
      forward, [&](Operation *op) { return isa<ScatterOp>(op) && !feedLayers.contains(op); });
}

static DenseSet<Value> findHiddenStates(FuncOp forward) {
  DenseSet<Value> states = findDependents(forward, llvm::IsaPred<ReadOp>);
  const DenseSet<Value> tallies = findTallies(forward);
  for (Operation &op : forward.front())
    for (Value result : op.getResults())
      if (!hasTokenDim(result.getType()) || tallies.contains(result))
        states.erase(result);
  return states;
}

/// A gathered tensor is larger than the share of the tokens that it came from.
static bool gathersTokens(Value value) {
  auto reshard = value.getDefiningOp<ReshardOp>();
  return reshard && splitsTokens(shardingOf(reshard.getInput()));
}

namespace {

/// When the ops of a function need their operands, counted in mixers.
class MixerClock {
public:
  explicit MixerClock(FuncOp function);

  /// Whether `user` needs `value` at a later mixer than its definition, and another op needs it at
  /// a still later one. A block's input is needed again only once, however many mixers it has.
  bool isReusedAfter(Value value, Operation *user) const {
    const int64_t now = needs.at(user);
    return mixersUpTo.lookup(value.getDefiningOp()) < now && now < lastNeeds.lookup(value);
  }

private:
  DenseMap<Operation *, int64_t> mixersUpTo, needs;
  DenseMap<Value, int64_t> lastNeeds;
};

} // namespace

MixerClock::MixerClock(FuncOp function) {
  int64_t mixers = 0;
  for (Operation &op : function.front()) {
    mixers += isa<TokenMixerOpInterface>(op) ? 1 : 0;
    mixersUpTo[&op] = mixers;
  }
  for (Operation &op : llvm::reverse(function.front().without_terminator())) {
    int64_t need = mixersUpTo[&op];
    // A model may cut out a block's part long before the block uses it.
    if (isa<CastOp, ReshapeOp, ReshardOp, SelectTokensOp, SliceOp>(op))
      need = std::max(need, lastNeeds.lookup(op.getResult(0)));
    needs[&op] = need;
    for (Value operand : op.getOperands())
      lastNeeds[operand] = std::max(lastNeeds.lookup(operand), need);
  }
}

int64_t graft::countMixersPerBlock(FuncOp function) {
  llvm::SmallDenseSet<OperationName> kinds;
  for (Operation &op : function.front())
    if (isa<TokenMixerOpInterface>(op) && isa<DifferentiableOpInterface>(op))
      kinds.insert(op.getName());
  return 2 * std::max<int64_t>(kinds.size(), 1);
}

Blocks graft::findBlocks(FuncOp forward) {
  Blocks blocks;
  blocks.hiddenStates = findHiddenStates(forward);
  DenseMap<Value, int64_t> usesLeft;
  for (Operation &op : forward.front().without_terminator())
    for (Value operand : op.getOperands())
      if (blocks.hiddenStates.contains(operand))
        ++usesLeft[operand];

  const MixerClock clock(forward);
  // Values that mixer after mixer needs are set aside, or no block after their first could start.
  llvm::SmallDenseSet<Value> live, aside;
  Value lastBottleneck;
  for (Operation &op : forward.front().without_terminator()) {
    if (isa<TokenMixerOpInterface>(op) && lastBottleneck)
      blocks.inputs.insert(std::exchange(lastBottleneck, nullptr));
    if (op.hasTrait<ComputeTyped>())
      blocks.headInput = lastBottleneck;
    for (Value operand : op.getOperands()) {
      if (!blocks.hiddenStates.contains(operand))
        continue;
      if (--usesLeft[operand] == 0) {
        live.erase(operand);
        aside.erase(operand);
      } else if (clock.isReusedAfter(operand, &op)) {
        live.erase(operand);
        aside.insert(operand);
      }
    }
    for (Value result : op.getResults())
      if (usesLeft.lookup(result) > 0)
        live.insert(result);
    // Beside other values, only a new one starts something.
    if (live.size() == 1 && !gathersTokens(*live.begin()) &&
        !blocks.inputs.contains(*live.begin()) &&
        (aside.empty() || live.begin()->getDefiningOp() == &op)) {
      lastBottleneck = *live.begin();
      blocks.bottlenecks.insert(lastBottleneck);
      blocks.shared.insert_range(aside);
    }
  }
  return blocks;
}

bool Blocks::joinsBlocks(Operation *op) const {
  return (isa<SliceOp>(op) && shared.contains(op->getOperand(0))) ||
         llvm::any_of(op->getResults(), [&](Value result) { return shared.contains(result); });
}

SmallVector<Value> Blocks::listPipelineCuts() const {
  SmallVector<Value> cuts;
  // The embedding costs next to nothing, so it stays with the first block.
  if (!inputs.empty())
    llvm::append_range(cuts, llvm::drop_begin(inputs));
  if (headInput)
    cuts.push_back(headInput);
  return cuts;
}
