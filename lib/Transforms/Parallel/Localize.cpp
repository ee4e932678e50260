#include "Localize.h"

#include "HeldParts.h"
#include "ReshardBuckets.h"
#include "ShardingChoice.h"
#include "Utils/Counting.h"
#include "Utils/StepModule.h"

#include "graft/Dialect/ParallelRanks.h"
#include "graft/Dialect/ShardingRule.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Threading.h"

namespace graft {
#define GEN_PASS_DEF_LOCALIZEPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

namespace {

/// Builds one rank's version of a reshard, in the steps before and after its collective.
class ReshardLowering {
public:
  ReshardLowering(ImplicitLocOpBuilder &builder, ReshardOp reshard, int64_t rank)
      : builder(builder), whole(withSharding(reshard.getType(), nullptr)),
        source(shardingOf(reshard.getInput())), target(shardingOf(reshard.getType())),
        collective(findCollective(source, target)), rank(rank) {}

  std::optional<Collective> getCollective() const { return collective; }
  Value buildSent(Value input);
  Type getReceivedType() const { return withSharding(whole, getReached()); }
  /// Without a collective, `received` is the input.
  Value buildResult(Value received) { return lowerLocally(received, getReached(), target); }

private:
  ShardingAttr getReached() const {
    if (!collective)
      return source;
    return collective == Collective::ReduceScatter ? target : nullptr;
  }
  Value lowerLocally(Value value, ShardingAttr from, ShardingAttr to);

  ImplicitLocOpBuilder &builder;
  RankedTensorType whole;
  ShardingAttr source, target;
  std::optional<Collective> collective;
  int64_t rank;
};

} // namespace

Value ReshardLowering::lowerLocally(Value value, ShardingAttr from, ShardingAttr to) {
  if (from == to)
    return value;
  if (splitsTokens(to))
    return ShardTokensOp::create(builder, withSharding(whole, to), value);
  if (!splitsDim(from) && !splitsDim(to))
    return rank == 0 ? value : buildZeros(builder, whole);

  ShardingAttr finest = splitsDim(to) ? to : from;
  int64_t dim = finest.getDim();
  auto partOf = [&](ShardingAttr sharding) {
    return splitsDim(sharding) ? getParts(sharding)[rank] : IndexSet(0, whole.getDimSize(dim));
  };
  // Where copies become terms, only one rank keeps each.
  bool makesTerms = isPartial(to) && !isPartial(from);
  IndexSet offered = makesTerms ? findOwned(getParts(finest), rank) : partOf(from);
  return assemble(builder, dim, partOf(to),
                  HeldPart{.value = value, .held = partOf(from), .offered = offered});
}

Value ReshardLowering::buildSent(Value input) {
  if (!collective || collective == Collective::AllGather)
    return input;
  // Parts of a dim can be uneven, so they travel as terms with zeros around them.
  return lowerLocally(input, source, getPartialSharding(builder.getContext()));
}

/// From a share of the tokens to parts of another dim, or back. Each rank sends every other only
/// what that one lacks.
static Value buildAllToAll(ImplicitLocOpBuilder &builder, ReshardOp reshard, Value input,
                           int64_t rank) {
  bool givesShares = splitsTokens(shardingOf(reshard.getType()));
  Type splitType = givesShares ? reshard.getInput().getType() : reshard.getType();
  ShardingAttr split = shardingOf(splitType);
  ArrayRef<IndexSet> parts = getParts(split);
  const IndexSet all = findCovered(parts);
  auto exchange = [&](ValueRange inputs, TypeRange outputs) {
    return buildCollective(builder, Collective::AllToAll, Axis::Tensor, inputs, outputs);
  };

  if (!givesShares) {
    const HeldPart own{.value = input, .held = all, .offered = all};
    auto cut = [&](const IndexSet &part) { return assemble(builder, split.getDim(), part, own); };
    return exchange(llvm::map_to_vector(parts, cut), getLocalType(splitType, rank)).front();
  }
  SmallVector<Type> types;
  for (int64_t peer = 0; peer < std::ssize(parts); ++peer)
    types.push_back(withSharding(getLocalType(splitType, peer), shardingOf(reshard.getType())));
  SmallVector<HeldPart, 0> received;
  for (OpResult share : exchange(input, types)) {
    int64_t peer = share.getResultNumber();
    received.push_back({.value = share, .held = parts[peer], .offered = findOwned(parts, peer)});
  }
  return assemble(builder, split.getDim(), all, received);
}

static void lowerBucket(const ReshardBucket &bucket, int64_t rank, ImplicitLocOpBuilder &builder,
                        IRMapping &values) {
  builder.setLoc(bucket.front()->getLoc());
  if (ReshardOp only = bucket.front(); getCollective(only) == Collective::AllToAll) {
    values.map(only->getResult(0),
               buildAllToAll(builder, only, values.lookup(only.getInput()), rank));
    return;
  }
  SmallVector<ReshardLowering, 4> lowerings;
  SmallVector<Value> tensors;
  SmallVector<Type> types;
  for (ReshardOp reshard : bucket) {
    ReshardLowering &lowering = lowerings.emplace_back(builder, reshard, rank);
    tensors.push_back(lowering.buildSent(values.lookup(reshard.getInput())));
    types.push_back(lowering.getReceivedType());
  }
  if (std::optional<Collective> collective = lowerings.front().getCollective())
    tensors = buildCollective(builder, *collective, Axis::Tensor, tensors, types);
  for (auto [reshard, lowering, tensor] : llvm::zip(bucket, lowerings, tensors))
    values.map(reshard->getResult(0), lowering.buildResult(tensor));
}

static void localizeFunction(FuncOp function, const ReshardBuckets &buckets, int64_t rank,
                             ImplicitLocOpBuilder &builder) {
  auto localTypes = [&](TypeRange types) {
    return llvm::map_to_vector(types, [&](Type type) { return getLocalType(type, rank); });
  };
  auto local = FuncOp::create(builder, function.getLoc(), function.getName(),
                              builder.getFunctionType(localTypes(function.getArgumentTypes()),
                                                      localTypes(function.getResultTypes())));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(local.addEntryBlock());
  IRMapping values;
  values.map(function.getArguments(), local.getArguments());

  for (Operation &op : function.front()) {
    if (isa<ReshardOp>(op)) {
      if (auto bucket = buckets.find(&op); bucket != buckets.end())
        lowerBucket(bucket->second, rank, builder, values);
      continue;
    }
    Operation *copy = builder.clone(op, values);
    for (Value result : copy->getResults())
      result.setType(getLocalType(result.getType(), rank));
    if (auto shardable = dyn_cast<ShardableOpInterface>(op))
      shardable.adaptToRank(copy, rank);
  }
}

static ModuleOp localizeStage(ModuleOp stage, const ReshardBuckets &buckets, bool isPipelined,
                              int64_t rank) {
  std::string name = "tp" + std::to_string(rank);
  int64_t stageIndex = getPosition(stage)[Axis::Pipeline];
  if (isPipelined)
    name = "stage" + std::to_string(stageIndex) + "." + name;
  auto local = ModuleOp::create(stage.getLoc(), name);
  setIndexAlong(Axis::Pipeline, local, stageIndex);
  setIndexAlong(Axis::Tensor, local, rank);

  auto builder = ImplicitLocOpBuilder::atBlockEnd(stage.getLoc(), local.getBody());
  for (Operation &op : *stage.getBody()) {
    if (auto function = dyn_cast<FuncOp>(op)) {
      localizeFunction(function, buckets, rank, builder);
      continue;
    }
    Operation *copy = builder.clone(op);
    if (auto state = dyn_cast<StateOp>(copy))
      state.setType(cast<RankedTensorType>(getLocalType(state.getType(), rank)));
    auto parameter = dyn_cast<ParameterOp>(copy);
    if (parameter && shardingOf(parameter.getType())) {
      parameter.setWhole(parameter.getType());
      parameter.setType(cast<RankedTensorType>(getLocalType(parameter.getType(), rank)));
    }
  }
  return local;
}

/// Types may have been edited since `graft-partition` chose them.
static LogicalResult verifyShardings(Operation *op, int64_t ranks, const SymbolTable &symbols) {
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  if (auto slot = dyn_cast<SlotOpInterface>(op))
    types.push_back(slot.getType());
  if (auto function = dyn_cast<FuncOp>(op))
    llvm::append_range(types, function.getArgumentTypes());
  for (Type type : types)
    if (shardingOf(type) && (!hasValidShape(type) || !fitsRanks(shardingOf(type), ranks)))
      return op->emitOpError() << "has " << type << ", which does not fit " << ranks << " ranks";

  auto shardable = dyn_cast<ShardableOpInterface>(op);
  if (shardable && !ShardingRule(shardable).admitsTypes(ranks))
    return op->emitOpError() << "has shardings that its rule does not allow";
  if (isa<AccumulateOp, WriteOp>(op)) {
    auto state = symbols.lookup<StateOp>(getChangedSlots(op).front().getAttr());
    if (shardingOf(op->getOperand(0)) != shardingOf(state.getType()))
      return op->emitOpError() << "needs the sharding of its state";
    return success();
  }
  if (!shardable &&
      !isa<ReshardOp, ReadOp, ConstantOp, SlotOpInterface, FuncOp, func::ReturnOp>(op))
    return refuseAsUnshardable(op);
  return success();
}

static LogicalResult verifyStage(ModuleOp stage, int64_t ranks) {
  SymbolTable symbols(stage);
  for (Operation &op : *stage.getBody()) {
    auto function = dyn_cast<FuncOp>(op);
    if (failed(verifyShardings(&op, ranks, symbols)) ||
        (function && failed(verifyStraightLine(function))))
      return failure();
    if (function)
      for (Operation &inner : function.front())
        if (failed(verifyShardings(&inner, ranks, symbols)))
          return failure();
  }
  return success();
}

LogicalResult graft::localize(ModuleOp module) {
  if (!needsLocalizing(module))
    return success();
  SmallVector<ModuleOp> stages = getRankModules(module);
  Mesh mesh = getMesh(module);
  if (failed(forEachInParallel(module.getContext(), stages.size(), [&](size_t index) {
        return verifyStage(stages[index], mesh[Axis::Tensor]);
      })))
    return failure();

  // Under this name, whichever pass has asked.
  const auto counter =
      countNewOps<StartOp>("graft-localize", statistics::kCollectivesPlaced, module);
  ReshardBuckets buckets;
  for (ModuleOp stage : stages)
    for (FuncOp function : stage.getOps<FuncOp>())
      bucketReshards(function, buckets);

  SmallVector<ModuleOp> ranks(stages.size() * mesh[Axis::Tensor]);
  parallelFor(module.getContext(), 0, ranks.size(), [&](size_t index) {
    auto position = static_cast<int64_t>(index);
    ranks[index] = localizeStage(stages[position / mesh[Axis::Tensor]], buckets,
                                 mesh[Axis::Pipeline] > 1, position % mesh[Axis::Tensor]);
  });
  replaceBody(module, ranks);
  return success();
}

LogicalResult graft::forEachRank(ModuleOp module, function_ref<LogicalResult(ModuleOp)> action) {
  if (failed(localize(module)) || failed(verifyRankModules(module)))
    return failure();
  SmallVector<ModuleOp> ranks = getRankModules(module);
  return forEachInParallel(module.getContext(), ranks.size(),
                           [&](size_t index) { return action(ranks[index]); });
}

namespace {

struct LocalizePass : graft::impl::LocalizePassBase<LocalizePass> {
  LogicalResult run(ModuleOp module) override { return localize(module); }
};

} // namespace
