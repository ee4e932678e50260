#include "Fusion/MatmulSums.h"
#include "Parallel/Localize.h"
#include "Placement.h"
#include "Utils/Counting.h"
#include "Utils/StepModule.h"

#include "graft/Support/Layout.h"

namespace graft {
#define GEN_PASS_DEF_PLANMEMORYPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

static SmallVector<Allocation> mergeInPlace(const Timeline &timeline, int64_t tokenCapacity,
                                            bool isOffloaded) {
  SmallVector<Allocation> allocations;
  // The owners that nothing has been written over yet.
  DenseMap<Value, size_t> indexOfLatest;
  for (auto [owner, lifetime] : timeline.getBuffers()) {
    if (isOffloadedActivation(owner) != isOffloaded)
      continue;
    SmallVector<Value, 2> reusable;
    if (auto result = dyn_cast<OpResult>(owner))
      reusable = timeline.getReusableBuffers(result);
    auto *reused = llvm::find_if(reusable, [&](Value old) { return indexOfLatest.contains(old); });

    size_t index = allocations.size();
    if (reused == reusable.end()) {
      int64_t bytes = getOwnedBytes(owner, tokenCapacity);
      allocations.push_back({.owners = {}, .lifetime = lifetime, .bytes = bytes});
    } else {
      index = indexOfLatest.at(*reused);
      indexOfLatest.erase(*reused);
      allocations[index].lifetime.last = lifetime.last;
    }
    allocations[index].owners.push_back(owner);
    indexOfLatest[owner] = index;
  }
  return allocations;
}

/// The first weights of the sums of `matmul`, if one collective gathers them and they are
/// multiplied with one input. End to end, they are then a single matrix.
static SmallVector<Value> findStackedWeights(JointMatmulOp product) {
  std::optional<MatmulSums> parts = MatmulSums::of(product);
  if (!parts || !parts->transposed)
    return {};
  const MatmulSum &first = parts->sums.front();
  auto gather = first.weights.front().getDefiningOp<WaitOp>();
  SmallVector<Value> weights;
  for (const MatmulSum &sum : parts->sums) {
    Value weight = sum.weights.front();
    if (!gather || weight.getDefiningOp() != gather || sum.inputs.front() != first.inputs.front() ||
        llvm::is_contained(weights, weight))
      return {};
    weights.push_back(weight);
  }
  return weights;
}

/// Joins the allocations of each stack of weights. Returns where in its allocation each one lies.
static DenseMap<Value, int64_t> stackWeights(const Timeline &timeline,
                                             SmallVector<Allocation> &allocations) {
  DenseMap<Value, Allocation *> allocationOf;
  for (Allocation &allocation : allocations)
    allocationOf[allocation.owners.front()] = &allocation;

  DenseMap<Value, int64_t> offsets;
  auto isFree = [&](Value weight) {
    return allocationOf.contains(weight) && !offsets.contains(weight);
  };
  for (func::FuncOp function : timeline.getFunctions())
    function.walk([&](JointMatmulOp product) {
      SmallVector<Value> weights = findStackedWeights(product);
      if (weights.size() < 2 || !llvm::all_of(weights, isFree))
        return;
      Allocation &stack = *allocationOf.at(weights.front());
      offsets[weights.front()] = 0;
      for (Value weight : llvm::drop_begin(weights)) {
        Allocation &part = *allocationOf.at(weight);
        for (Value owner : std::exchange(part.owners, {})) {
          stack.owners.push_back(owner);
          offsets[owner] = stack.bytes;
        }
        stack.bytes += part.bytes;
        stack.lifetime.last = std::max(stack.lifetime.last, part.lifetime.last);
      }
    });
  llvm::erase_if(allocations, [](const Allocation &it) { return it.owners.empty(); });
  return offsets;
}

static int64_t planActivations(const Timeline &timeline, int64_t tokenCapacity, bool isOffloaded,
                               Placer &placer) {
  SmallVector<Allocation> allocations = mergeInPlace(timeline, tokenCapacity, isOffloaded);
  DenseMap<Value, int64_t> offsetsInStack = stackWeights(timeline, allocations);
  int64_t arenaBytes = placer.assignOffsets(allocations);
  for (const Allocation &allocation : allocations)
    for (Value owner : allocation.owners)
      setActivationOffset(owner, allocation.offsetBytes + offsetsInStack.lookup(owner));
  return arenaBytes;
}

static void planState(ModuleOp module, PlanSizes &sizes) {
  auto reserve = [&](Type type, int64_t &arenaBytes) {
    int64_t bytes = getBufferBytes(cast<RankedTensorType>(type), /*tokenCapacity=*/0);
    return std::exchange(arenaBytes, arenaBytes + bytes);
  };
  for (auto slot : module.getOps<SlotOpInterface>())
    setStateOffset(slot,
                   reserve(slot.getType(), isOffloadedWeight(slot) ? sizes.offloadedWeightBytes
                                                                   : sizes.stateBytes));

  DenseMap<Attribute, int64_t> constants;
  module.walk([&](ConstantOp constant) {
    auto [entry, isNew] = constants.try_emplace(constant.getValue());
    if (isNew)
      entry->second = reserve(constant.getType(), sizes.stateBytes);
    setStateOffset(constant, entry->second);
  });
}

static LogicalResult planRank(ModuleOp module, int64_t tokenCapacity, Placer &placer) {
  std::optional<std::vector<Timeline>> timelines = Timeline::collect(module);
  if (!timelines)
    return failure();

  for (const Timeline &timeline : *timelines)
    for (Value buffer : llvm::make_first_range(timeline.getBuffers()))
      if (const int64_t rows = extentOf(buffer).capacity(tokenCapacity); rows > kMaxTokenCapacity)
        return emitModuleError(module)
               << "a micro-batch of " << tokenCapacity << " tokens can give a rank's experts "
               << rows << " rows, but the limit is " << kMaxTokenCapacity;

  PlanSizes sizes{.tokenCapacity = tokenCapacity, .stateBytes = 0, .activationBytes = 0};
  for (const Timeline &timeline : *timelines)
    for (bool isOffloaded : {false, true}) {
      int64_t &bytes = isOffloaded ? sizes.offloadedActivationBytes : sizes.activationBytes;
      bytes = std::max(bytes, planActivations(timeline, tokenCapacity, isOffloaded, placer));
    }
  if (std::max(sizes.activationBytes, sizes.offloadedActivationBytes) > kMaxArenaBytes)
    return emitModuleError(module) << "the activations need more than 2^60 bytes";
  planState(module, sizes);
  setPlanSizes(module, sizes);
  return verifyMemoryPlan(module, *timelines);
}

namespace {

struct PlanMemoryPass : graft::impl::PlanMemoryPassBase<PlanMemoryPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    if (tokenCapacity < 1 || tokenCapacity > kMaxTokenCapacity)
      return emitModuleError(module) << "the token capacity must be from 1 to " << kMaxTokenCapacity
                                     << ", not " << tokenCapacity.getValue();
    // Each rank has room for an equal part, and for an equal share of that.
    const Mesh mesh = getMesh(module);
    int64_t capacity = roundUp(ceilDiv(tokenCapacity, mesh[Axis::Context]), mesh[Axis::Tensor]);
    if (capacity * mesh[Axis::Context] > kMaxTokenCapacity)
      return emitModuleError(module) << "the token capacity, rounded up to a multiple of tp * cp, "
                                     << "must be at most " << kMaxTokenCapacity;
    Placer placer;
    if (failed(
            forEachRank(module, [&](ModuleOp rank) { return planRank(rank, capacity, placer); })))
      return failure();
    countLargestArenas(module);
    return verifyRanks(module);
  }

  void countLargestArenas(ModuleOp module) {
    int64_t stateBytes = 0, activationBytes = 0;
    for (ModuleOp rank : getRankModules(module)) {
      const PlanSizes sizes = getPlanSizes(rank).value_or(PlanSizes());
      stateBytes = std::max(stateBytes, sizes.stateBytes);
      activationBytes = std::max(activationBytes, sizes.activationBytes);
    }
    addToStatistic(getArgument(), statistics::kStateBytes, stateBytes);
    addToStatistic(getArgument(), statistics::kActivationBytes, activationBytes);
  }
};

} // namespace
