// Takes each rank's functions through `Rules/`, op by op, and removes what only the runtime reads.

#include "Checks.h"
#include "Grid.h"

#include "graft/Conversion/Passes.h"
#include "graft/Dialect/Objective.h"
#include "graft/Dialect/Ranks.h"
#include "graft/Dialect/Sharding.h"

namespace graft {
#define GEN_PASS_DEF_LOWERTOLINALGPASS
#include "graft/Conversion/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using namespace graft::lowering;

/// Only Graft's runtime reports them. What is computed for them alone goes too.
static void eraseMetrics(ModuleOp module) {
  SetVector<Operation *> unused;
  module.walk([&](MetricOp metric) { unused.insert(metric); });
  while (!unused.empty()) {
    Operation *op = unused.pop_back_val();
    SmallVector<Value> operands(op->getOperands());
    op->erase();
    for (Value operand : operands) {
      Operation *producer = operand.getDefiningOp();
      // Other ranks may still need this one's part of an exchange.
      if (producer && isOpTriviallyDead(producer) && !getCommunicationAxis(producer))
        unused.insert(producer);
    }
  }
}

/// All tokens become one tile, since tiling is left to the next compiler.
static void inlineTiles(ModuleOp module) {
  IRRewriter rewriter(module);
  module.walk([&](ForTilesOp loop) {
    Operation *yield = &loop.getBody()->back();
    rewriter.inlineBlockBefore(loop.getBody(), loop, loop.getInputs());
    rewriter.replaceOp(loop, yield->getOperands());
    rewriter.eraseOp(yield);
  });
}

static void lowerFunction(func::FuncOp function, const SymbolTable &symbols, const Rules &rules) {
  // Ranks agree on the order in which they start collectives, but not on that of their waits.
  for (StartOp start : llvm::to_vector(function.getOps<StartOp>()))
    start.getWait()->moveAfter(start);

  const auto ops = llvm::to_vector(llvm::make_pointer_range(function.front()));
  Frame frame(function, symbols);
  for (Operation *op : ops) {
    if (!isGraftOp(op)) {
      for (Value result : op->getResults())
        result.setType(lowerType(result.getType()));
    } else if (!isa<StartOp>(op)) {
      frame.moveTo(op);
      frame.replace(op, rules.find(op)(frame, op));
    }
  }
  for (StartOp start : llvm::to_vector(function.getOps<StartOp>()))
    start.erase();
  frame.finish();
}

static void lowerRank(ModuleOp rank, const Rules &rules) {
  const SymbolTable symbols(rank);
  for (auto function : llvm::to_vector(rank.getOps<func::FuncOp>()))
    lowerFunction(function, symbols, rules);
  for (auto slot : llvm::make_early_inc_range(rank.getOps<SlotOpInterface>()))
    slot.erase();
  declareGrid(rank);
}

static void removeRuntimeAttributes(Operation *op) {
  using Dialect = GraftDialect;
  for (StringRef name :
       {kMeshAttr, kObjectiveAttr, kShardingAttr, Dialect::TokenCapacityAttrHelper::getNameStr(),
        Dialect::StateBytesAttrHelper::getNameStr(),
        Dialect::ActivationBytesAttrHelper::getNameStr(),
        Dialect::OffloadedWeightBytesAttrHelper::getNameStr(),
        Dialect::OffloadedActivationBytesAttrHelper::getNameStr(),
        Dialect::OffsetsAttrHelper::getNameStr()})
    op->removeDiscardableAttr(name);
}

/// `rank`, which is nested in `module`, takes the place of all that `module` holds.
static void keepOnly(ModuleOp rank, ModuleOp module) {
  rank->remove();
  module.getBodyRegion().takeBody(rank.getBodyRegion());
  for (NamedAttribute attribute : rank->getDiscardableAttrs())
    module->setDiscardableAttr(attribute.getName(), attribute.getValue());
  rank.erase();
}

namespace {

struct LowerToLinalgPass : graft::impl::LowerToLinalgPassBase<LowerToLinalgPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registerUpstreamDialects(registry);
  }

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

  LogicalResult lower(ModuleOp module) {
    if (failed(verifyRankModules(module)))
      return failure();
    if (rank != kEveryRank) {
      const Mesh mesh = getMesh(module);
      if (rank < 0 || rank >= mesh.ranks())
        return emitError(UnknownLoc::get(&getContext()))
               << "rank must be from 0 to " << mesh.ranks() - 1 << ", not " << rank.getValue();
      ModuleOp own = getRankModules(module)[mesh.indexAlong(kProgramAxes, mesh.positionOf(rank))];
      if (own != module)
        keepOnly(own, module);
    }

    Rules rules;
    for (auto add :
         {addAttentionRules, addDropoutRules, addElementwiseRules, addExpertRules, addLossRules,
          addNormRules, addMatmulRules, addMemoryRules, addMeshRules, addOptimizerRules,
          addRecurrentRules, addRotaryRules, addSelectionRules, addShapeRules, addStateRules})
      add(rules);

    eraseMetrics(module);
    inlineTiles(module);
    const SmallVector<ModuleOp> ranks = getRankModules(module);
    if (llvm::any_of(ranks, [&](ModuleOp each) { return failed(checkRank(each, rules)); }))
      return failure();
    for (ModuleOp each : ranks)
      lowerRank(each, rules);
    module.walk(removeRuntimeAttributes);
    return success();
  }

  static constexpr int64_t kEveryRank = -1;
};

} // namespace
