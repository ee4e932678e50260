#include "ShardingChoice.h"

#include "Utils/Costs.h"
#include "Utils/StepModule.h"

using namespace mlir;
using namespace graft;

// Costs are in units of sending one element for each token.

/// What a collective costs whatever its size.
static constexpr double kLatency = 1024;
static constexpr double kFlop = 1.0 / 256;
/// These two only break ties.
static constexpr double kComputedElement = 1.0 / 128;
static constexpr double kCopiedElement = 1.0 / 1024;

/// An all-reduce is a reduce-scatter and an all-gather, so those choices tie, and the one that
/// computes on a share of the tokens in between wins.
static double getExchangeCost(Value value, ShardingAttr from, ShardingAttr to) {
  std::optional<Collective> collective = findCollective(from, to);
  if (!collective)
    return 0;
  return (collective == Collective::AllReduce ? 2 : 1) * (kLatency + countElementsPerToken(value));
}

static double getReshardCost(Value value, ShardingAttr to) {
  if (shardingOf(value) == to)
    return 0;
  return getExchangeCost(value, shardingOf(value), to) +
         kCopiedElement * countElementsPerToken(value);
}

namespace {

class Chooser {
public:
  Chooser(ModuleOp module, const SplitPlan &plan, int64_t ranks)
      : symbols(module), plan(plan), ranks(ranks),
        tokens(getTokenSharding(module.getContext(), ranks)) {}

  void shardSlots(ModuleOp module);
  void findDemands(ArrayRef<Operation *> ops);
  LogicalResult shard(Operation *op);

private:
  Value findNearest(Value value, ShardingAttr sharding) const;
  Value provide(Value value, ShardingAttr sharding, OpBuilder &builder);
  double getResultCost(Value result, ShardingAttr sharding) const;
  double getCost(Operation *op, const Shardings &shardings, bool isRedundant) const;
  Shardings choose(ShardableOpInterface op) const;
  LogicalResult apply(Operation *op, const Shardings &shardings);

  SymbolTable symbols;
  const SplitPlan &plan;
  int64_t ranks;
  ShardingAttr tokens;
  /// Activations that some op takes replicated, whatever is chosen.
  DenseSet<Value> neededWhole;
  /// Activations that have to be gathered at some point on their way to an op that needs all
  /// tokens.
  DenseSet<Value> wantedWhole;
  /// The forms in which a value exists, if it has been resharded.
  DenseMap<Value, SmallVector<Value, 2>> forms;
};

} // namespace

void Chooser::shardSlots(ModuleOp module) {
  for (ParameterOp parameter : module.getOps<ParameterOp>())
    parameter.setType(withSharding(parameter.getType(), plan.parameters.lookup(parameter)));
  // Summing even where all ranks could compute the same keeps replicas identical to the bit.
  for (StateOp state : module.getOps<StateOp>()) {
    ShardingAttr sharding = plan.parameters.lookup(getParameterOf(state, symbols));
    if (!isWeightNorm(state))
      sharding = getShardingOfTerms(module.getContext(), sharding);
    state.setType(withSharding(state.getType(), sharding));
  }
}

void Chooser::findDemands(ArrayRef<Operation *> ops) {
  for (Operation *op : llvm::reverse(ops)) {
    auto shardable = dyn_cast<ShardableOpInterface>(op);
    if (!shardable)
      continue;
    ShardingRule rule(shardable);
    auto division = plan.divisions.find(op);
    bool isDivided = division != plan.divisions.end();
    auto isWanted = [&](Value result) { return wantedWhole.contains(result); };
    if (isDivided || rule.mixesTokens || llvm::any_of(op->getResults(), isWanted))
      wantedWhole.insert_range(op->getOperands());
    if (!isDivided)
      continue;
    Shardings shardings = rule.getShardings(division->second).front();
    for (auto [operand, sharding] : llvm::zip(op->getOperands(), shardings))
      if (!sharding && hasTokenDim(operand.getType()))
        neededWhole.insert(operand);
  }
}

Value Chooser::findNearest(Value value, ShardingAttr sharding) const {
  auto known = forms.find(value);
  if (known == forms.end())
    return value;
  return *llvm::min_element(known->second, [&](Value a, Value b) {
    return getReshardCost(a, sharding) < getReshardCost(b, sharding);
  });
}

Value Chooser::provide(Value value, ShardingAttr sharding, OpBuilder &builder) {
  Value nearest = findNearest(value, sharding);
  if (shardingOf(nearest) == sharding)
    return nearest;
  Value resharded =
      ReshardOp::create(builder, value.getLoc(), withSharding(value.getType(), sharding), nearest);
  SmallVector<Value, 2> &known = forms.try_emplace(value, 1, value).first->second;
  // Once a sum is formed its terms can die. Otherwise the residual stream would stay partial, at
  // full size on every rank.
  if (isPartial(shardingOf(nearest)) && !isPartial(sharding))
    llvm::erase(known, nearest);
  known.push_back(resharded);
  return resharded;
}

/// What it will take to make a result usable.
double Chooser::getResultCost(Value result, ShardingAttr sharding) const {
  if (auto request = plan.requests.find(result); request != plan.requests.end())
    return getExchangeCost(result, sharding, request->second);
  // A partial gradient is summed once a step.
  if (!hasTokenDim(result.getType()) || (splitsDim(sharding) && !isPartial(sharding)))
    return 0;
  return getExchangeCost(result, sharding, wantedWhole.contains(result) ? nullptr : tokens);
}

double Chooser::getCost(Operation *op, const Shardings &shardings, bool isRedundant) const {
  double cost = 0;
  bool exchanges = false;
  bool takesTerms = false;
  bool makesTerms = false;
  for (auto [operand, sharding] : llvm::zip(op->getOperands(), shardings)) {
    if (isa<RowsType>(operand.getType()) || (!sharding && neededWhole.contains(operand)))
      continue;
    Value nearest = findNearest(operand, sharding);
    cost += getReshardCost(nearest, sharding);
    exchanges |= findCollective(shardingOf(nearest), sharding).has_value();
    if (isPartial(sharding) && isPartial(shardingOf(nearest)))
      takesTerms = true;
    else if (isPartial(sharding) && hasTokenDim(operand.getType()))
      makesTerms = true;
  }
  // Terms that can pass through for free do, in the hope of joining another sum. That is how an
  // adapter comes to share its base's collective.
  double work = kFlop * countFlopsPerToken(op);
  if (takesTerms && !makesTerms && !exchanges)
    return cost + work;

  for (auto [result, sharding] :
       llvm::zip(op->getResults(), ArrayRef(shardings).take_back(op->getNumResults()))) {
    cost += getResultCost(result, sharding);
    work += kComputedElement * countElementsPerToken(result);
  }
  return cost + (isRedundant ? work : work / static_cast<double>(ranks));
}

Shardings Chooser::choose(ShardableOpInterface op) const {
  SmallVector<Division, 2> divisions = {Division(), Division{.tokenShares = ranks}};
  if (auto planned = plan.divisions.find(op); planned != plan.divisions.end())
    divisions = {planned->second};

  ShardingRule rule(op);
  Shardings best;
  double lowest = INFINITY;
  for (const Division &division : divisions) {
    for (const Shardings &shardings : rule.getShardings(division)) {
      double cost = getCost(op, shardings, !division.factor && division.tokenShares == 0);
      if (cost < lowest)
        std::tie(best, lowest) = std::tie(shardings, cost);
    }
  }
  return best;
}

LogicalResult Chooser::apply(Operation *op, const Shardings &shardings) {
  OpBuilder builder(op);
  for (auto [operand, sharding] : llvm::zip(op->getOpOperands(), shardings)) {
    Value value = operand.get();
    if (shardingOf(value) != sharding && isa<QuantizedType>(elementTypeOf(value)))
      return op->emitOpError() << "would have to reshard its quantized weight";
    operand.set(provide(value, sharding, builder));
  }
  for (auto [result, sharding] :
       llvm::zip(op->getResults(), ArrayRef(shardings).take_back(op->getNumResults())))
    result.setType(withSharding(result.getType(), sharding));

  if (op->removeDiscardableAttr(kShardingAttr)) {
    Value result = op->getResult(0);
    builder.setInsertionPointAfter(op);
    Value requested = provide(result, plan.requests.lookup(result), builder);
    forms[result] = {requested};
  }
  return success();
}

LogicalResult Chooser::shard(Operation *op) {
  auto shardingOfSlot = [&](StringRef name) {
    return shardingOf(symbols.lookup<SlotOpInterface>(name).getType());
  };
  if (auto shardable = dyn_cast<ShardableOpInterface>(op))
    return apply(op, choose(shardable));
  if (auto read = dyn_cast<ReadOp>(op))
    return apply(op, {shardingOfSlot(read.getSlot())});
  if (isa<AccumulateOp, WriteOp>(op))
    return apply(op, {shardingOfSlot(getChangedSlots(op).front().getValue())});
  if (isa<ConstantOp, func::ReturnOp>(op))
    return apply(op, Shardings(op->getNumOperands() + op->getNumResults()));
  return refuseAsUnshardable(op);
}

LogicalResult graft::chooseShardings(ModuleOp module, ArrayRef<Operation *> ops,
                                     const SplitPlan &plan, int64_t ranks) {
  Chooser chooser(module, plan, ranks);
  chooser.shardSlots(module);
  chooser.findDemands(ops);
  return success(llvm::all_of(ops, [&](Operation *op) { return succeeded(chooser.shard(op)); }));
}
