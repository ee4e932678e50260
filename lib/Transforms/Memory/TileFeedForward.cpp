#include "Parallel/Localize.h"
#include "Utils/Counting.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

#include "mlir/IR/IRMapping.h"

namespace graft {
#define GEN_PASS_DEF_TILEFEEDFORWARDPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

using Ops = DenseSet<Operation *>;

static bool isActivation(Operation *op) {
  return (isa<GatedOp, GatedGradOp, UnaryOp, UnaryGradOp>(op) ||
          op->hasTrait<ActivationFunction>()) &&
         hasTokenDim(op->getResult(0).getType());
}

static bool isMatmul(Operation *op) { return isa<CostOpInterface>(op); }

/// The ops that make or use the wide values around `activation`. A matmul ends the search on its
/// narrow side. Nothing if one of those values is needed whole.
static std::optional<Ops> findOpsOnWideValues(Operation *activation) {
  Ops ops;
  SetVector<Value> wide;
  wide.insert(activation->getResult(0));
  for (size_t next = 0; next < wide.size(); ++next) {
    Value value = wide[next];
    SmallVector<Operation *> neighbours(value.getUsers());
    neighbours.push_back(value.getDefiningOp());
    for (Operation *op : neighbours) {
      if (!op || op->getBlock() != activation->getBlock() || !ForTilesOp::canRunInTiles(op))
        return std::nullopt;
      ops.insert(op);
      for (Value other : llvm::concat<Value>(op->getOperands(), op->getResults()))
        if (hasTokenDim(other.getType()) && (!isMatmul(op) || shapeOf(other) == shapeOf(value)))
          wide.insert(other);
    }
  }
  return ops;
}

/// Calls `visit` with the ops that define what `op`, or one inside it, uses.
static void forEachProducer(Operation *op, function_ref<void(Operation *)> visit) {
  op->walk([&](Operation *user) {
    for (Value operand : user->getOperands())
      visit(operand.getDefiningOp());
  });
}

namespace {

/// Ops that become one loop, in their order.
struct Group {
  SetVector<Operation *> members;
  /// The ops among them that need their results, and so must follow the loop.
  SmallVector<Operation *> followers;
};

} // namespace

/// Adds the ops through which one of `ops` depends on another, such as an adapter's first matmul.
static std::optional<Group> formGroup(const Ops &ops, bool mayReorderCollectives) {
  auto isBefore = [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); };
  auto [first, last] = std::minmax_element(ops.begin(), ops.end(), isBefore);
  auto range = llvm::make_range((*first)->getIterator(), std::next((*last)->getIterator()));

  Ops needed = ops;
  for (Operation &op : llvm::reverse(range))
    if (needed.contains(&op))
      forEachProducer(&op, [&](Operation *producer) { needed.insert(producer); });

  Group group;
  Ops dependents = ops;
  bool delaysCollective = false;
  for (Operation &op : range) {
    forEachProducer(&op, [&](Operation *producer) {
      if (dependents.contains(producer))
        dependents.insert(&op);
    });
    if (!mayReorderCollectives && involvesOtherModules(&op)) {
      delaysCollective |= dependents.contains(&op);
      if (delaysCollective)
        dependents.insert(&op);
    }
    if (!dependents.contains(&op))
      continue;
    if (!needed.contains(&op)) {
      group.followers.push_back(&op);
      continue;
    }
    auto isPartialSum = [&](Value operand) {
      return group.members.contains(operand.getDefiningOp()) && !hasTokenDim(operand.getType());
    };
    if (!ForTilesOp::canRunInTiles(&op) || llvm::any_of(op.getOperands(), isPartialSum))
      return std::nullopt;
    group.members.insert(&op);
  }
  return group;
}

/// A loop cuts one extent into tiles.
static bool hasOneExtent(const Group &group) {
  SmallVector<Extent> extents;
  for (Operation *op : group.members)
    for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (hasTokenDim(value.getType()))
        extents.push_back(extentOf(value));
  return llvm::all_equal(extents);
}

/// A gradient that is only added to its slot can be added a tile at a time, and needs no sum.
static SetVector<Operation *> withAccumulations(const SetVector<Operation *> &members) {
  SetVector<Operation *> all;
  for (Operation *op : members) {
    all.insert(op);
    if (op->hasOneUse() && isa<AccumulateOp>(*op->user_begin()))
      all.insert(*op->user_begin());
  }
  return all;
}

static void buildLoop(const Group &group, int64_t tokens, Location loc) {
  SetVector<Operation *> body = withAccumulations(group.members);
  auto isOutside = [&](Operation *op) { return !body.contains(op); };
  SetVector<Value> inputs;
  SmallVector<Value> outputs;
  for (Operation *op : body) {
    for (Value operand : op->getOperands())
      if (hasTokenDim(operand.getType()) && isOutside(operand.getDefiningOp()))
        inputs.insert(operand);
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), isOutside))
        outputs.push_back(result);
  }

  OpBuilder builder(group.members.back());
  auto loop = ForTilesOp::create(builder, loc, ValueRange(outputs).getTypes(), tokens,
                                 inputs.getArrayRef(), /*tile_offsets=*/nullptr);
  for (Operation *op : llvm::reverse(group.followers))
    op->moveAfter(loop);

  Block *block = builder.createBlock(&loop.getRegion());
  IRMapping tiles;
  for (Value input : inputs)
    tiles.map(input, block->addArgument(loop.getTileType(input.getType()), input.getLoc()));
  for (Operation *op : body)
    for (Value result : builder.clone(*op, tiles)->getResults())
      result.setType(loop.getTileType(result.getType()));
  YieldOp::create(builder, loc,
                  llvm::map_to_vector(outputs, [&](Value value) { return tiles.lookup(value); }));

  for (auto [value, whole] : llvm::zip(outputs, loop.getResults()))
    value.replaceAllUsesWith(whole);
  for (Operation *op : llvm::reverse(body))
    op->erase();
}

static void tileFunction(FuncOp function, int64_t tokens, bool mayReorderCollectives,
                         function_ref<void(Location, bool isTiled)> report) {
  SetVector<Operation *> activations;
  for (Operation &op : llvm::reverse(function.front()))
    if (isActivation(&op))
      activations.insert(&op);

  while (!activations.empty()) {
    Operation *activation = activations.pop_back_val();
    Location loc = activation->getLoc();
    std::optional<Ops> ops = findOpsOnWideValues(activation);
    std::optional<Group> group = ops ? formGroup(*ops, mayReorderCollectives) : std::nullopt;
    if (!group || llvm::none_of(group->members, isMatmul) || !hasOneExtent(*group)) {
      report(loc, /*isTiled=*/false);
      continue;
    }
    activations.set_subtract(group->members);
    buildLoop(*group, tokens, loc);
    report(loc, /*isTiled=*/true);
  }
}

/// The present places of the function's collectives, in the order that tiling would give them.
static SmallVector<int64_t> predictCollectiveOrder(FuncOp function, int64_t tokens) {
  OwningOpRef<FuncOp> copy = function.clone();
  DenseMap<Operation *, int64_t> places;
  for (Operation &op : copy->front())
    if (involvesOtherModules(&op))
      places.try_emplace(&op, places.size());
  tileFunction(*copy, tokens, /*mayReorderCollectives=*/true, [](Location, bool) {});
  SmallVector<int64_t> order;
  for (Operation &op : copy->front())
    if (involvesOtherModules(&op))
      order.push_back(places.at(&op));
  return order;
}

/// A loop delays the collectives that need its results. The parts of tensor-parallel ranks have
/// different sizes, so those may form different loops, and would then wait for each other forever.
static bool peersReorderAlike(ModuleOp module, int64_t tokens) {
  if (getMesh(module)[kStageAxes] == 1)
    return true;
  DenseMap<std::pair<int64_t, StringAttr>, SmallVector<int64_t>> orders;
  for (ModuleOp rank : getRankModules(module))
    for (FuncOp function : llvm::make_filter_range(rank.getOps<FuncOp>(), runsForEachMicroBatch)) {
      SmallVector<int64_t> order = predictCollectiveOrder(function, tokens);
      auto [peers, isFirst] =
          orders.try_emplace({getPosition(rank)[Axis::Pipeline], function.getSymNameAttr()}, order);
      if (!isFirst && peers->second != order)
        return false;
    }
  return true;
}

namespace {

struct TileFeedForwardPass : graft::impl::TileFeedForwardPassBase<TileFeedForwardPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    if (tokens < 1)
      return emitModuleError(module)
             << "a tile needs at least one token, not " << tokens.getValue();
    if (failed(localize(module)) || failed(verifyRankModules(module)))
      return failure();
    SmallVector<FuncOp> functions;
    for (ModuleOp rank : getRankModules(module))
      llvm::append_range(functions, rank.getOps<FuncOp>());
    if (llvm::any_of(functions, [](FuncOp it) { return failed(verifyStraightLine(it)); }))
      return failure();

    const auto counter = countNewOps<ForTilesOp>(getArgument(), statistics::kBlocksTiled, module);
    bool mayReorderCollectives = peersReorderAlike(module, tokens);
    auto report = [&](Location loc, bool isTiled) {
      if (isTiled)
        remarkRewritten(getArgument(), loc, "it runs in tiles");
      else
        remarkLeftAlone(getArgument(), loc,
                        "its values are saved, or pass an op that needs all tokens");
    };
    // One rank at a time, since MLIR's remarks cannot be emitted from several threads.
    for (FuncOp function : llvm::make_filter_range(functions, runsForEachMicroBatch))
      tileFunction(function, tokens, mayReorderCollectives, report);
    if (!hasReached(module, Phase::Tiled))
      remarkIdle(getArgument(), module,
                 "each block's values are saved, or pass an op that needs all tokens",
                 "graft-recompute");
    return success();
  }
};

} // namespace
