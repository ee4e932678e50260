#include "SplitPropagation.h"

#include "Utils/StepModule.h"

#include <deque>

using namespace mlir;
using namespace graft;

/// With at least so many units each, the ranks' parts differ by at most a quarter.
static constexpr int64_t kMinUnitsPerRank = 4;

/// Only the parts, without whether their overlaps are partial. Null for anything but a split.
static ShardingAttr getSplit(ShardingAttr sharding) {
  if (!splitsDim(sharding))
    return nullptr;
  return getSplitSharding(sharding.getContext(), sharding.getDim(), getParts(sharding),
                          /*partial=*/false);
}

static Parts splitFactor(int64_t extent, int64_t ranks, int64_t granularity) {
  while (granularity > 1 && extent / granularity < kMinUnitsPerRank * ranks)
    granularity /= 2;
  return splitEvenly(extent, ranks, granularity);
}

/// The sharding that an annotation means for a tensor of `type`.
static FailureOr<ShardingAttr> resolveAnnotation(Operation *op, RankedTensorType type,
                                                 int64_t ranks) {
  auto annotation = cast<ShardingAttr>(op->getDiscardableAttr(kShardingAttr));
  ShardingAttr sharding = annotation;
  if (!isPartial(sharding) && !splitsTokens(sharding) && !splitsDim(sharding))
    return ShardingAttr();
  int64_t dim = sharding.getDim();
  if (splitsDim(sharding) && sharding.getParts().empty() && dim < type.getRank() &&
      type.getDimSize(dim) >= ranks)
    sharding = getSplitSharding(op->getContext(), dim, splitEvenly(type.getDimSize(dim), ranks, 1),
                                /*partial=*/false);
  if (!fitsShape(sharding, type.getShape()) || !fitsRanks(sharding, ranks) ||
      (isa<ParameterOp>(op) && isPartial(sharding)))
    return emitError(op->getLoc())
           << annotation << " does not fit " << type << " on " << ranks << " ranks";
  if (!splitsDim(sharding))
    return sharding;
  return getSplitSharding(op->getContext(), dim, getParts(sharding), isPartial(sharding));
}

namespace {

class Propagator {
public:
  Propagator(ModuleOp module, ArrayRef<Operation *> ops, int64_t ranks);

  LogicalResult applyAnnotations(ModuleOp module);
  void applyPreferences(bool ofMixersHeads);
  SplitPlan takePlan() { return std::move(plan); }

private:
  ParameterOp findSourceParameter(Value value) const;
  void pin(Value value, ShardingAttr split);
  void pin(ParameterOp parameter, ShardingAttr split);
  void widenWindow(Value value, int64_t dim, const Parts &parts);
  void pinSharedWindows(const ShardingRule &rule, const Division &division);
  bool divide(Operation *op, const ShardingRule &rule, const Division &division);
  void followSplits(Operation *op);
  void propagate();

  SymbolTable symbols;
  ArrayRef<Operation *> ops;
  int64_t ranks;
  SplitPlan plan;
  /// The values that must be split as each parameter is: its reads, and its states' values.
  DenseMap<ParameterOp, SmallVector<Value>> parameterValues;
  /// The first split that reached each value. Where a later one differs, there is a reshard.
  DenseMap<Value, ShardingAttr> splits;
  /// For a value and dim, what is known so far from its slices or the inputs that it joins.
  DenseMap<std::pair<Value, int64_t>, Parts> windows;
  std::deque<Operation *> worklist;
};

} // namespace

Propagator::Propagator(ModuleOp module, ArrayRef<Operation *> ops, int64_t ranks)
    : symbols(module), ops(ops), ranks(ranks) {
  for (Operation *op : ops) {
    if (auto read = dyn_cast<ReadOp>(op)) {
      parameterValues[getParameterOf(read.getSlotAttr(), symbols)].push_back(read);
    } else if (auto accumulate = dyn_cast<AccumulateOp>(op)) {
      parameterValues[getParameterOf(accumulate.getSlotAttr(), symbols)].push_back(
          accumulate.getValue());
    }
  }
}

ParameterOp Propagator::findSourceParameter(Value value) const {
  while (auto cast = value.getDefiningOp<CastOp>())
    value = cast.getInput();
  return getReadParameter(value, symbols);
}

void Propagator::pin(Value value, ShardingAttr split) {
  if (!split || !splits.try_emplace(value, split).second)
    return;
  if (Operation *producer = value.getDefiningOp())
    worklist.push_back(producer);
  llvm::append_range(worklist, value.getUsers());
  if (ParameterOp parameter = findSourceParameter(value))
    pin(parameter, split);
}

void Propagator::pin(ParameterOp parameter, ShardingAttr split) {
  if (plan.parameters.try_emplace(parameter, split).second)
    for (Value value : parameterValues.lookup(parameter))
      pin(value, split);
}

/// Records the parts of some of a dim. Once they cover it, they split the value.
void Propagator::widenWindow(Value value, int64_t dim, const Parts &parts) {
  Parts &known = windows[{value, dim}];
  known.resize(ranks);
  for (auto [part, added] : llvm::zip(known, parts))
    part = part | added;
  if (findCovered(known).size() == shapeOf(value)[dim])
    pin(value, getSplitSharding(value.getContext(), dim, known, /*partial=*/false));
}

bool Propagator::divide(Operation *op, const ShardingRule &rule, const Division &division) {
  SmallVector<Shardings, 2> choices = rule.getShardings(division);
  if (choices.empty())
    return false;
  SmallVector<ShardingAttr> wanted = llvm::map_to_vector(choices.front(), getSplit);

  // Activations and biases are resharded instead of matrices, which are large and may be quantized.
  for (auto [operand, split] : llvm::zip(op->getOperands(), wanted)) {
    auto pinned = plan.parameters.find(findSourceParameter(operand));
    if (split && shapeOf(operand).size() > 1 && pinned != plan.parameters.end() &&
        pinned->second != split)
      return false;
  }
  plan.divisions.try_emplace(op, division);
  for (auto [tensor, split] : llvm::enumerate(wanted))
    pin(rule.getTensor(tensor), split);
  return true;
}

void Propagator::followSplits(Operation *op) {
  auto shardable = dyn_cast<ShardableOpInterface>(op);
  if (!shardable || plan.divisions.contains(op))
    return;
  ShardingRule rule(shardable);
  for (unsigned tensor = 0; tensor < rule.countTensors(); ++tensor) {
    std::optional<Division> division =
        rule.divideLike(tensor, splits.lookup(rule.getTensor(tensor)));
    if (!division)
      continue;
    if (divide(op, rule, *division))
      return;
    const Factor &factor = rule.factors[division->factor.value_or(0)];
    if (const FactorDim &dim = factor.dims.front();
        findCovered(division->parts).size() < factor.extent)
      widenWindow(rule.getTensor(dim.tensor), dim.dim, rule.project(division->parts, dim));
  }
}

void Propagator::propagate() {
  for (; !worklist.empty(); worklist.pop_front())
    followSplits(worklist.front());
}

LogicalResult Propagator::applyAnnotations(ModuleOp module) {
  for (ParameterOp parameter : module.getOps<ParameterOp>()) {
    if (!parameter->hasAttr(kShardingAttr))
      continue;
    std::optional<ShardingAttr> sharding =
        resolveAnnotation(parameter, parameter.getTensorType(), ranks);
    if (!sharding)
      return failure();
    pin(parameter, *sharding);
  }
  for (Operation *op : ops) {
    if (!op->hasAttr(kShardingAttr))
      continue;
    if (op->getNumResults() == 0)
      return op->emitOpError() << "has no result for its " << kShardingAttr;
    Value result = op->getResult(0);
    std::optional<ShardingAttr> sharding = resolveAnnotation(op, tensorTypeOf(result), ranks);
    if (!sharding)
      return failure();
    plan.requests[result] = *sharding;
    pin(result, getSplit(*sharding));
    // If that was no split, none may pass through it.
    splits.try_emplace(result, nullptr);
  }
  propagate();
  return success();
}

/// Every rank needs all of a key head that all heads share. If that is a slice, it belongs to the
/// windows of what it was cut from.
void Propagator::pinSharedWindows(const ShardingRule &rule, const Division &division) {
  for (const FactorDim &dim : rule.factors[division.factor.value_or(0)].dims) {
    if (!llvm::all_equal(rule.project(division.parts, dim)))
      continue;
    Value value = rule.getTensor(dim.tensor);
    while (isa_and_present<ReshapeOp, CastOp>(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    if (auto slice = value.getDefiningOp<SliceOp>()) {
      const int64_t end = slice.getStart() + shapeOf(value)[slice.getDim()];
      widenWindow(slice.getInput(), slice.getDim(), Parts(ranks, IndexSet(slice.getStart(), end)));
    }
  }
}

void Propagator::applyPreferences(bool ofMixersHeads) {
  for (Operation *op : ops) {
    auto shardable = dyn_cast<ShardableOpInterface>(op);
    if (!shardable || (ofMixersHeads && !isa<TokenMixerOpInterface>(op)))
      continue;
    ShardingRule rule(shardable);
    for (auto [index, factor] : llvm::enumerate(rule.factors)) {
      if (factor.preferredGranularity == 0 || plan.divisions.contains(op) ||
          (ofMixersHeads && !factor.needsIntervals))
        continue;
      const Division division = {
          .factor = index, .parts = splitFactor(factor.extent, ranks, factor.preferredGranularity)};
      if (divide(op, rule, division))
        pinSharedWindows(rule, division);
    }
    propagate();
  }
}

std::optional<SplitPlan> graft::propagateSplits(ModuleOp module, ArrayRef<Operation *> ops,
                                                int64_t ranks) {
  Propagator propagator(module, ops, ranks);
  if (failed(propagator.applyAnnotations(module)))
    return std::nullopt;
  // A convolution or an activation before a mixer can follow its heads, but not the reverse.
  propagator.applyPreferences(/*ofMixersHeads=*/true);
  propagator.applyPreferences(/*ofMixersHeads=*/false);
  return propagator.takePlan();
}
