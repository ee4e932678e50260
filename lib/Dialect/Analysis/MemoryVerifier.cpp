// The proof of a memory plan.

#include "graft/Dialect/MemoryPlan.h"

#include "graft/Support/Layout.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

namespace {

/// A buffer's bytes in its arena.
struct ByteRange {
  int64_t begin;
  int64_t end;
  Location loc;

  bool overlaps(const ByteRange &other) const { return begin < other.end && other.begin < end; }
};

} // namespace

static std::optional<ByteRange> checkRange(std::optional<int64_t> offset, int64_t bytes,
                                           int64_t arenaBytes, Location loc) {
  if (!offset) {
    emitError(loc) << "a buffer has no offset; --graft-plan-memory must be the last pass";
    return std::nullopt;
  }
  if (*offset < 0 || *offset % kBufferAlignment != 0 || *offset > arenaBytes - bytes) {
    emitError(loc) << "a buffer of " << bytes << " bytes at offset " << *offset
                   << " is not aligned inside its arena of " << arenaBytes;
    return std::nullopt;
  }
  return ByteRange{.begin = *offset, .end = *offset + bytes, .loc = loc};
}

static LogicalResult reportOverlap(const ByteRange &range, const ByteRange &other) {
  InFlightDiagnostic error = emitError(range.loc) << "the buffer at offset " << range.begin
                                                  << " overlaps another that is live";
  error.attachNote(other.loc) << "the other is at offset " << other.begin;
  return error;
}

static LogicalResult verifyStateArena(ModuleOp module, const PlanSizes &sizes, bool isOffloaded) {
  SmallVector<std::pair<Operation *, Type>> owners;
  for (auto slot : module.getOps<SlotOpInterface>())
    owners.emplace_back(slot, slot.getType());
  // Equal constants may share their bytes.
  DenseSet<std::pair<Attribute, int64_t>> constants;
  module.walk([&](ConstantOp constant) {
    if (constants.insert({constant.getValue(), getStateOffset(constant).value_or(-1)}).second)
      owners.emplace_back(constant, constant.getType());
  });

  SmallVector<ByteRange> ranges;
  int64_t arenaBytes = isOffloaded ? sizes.offloadedWeightBytes : sizes.stateBytes;
  for (auto [op, type] : owners) {
    if (isOffloadedWeight(op) != isOffloaded)
      continue;
    int64_t bytes = getBufferBytes(cast<RankedTensorType>(type), sizes.tokenCapacity);
    auto range = checkRange(getStateOffset(op), bytes, arenaBytes, op->getLoc());
    if (!range)
      return failure();
    ranges.push_back(*range);
  }
  llvm::sort(ranges, [](const ByteRange &a, const ByteRange &b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  for (size_t i = 1; i < ranges.size(); ++i)
    if (ranges[i].overlaps(ranges[i - 1]))
      return reportOverlap(ranges[i], ranges[i - 1]);
  return success();
}

static LogicalResult verifyActivationArena(const Timeline &timeline, const PlanSizes &sizes,
                                           bool isOffloaded) {
  struct Placed {
    Value owner;
    Lifetime lifetime;
    ByteRange range;
  };
  SmallVector<Placed> placed;
  int64_t arenaBytes = isOffloaded ? sizes.offloadedActivationBytes : sizes.activationBytes;
  for (auto [owner, lifetime] : timeline.getBuffers()) {
    if (isOffloadedActivation(owner) != isOffloaded)
      continue;
    // Owners come in order of definition, so what has ended stays ended.
    llvm::erase_if(placed,
                   [&](const Placed &other) { return other.lifetime.last < lifetime.first; });
    int64_t bytes = getOwnedBytes(owner, sizes.tokenCapacity);
    auto range = checkRange(getActivationOffset(owner), bytes, arenaBytes, owner.getLoc());
    if (!range)
      return failure();
    for (const Placed &other : placed) {
      if (!lifetime.overlaps(other.lifetime) || !range->overlaps(other.range))
        continue;
      auto result = dyn_cast<OpResult>(owner);
      bool isInPlace = result && range->begin == other.range.begin &&
                       llvm::is_contained(timeline.getReusableBuffers(result), other.owner);
      if (!isInPlace)
        return reportOverlap(*range, other.range);
    }
    placed.push_back({.owner = owner, .lifetime = lifetime, .range = *range});
  }
  return success();
}

/// In order. The body of a loop is there twice, since its end comes before its next start.
static SmallVector<Operation *> listOps(const Timeline &timeline) {
  SmallVector<Operation *> ops;
  for (FuncOp function : timeline.getFunctions())
    for (Operation &op : function.front()) {
      ops.push_back(&op);
      if (auto loop = dyn_cast<ForTilesOp>(op))
        for (int round = 0; round < 2; ++round)
          llvm::append_range(ops, llvm::make_pointer_range(*loop.getBody()));
    }
  return ops;
}

static LogicalResult verifyReadsAreCurrent(const Timeline &timeline) {
  DenseMap<Attribute, SmallVector<Value>> currentReads;
  DenseMap<Value, Operation *> outdatedBy;
  for (Operation *op : listOps(timeline)) {
    auto wait = dyn_cast<WaitOp>(op);
    for (Value operand : wait ? wait.getStart().getInputs() : op->getOperands()) {
      if (Operation *change = outdatedBy.lookup(timeline.getOwner(operand))) {
        InFlightDiagnostic error = op->emitOpError("uses a value whose slot has changed since");
        error.attachNote(change->getLoc()) << "it was changed here";
        return error;
      }
    }
    if (auto read = dyn_cast<ReadOp>(op))
      currentReads[read.getSlotAttr()].push_back(read);
    for (Attribute slot : getChangedSlots(op))
      for (Value read : std::exchange(currentReads[slot], {}))
        outdatedBy[read] = op;
  }
  return success();
}

static LogicalResult verifyOffloadedUses(const Timeline &timeline,
                                         const DenseSet<StringAttr> &offloadedWeights) {
  auto isOffloaded = [&](Value value) {
    Value owner = timeline.getOwner(value);
    auto read = owner.getDefiningOp<ReadOp>();
    return read ? offloadedWeights.contains(read.getSlotAttr().getAttr())
                : isOffloadedActivation(owner);
  };
  for (Operation *op : listOps(timeline)) {
    if (isa<FetchOp>(op) && !isOffloaded(op->getOperand(0)))
      return op->emitOpError() << "needs an offloaded value";
    ValueRange used = op->getOperands();
    // The other results are saved values.
    if (isa<func::ReturnOp>(op))
      used = used.take_front(1);
    if (!isa<FetchOp, AwaitOp>(op) && llvm::any_of(used, isOffloaded))
      return op->emitOpError() << "uses an offloaded value, which only a fetch can";
  }
  return success();
}

LogicalResult graft::verifyMemoryPlan(ModuleOp module, ArrayRef<Timeline> timelines) {
  std::optional<PlanSizes> sizes = getPlanSizes(module);
  if (!sizes)
    return emitError(module.getLoc()) << "the module has no memory plan; run --graft-plan-memory";
  for (bool isOffloaded : {false, true}) {
    if (failed(verifyStateArena(module, *sizes, isOffloaded)))
      return failure();
    for (const Timeline &timeline : timelines)
      if (failed(verifyActivationArena(timeline, *sizes, isOffloaded)))
        return failure();
  }
  DenseSet<StringAttr> offloadedWeights;
  for (ParameterOp parameter : module.getOps<ParameterOp>())
    if (parameter.getOffloaded())
      offloadedWeights.insert(parameter.getSymNameAttr());
  for (const Timeline &timeline : timelines)
    if (failed(verifyReadsAreCurrent(timeline)) ||
        failed(verifyOffloadedUses(timeline, offloadedWeights)))
      return failure();
  return success();
}
