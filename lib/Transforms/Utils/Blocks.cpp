#include "Blocks.h"

#include "StepModule.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

static DenseSet<Value> findHiddenStates(FuncOp forward) {
  DenseSet<Value> states = findDependents(forward, llvm::IsaPred<ReadOp>);
  for (Operation &op : forward.front())
    for (Value result : op.getResults())
      if (!hasTokenDim(result.getType()))
        states.erase(result);
  return states;
}

/// A gathered tensor is larger than the share of the tokens that it came from.
static bool gathersTokens(Value value) {
  auto reshard = value.getDefiningOp<ReshardOp>();
  return reshard && splitsTokens(shardingOf(reshard.getInput()));
}

Blocks graft::findBlocks(FuncOp forward) {
  Blocks blocks;
  blocks.hiddenStates = findHiddenStates(forward);
  DenseMap<Value, int64_t> usesLeft;
  for (Operation &op : forward.front().without_terminator())
    for (Value operand : op.getOperands())
      if (blocks.hiddenStates.contains(operand))
        ++usesLeft[operand];

  llvm::SmallDenseSet<Value> live;
  Value lastBottleneck;
  for (Operation &op : forward.front().without_terminator()) {
    if (isa<TokenMixerOpInterface>(op) && lastBottleneck)
      blocks.inputs.insert(std::exchange(lastBottleneck, nullptr));
    if (op.hasTrait<ComputeTyped>())
      blocks.headInput = lastBottleneck;
    for (Value operand : op.getOperands())
      if (blocks.hiddenStates.contains(operand) && --usesLeft[operand] == 0)
        live.erase(operand);
    for (Value result : op.getResults())
      if (usesLeft.lookup(result) > 0)
        live.insert(result);
    if (live.size() == 1 && !gathersTokens(*live.begin()) &&
        !blocks.inputs.contains(*live.begin())) {
      lastBottleneck = *live.begin();
      blocks.bottlenecks.insert(lastBottleneck);
    }
  }
  return blocks;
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
