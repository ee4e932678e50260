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
    else if (!isa<AccumulateOp, AccumulateWeightGradOp, AccumulateGroupedWeightGradOp>(op))
      slots.insert_range(getChangedSlots(op));
  });
  return slots;
}

static void fuseAccumulation(FuncOp function, const SymbolTable &symbols) {
  const DenseSet<Attribute> orderedSlots = findOrderedSlots(function);
  function.walk([&](AccumulateOp accumulate) {
    Operation *product = accumulate.getValue().getDefiningOp();
    if (!isa_and_present<WeightGradOp, GroupedWeightGradOp>(product) || !product->hasOneUse() ||
        product->getBlock() != accumulate->getBlock() ||
        orderedSlots.contains(accumulate.getSlotAttr()) ||
        symbols.lookup<StateOp>(accumulate.getSlot()).getType() != accumulate.getValue().getType())
      return;
    // Where the matmul is, so that its factors live no longer than before.
    OpBuilder builder(product);
    Value lhs = product->getOperand(0), rhs = product->getOperand(1);
    if (auto grouped = dyn_cast<GroupedWeightGradOp>(product))
      AccumulateGroupedWeightGradOp::create(builder, product->getLoc(), lhs, rhs,
                                            grouped.getOffsets(), accumulate.getSlotAttr());
    else
      AccumulateWeightGradOp::create(builder, product->getLoc(), lhs, rhs,
                                     accumulate.getSlotAttr());
    accumulate.erase();
    product->erase();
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
