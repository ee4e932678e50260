#include "Autodiff/SavedValues.h"
#include "Utils/Blocks.h"
#include "Utils/Counting.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_RECOMPUTEPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

using Ops = DenseSet<Operation *>;

/// The chosen blocks are spread evenly, so that every stage of a pipeline gets its share.
static bool isChosen(int64_t block, double share) {
  auto countChosen = [&](int64_t among) { return std::ceil(share * static_cast<double>(among)); };
  return countChosen(block + 1) > countChosen(block);
}

static void addBlocks(FuncOp forward, const Blocks &blocks, double share, Ops &ops) {
  int64_t inputsSeen = 0;
  for (Operation &op : forward.front()) {
    if (inputsSeen == std::ssize(blocks.inputs))
      return;
    if (op.getNumResults() == 0 || !blocks.hiddenStates.contains(op.getResult(0)))
      continue;
    int64_t block = std::max<int64_t>(inputsSeen - 1, 0);
    if (blocks.inputs[inputsSeen].getDefiningOp() == &op)
      ++inputsSeen;
    else if (isChosen(block, share))
      ops.insert(&op);
  }
}

static void addLastFeedForward(const Blocks &blocks, Ops &ops) {
  Operation *op = blocks.headInput ? blocks.headInput.getDefiningOp() : nullptr;
  for (; op && !isa<TokenMixerOpInterface>(op); op = op->getPrevNode())
    if (op->getNumResults() > 0 && blocks.hiddenStates.contains(op->getResult(0)) &&
        !blocks.bottlenecks.contains(op->getResult(0)))
      ops.insert(op);
}

namespace {

struct RecomputePass : graft::impl::RecomputePassBase<RecomputePass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    if (std::isnan(share.getValue()) || share < 0 || share > 1)
      return emitModuleError(module) << "the share of blocks to recompute must be from 0 to 1";
    auto forward = module.lookupSymbol<FuncOp>(kForward);
    auto backward = module.lookupSymbol<FuncOp>(kBackward);
    if (!forward || !backward)
      return emitModuleError(module) << getArgument() << " needs @forward and @backward";
    if (failed(verifyStraightLine(forward)) || failed(verifyStraightLine(backward)) ||
        failed(verifySavedValues(forward, backward)))
      return failure();

    Blocks blocks = findBlocks(forward);
    if (blocks.inputs.size() < 2 && !lastFeedForward) {
      emitRemark(forward.getLoc()) << "nothing is recomputed: the model has fewer than two blocks";
      return success();
    }

    explain(blocks);
    Ops ops;
    addBlocks(forward, blocks, share, ops);
    if (lastFeedForward)
      addLastFeedForward(blocks, ops);
    unlinkSavedValues(forward, backward);
    // Choices are small, and a copy that is fused otherwise could break a near tie the other way.
    linkSavedValues(forward, backward, [&](Operation *op) {
      return ops.contains(op) && !blocks.joinsBlocks(op) &&
             isFloatTensor(op->getResultTypes().front());
    });
    return success();
  }

private:
  void explain(const Blocks &blocks) {
    for (auto [block, input] : llvm::enumerate(blocks.inputs)) {
      if (input == blocks.inputs.back()) {
        remarkLeftAlone(getArgument(), input.getLoc(), "@backward starts with the block after it");
      } else if (isChosen(static_cast<int64_t>(block), share)) {
        remarkRewritten(getArgument(), input.getLoc(), "the block after it is computed again");
        addToStatistic(getArgument(), statistics::kBlocksRecomputed);
      } else {
        remarkLeftAlone(getArgument(), input.getLoc(), "the block after it is outside the share");
      }
    }
  }
};

} // namespace
