#include "Autodiff/SavedValues.h"
#include "Fusion/JoinPads.h"
#include "ShardingChoice.h"
#include "Utils/Counting.h"
#include "Utils/StepModule.h"

#include "graft/Transforms/ModelShape.h"

namespace graft {
#define GEN_PASS_DEF_PARTITIONPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

static LogicalResult verifyHeads(ModuleOp module, int64_t ranks) {
  if (const int64_t heads = findModelShape(module).heads; heads != 0 && heads < ranks)
    return emitModuleError(module) << "tp can be at most " << heads << ": each of the " << ranks
                                   << " ranks would need one of the model's query heads";
  return success();
}

static LogicalResult verifyUnsharded(ModuleOp module) {
  WalkResult walk = module.walk([](Operation *op) {
    if (llvm::none_of(op->getResults(), [](Value result) { return shardingOf(result); }))
      return WalkResult::advance();
    op->emitOpError() << "already has a sharded type; ask for one with the attribute "
                      << kShardingAttr;
    return WalkResult::interrupt();
  });
  return failure(walk.wasInterrupted());
}

namespace {

struct PartitionPass : graft::impl::PartitionPassBase<PartitionPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    std::optional<StepFunctions> step = getWholeStep(module, getArgument());
    if (!step || failed(verifyHeads(module, tp)) || failed(verifyUnsharded(module)) ||
        failed(setMesh(module, Mesh().with(Axis::Tensor, tp))))
      return failure();
    if (tp == 1)
      return success();

    const auto counter = countNewOps<ReshardOp>(getArgument(), statistics::kReshardsPlaced, module);
    // A split passes through a concat, but not through the pads that it stands for.
    module.walk(joinAdjacentPads);
    if (step->backward)
      unlinkSavedValues(step->forward, step->backward);
    SmallVector<Operation *> ops;
    for (FuncOp function : {step->forward, step->backward, step->evaluate, step->prepare})
      if (function)
        llvm::append_range(ops, llvm::make_pointer_range(function.front()));

    std::optional<SplitPlan> plan = propagateSplits(module, ops, tp);
    LogicalResult result = plan ? chooseShardings(module, ops, *plan, tp) : failure();
    if (step->backward)
      linkSavedValues(step->forward, step->backward);
    for (ParameterOp parameter : module.getOps<ParameterOp>()) {
      parameter->removeDiscardableAttr(kShardingAttr);
      if (shardingOf(parameter.getType()))
        addToStatistic(getArgument(), statistics::kParametersSplit);
    }
    return result;
  }
};

} // namespace
