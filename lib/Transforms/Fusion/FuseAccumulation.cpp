#include "Parallel/Localize.h"
#include "Utils/Counting.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_FUSEACCUMULATIONPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// The slots for which it matters when the function adds to them.
static DenseSet<Attribute> findOrderedSlots(FuncOp function) {
  DenseSet<Attribute> slots;
  function.walk([&](Operation *op) {
    if (auto read = dyn_cast<ReadOp>(op))
      slots.insert(read.getSlotAttr());
    else if (!isa<AccumulateOp, AccumulateWeightGradOp>(op))
      slots.insert_range(getChangedSlots(op));
  });
  return slots;
}

static void fuseAccumulation(FuncOp function, const SymbolTable &symbols) {
  const DenseSet<Attribute> orderedSlots = findOrderedSlots(function);
  function.walk([&](AccumulateOp accumulate) {
    auto product = accumulate.getValue().getDefiningOp<WeightGradOp>();
    if (!product || !product->hasOneUse() || product->getBlock() != accumulate->getBlock() ||
        orderedSlots.contains(accumulate.getSlotAttr()) ||
        symbols.lookup<StateOp>(accumulate.getSlot()).getType() != product.getType())
      return;
    // Where the matmul is, so that its factors live no longer than before.
    OpBuilder builder(product);
    AccumulateWeightGradOp::create(builder, product.getLoc(), product.getLhs(), product.getRhs(),
                                   accumulate.getSlotAttr());
    accumulate.erase();
    product.erase();
  });
}

namespace {

struct FuseAccumulationPass : graft::impl::FuseAccumulationPassBase<FuseAccumulationPass> {
  LogicalResult run(ModuleOp module) override {
    const auto fuseRank = [&](ModuleOp rank) {
      const auto counter =
          countNewOps<AccumulateWeightGradOp>(getArgument(), statistics::kAccumulationsFused, rank);
      const SymbolTable symbols(rank);
      for (FuncOp function : rank.getOps<FuncOp>())
        fuseAccumulation(function, symbols);
      return success();
    };
    return forEachRank(module, fuseRank);
  }
};

} // namespace
