#include "Localize.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

#include "mlir/IR/Threading.h"

namespace graft {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// Whether uses of values are all that orders the ops: no slot changes, except by adding to one
/// that the function does not read.
static bool canReorder(FuncOp function) {
  DenseSet<Attribute> readSlots;
  for (ReadOp read : function.getOps<ReadOp>())
    readSlots.insert(read.getSlotAttr());
  return llvm::all_of(function.front(), [&](Operation &op) {
    const bool adds = isa<AccumulateOp, AccumulateWeightGradOp, AccumulateGroupedWeightGradOp>(op);
    return llvm::all_of(getChangedSlots(&op),
                        [&](Attribute slot) { return adds && !readSlots.contains(slot); });
  });
}

static bool keepsItsPlace(Operation *op) {
  auto wait = dyn_cast<WaitOp>(op);
  // The all-to-alls of experts need its counts, which are no operand of theirs.
  return isa<CountReceivedOp>(op) || involvesOtherModules(wait ? wait.getStart() : op);
}

/// Puts off all that `start` does not need, since the collective before it, until it is under way.
/// In a backward pass, that is the weights' gradients.
static void startEarly(StartOp start) {
  DenseSet<Operation *> needed;
  auto require = [&](Operation *op) {
    for (Value operand : op->getOperands())
      needed.insert(operand.getDefiningOp());
  };
  require(start);
  Operation *op = start->getPrevNode();
  while (op && !keepsItsPlace(op)) {
    Operation *previous = op->getPrevNode();
    if (needed.contains(op))
      require(op);
    else
      op->moveAfter(start);
    op = previous;
  }
}

/// Moves `wait` to just before its outputs are needed, taking along the ops that only add them to
/// slots. It stops at the next collective of its kind, which bounds the buffers in flight.
static void waitLate(WaitOp wait) {
  auto usesOutputs = [&](Operation *op) {
    return llvm::any_of(op->getOperands(),
                        [&](Value value) { return value.getDefiningOp() == wait; });
  };
  auto isSameKind = [&](Operation *op) {
    auto start = dyn_cast<StartOp>(op);
    return start && start.getKind() == wait.getStart().getKind() &&
           start.getAxis() == wait.getStart().getAxis();
  };
  SmallVector<Operation *> moved = {wait};
  Operation *place = wait->getNextNode();
  for (; !isa<func::ReturnOp>(place) && !isSameKind(place); place = place->getNextNode()) {
    if (!usesOutputs(place))
      continue;
    if (!isa<AccumulateOp>(place))
      break;
    moved.push_back(place);
  }
  for (Operation *op : moved)
    op->moveBefore(place);
}

static bool gathersSlots(StartOp start) {
  return includes(Axis::Batch, start.getAxis()) && start.getKind() == Collective::AllGather &&
         llvm::all_of(start.getInputs(), [](Value value) { return value.getDefiningOp<ReadOp>(); });
}

/// Starts each gather of weights as soon as the one before it has arrived.
static void prefetch(FuncOp function) {
  // Asking the block would number all of its ops again after each move.
  DenseMap<Operation *, size_t> positions;
  for (auto [position, op] : llvm::enumerate(function.front()))
    positions[&op] = position;

  WaitOp previous;
  for (WaitOp wait : llvm::to_vector(function.getOps<WaitOp>())) {
    StartOp start = wait.getStart();
    if (!gathersSlots(start))
      continue;
    if (previous && positions.at(previous) < positions.at(start)) {
      start->moveAfter(previous);
      for (Value shard : start.getInputs()) {
        Operation *read = shard.getDefiningOp();
        if (positions.at(read) <= positions.at(previous))
          continue;
        read->moveBefore(start);
        positions[read] = positions.at(previous);
      }
    }
    previous = wait;
  }
}

static void schedule(FuncOp function) {
  for (StartOp start : llvm::to_vector(function.getOps<StartOp>()))
    if (start.getAxis() == Axis::Tensor)
      startEarly(start);
  for (WaitOp wait : llvm::to_vector(function.getOps<WaitOp>()))
    waitLate(wait);
  prefetch(function);
}

namespace {

struct SchedulePass : graft::impl::SchedulePassBase<SchedulePass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    Mesh mesh = getMesh(module);
    if (mesh.ranks() == 1)
      remarkIdle(getArgument(), module, "the module has no mesh", "the passes that make one");
    mesh.dualBatch = dualBatch && mesh[Axis::Tensor] > 1;
    if (failed(setMesh(module, mesh)))
      return failure();
    return forEachRank(module, [](ModuleOp rank) {
      for (FuncOp function : rank.getOps<FuncOp>()) {
        if (failed(verifyStraightLine(function)))
          return failure();
        if (canReorder(function))
          schedule(function);
      }
      return success();
    });
  }
};

} // namespace
