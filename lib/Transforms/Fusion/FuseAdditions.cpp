#include "JoinPads.h"
#include "Utils/Counting.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_FUSEADDITIONSPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

using Chain = SmallVector<AccumulatingOpInterface>;

/// The ops that sum up `value`, each into the next one's addend, from the last to the first. Empty
/// unless the first still has room for an addend, and nothing else sees a partial sum.
static Chain findOpenChain(Value value, AddOp sum) {
  Chain chain;
  while (auto op = value.getDefiningOp<AccumulatingOpInterface>()) {
    if (!value.hasOneUse() || op->getBlock() != sum->getBlock())
      break;
    chain.push_back(op);
    if (op.getAddendMutable().empty())
      return chain;
    value = op.getAddendMutable()[0].get();
  }
  return {};
}

/// In 16 bits, the residual stream has so coarse a grid that an adapter's term would be rounded
/// away. So the terms of an adapted linear are summed first, as they are in PEFT.
static bool wouldLoseAnAdapter(const Chain &chain, AddOp sum) {
  AccumulatingOpInterface first = chain.back();
  auto linear = dyn_cast<LinearOp>(first.getOperation());
  return chain.size() > 1 && linear && linear.getModuleAttr() &&
         !elementTypeOf(sum.getResult()).isF32();
}

static bool isDefinedBefore(Value value, Operation *op) {
  Operation *producer = value.getDefiningOp();
  return !producer || producer->getBlock() != op->getBlock() || producer->isBeforeInBlock(op);
}

static bool fuseIntoProducer(AddOp sum) {
  Value earlier = sum.getLhs();
  Value later = sum.getRhs();
  if (!later.getDefiningOp() || !isDefinedBefore(earlier, later.getDefiningOp()))
    std::swap(earlier, later);

  // The later producer is preferred, since it seldom has to move.
  for (auto [product, addend] : {std::pair(later, earlier), std::pair(earlier, later)}) {
    Chain chain = findOpenChain(product, sum);
    if (chain.empty() || wouldLoseAnAdapter(chain, sum))
      continue;
    if (!isDefinedBefore(addend, chain.back()))
      for (Operation *op : llvm::reverse(chain))
        op->moveBefore(sum);
    chain.back().getAddendMutable().assign(addend);
    sum.replaceAllUsesWith(product);
    sum.erase();
    return true;
  }
  return false;
}

namespace {

struct FuseAdditionsPass : graft::impl::FuseAdditionsPassBase<FuseAdditionsPass> {
  LogicalResult run(ModuleOp module) override {
    module.walk([&](AddOp sum) {
      if (sum.getLhs().getType() != sum.getType() || sum.getRhs().getType() != sum.getType())
        return;
      if (fuseIntoProducer(sum))
        addToStatistic(getArgument(), statistics::kAdditionsFused);
      else
        joinAdjacentPads(sum);
    });
    return success();
  }
};

} // namespace
