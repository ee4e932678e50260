#include "Adapters/Adapters.h"
#include "Autodiff/SavedValues.h"
#include "Utils/Blocks.h"
#include "Utils/Counting.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_REBUILDINPUTSPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

using Ops = DenseSet<Operation *>;

static bool onlyMoves(Operation *op) { return isa_and_present<CastOp, ReshapeOp, ReshardOp>(op); }

static bool isRebuildableActivation(Operation *op) {
  return op && (isa<GatedOp>(op) || op->hasTrait<ActivationFunction>());
}

/// Whether it is a step from a layer's input to what its adapter keeps.
static bool isAdapterStep(Operation *op) {
  if (auto linear = dyn_cast<LinearOp>(op))
    return !linear.getModule() && !linear.getAddend();
  if (auto scaling = dyn_cast<MulOp>(op))
    return getScalarConstant(scaling.getRhs()).has_value();
  // What is as narrow as an adapter costs less to keep than to gather again.
  if (auto reshard = dyn_cast<ReshardOp>(op))
    return !reshard.getBucketed();
  return isa<DropoutOp>(op) || onlyMoves(op);
}

/// Adds `source`, and the ops for which `isStep` holds that follow from it.
static void addWithSteps(Operation *source, function_ref<bool(Operation *)> isStep, Ops &ops) {
  SmallVector<Operation *> pending = {source};
  while (!pending.empty()) {
    Operation *op = pending.pop_back_val();
    if (!ops.insert(op).second)
      continue;
    for (Operation *user : op->getUsers())
      if (user->getBlock() == op->getBlock() && isStep(user))
        pending.push_back(user);
  }
}

static Ops findOpsToRebuild(FuncOp forward, bool allLinears) {
  Blocks blocks = findBlocks(forward);
  auto isSaved = [](Value value) {
    return llvm::any_of(value.getUsers(), llvm::IsaPred<func::ReturnOp>);
  };
  // A pipeline may be cut there, and a stage cannot reach back into the one before.
  auto isBetweenBlocks = [&](Value value) {
    return blocks.inputs.contains(value) || value == blocks.headInput ||
           blocks.shared.contains(value);
  };

  Ops ops;
  for (Operation &layer : forward.front()) {
    // It makes several copies of what its router saves anyway.
    if (isa<DispatchOp>(layer))
      ops.insert(&layer);
    if (!isa<LinearOp, GroupedMatmulOp>(layer) ||
        (allLinears ? getLayerPath(&layer).empty()
                    : !isa<QuantizedType>(elementTypeOf(getMatrix(&layer)))))
      continue;
    Value input = layer.getOperand(0);
    while (!isBetweenBlocks(input) && onlyMoves(input.getDefiningOp()))
      input = input.getDefiningOp()->getOperand(0);
    Operation *source = input.getDefiningOp();
    if (isBetweenBlocks(input))
      continue;
    if (isa_and_present<RmsNormOp, LayerNormOp>(source))
      addWithSteps(source, isAdapterStep, ops);
    else if (isRebuildableActivation(source) && llvm::all_of(source->getOperands(), isSaved))
      addWithSteps(source, [](Operation *op) { return onlyMoves(op) || isa<DropoutOp>(op); }, ops);
  }
  for (Operation &op : forward.front())
    if (blocks.joinsBlocks(&op))
      ops.erase(&op);
  return ops;
}

namespace {

struct RebuildInputsPass : graft::impl::RebuildInputsPassBase<RebuildInputsPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    std::optional<StepFunctions> step = getWholeStep(module, getArgument());
    if (!step)
      return failure();
    if (!step->backward)
      return emitModuleError(module) << getArgument() << " needs @forward and @backward";
    Ops ops = findOpsToRebuild(step->forward, allLinears);
    if (ops.empty())
      return success();
    for (Operation &op : step->forward.front())
      if (ops.contains(&op) && (isa<RmsNormOp, LayerNormOp>(op) || isRebuildableActivation(&op))) {
        remarkRewritten(getArgument(), op.getLoc(), "its result is not saved");
        addToStatistic(getArgument(), statistics::kInputsRebuilt);
      }
    unlinkSavedValues(step->forward, step->backward);
    linkSavedValues(step->forward, step->backward, [&](Operation *op) { return ops.contains(op); });
    return success();
  }
};

} // namespace
