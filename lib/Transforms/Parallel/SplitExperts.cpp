#include "SplitExperts.h"

#include "Localize.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

static bool takesGroups(Operation *op) {
  return isa<GroupedMatmulOp, GroupedWeightGradOp, GroupedSumOp>(op);
}

/// Of a grouped op, those have an expert for each index of dim 0.
static bool isStaticWeight(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() > 1 && !hasTokenDim(type);
}

namespace {

/// The parameters of one rank's experts, and the values that follow from them or are added to them.
class ExpertWeights {
public:
  explicit ExpertWeights(ModuleOp rank);

  /// Adds all that is connected to the grouped ops, or to the parameters of `names`, and adds the
  /// parameters that it finds to those.
  LogicalResult collect(llvm::StringSet<> &names);
  void split(int64_t ranks);

private:
  void add(ParameterOp parameter);
  void addTensorsOf(Operation *op);
  LogicalResult follow(Value value, Operation *op);

  ModuleOp rank;
  SymbolTable symbols;
  DenseMap<ParameterOp, SmallVector<Value>> valuesOfSlots;
  SetVector<ParameterOp> parameters;
  SetVector<Value> values;
};

/// Puts an all-to-all after each `dispatch` of a rank, and one before each `combine`.
class RowSender {
public:
  explicit RowSender(int64_t ranks) : ranks(ranks) {}

  LogicalResult rewrite(FuncOp function);
  /// Tells `backward` what its saved values have become.
  void link(FuncOp forward, FuncOp backward);

private:
  void countRows(SortChoicesOp sort);
  Value sendBack(Value received, Operation *user);

  int64_t ranks;
  int64_t sites = 0;
  /// By the places of each routing.
  DenseMap<Value, Extent> extents;
  DenseMap<Value, Value> sentBack;
};

} // namespace

static FlatSymbolRefAttr findSlot(Operation *op) {
  if (auto read = dyn_cast<ReadOp>(op))
    return read.getSlotAttr();
  return isa<AccumulateOp, WriteOp>(op) ? getChangedSlots(op).front() : nullptr;
}

ExpertWeights::ExpertWeights(ModuleOp rank) : rank(rank), symbols(rank) {
  rank.walk([&](Operation *op) {
    if (FlatSymbolRefAttr slot = findSlot(op))
      valuesOfSlots[getParameterOf(slot, symbols)].push_back(isa<ReadOp>(op) ? op->getResult(0)
                                                                             : op->getOperand(0));
    else if (takesGroups(op))
      addTensorsOf(op);
  });
}

void ExpertWeights::add(ParameterOp parameter) {
  if (parameters.insert(parameter))
    values.insert_range(valuesOfSlots.lookup(parameter));
}

void ExpertWeights::addTensorsOf(Operation *op) {
  for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (isStaticWeight(tensor))
      values.insert(tensor);
}

LogicalResult ExpertWeights::follow(Value value, Operation *op) {
  if (FlatSymbolRefAttr slot = op ? findSlot(op) : nullptr) {
    add(getParameterOf(slot, symbols));
    return success();
  }
  // Casts, sums of gradients, and what tensor parallelism makes of a bias treat each expert alone.
  auto keepsExperts = [&](Value other) {
    return shapeOf(other).empty() ||
           (isStaticWeight(other) && shapeOf(other).front() == shapeOf(value).front());
  };
  const bool isPlain =
      isa_and_present<CastOp, AddOp, BroadcastOp, SliceOp, PadOp, ConcatOp>(op) &&
      llvm::all_of(llvm::concat<Value>(op->getOperands(), op->getResults()), keepsExperts);
  if (!isPlain && !(op && takesGroups(op)))
    return emitError(op ? op->getLoc() : value.getLoc())
           << "expert parallelism needs the experts' weights to be parameters with no other use";
  addTensorsOf(op);
  return success();
}

LogicalResult ExpertWeights::collect(llvm::StringSet<> &names) {
  for (ParameterOp parameter : rank.getOps<ParameterOp>())
    if (names.contains(parameter.getSymName()))
      add(parameter);
  // The list grows as it is walked.
  size_t next = 0;
  while (next < values.size()) {
    Value value = values[next++];
    auto follows = [&](Operation *op) { return succeeded(follow(value, op)); };
    if (!follows(value.getDefiningOp()) || !llvm::all_of(value.getUsers(), follows))
      return failure();
  }
  for (ParameterOp parameter : parameters)
    names.insert(parameter.getSymName());
  return success();
}

void ExpertWeights::split(int64_t ranks) {
  for (Value value : values)
    value.setType(getExpertsPart(tensorTypeOf(value), ranks));
  for (ParameterOp parameter : parameters) {
    parameter.setWhole(parameter.getWholeType());
    parameter.setType(getExpertsPart(parameter.getTensorType(), ranks));
    parameter.setExpertsSplit(true);
  }
  for (StateOp state : rank.getOps<StateOp>())
    if (parameters.contains(getParameterOf(state, symbols)))
      state.setType(getExpertsPart(cast<RankedTensorType>(state.getType()), ranks));
}

static Value buildExpertsAllToAll(ImplicitLocOpBuilder &builder, Value rows, const Extent &extent) {
  return buildCollective(builder, Collective::AllToAll, Axis::Expert, rows,
                         withExtent(rows.getType(), extent))
      .front();
}

void RowSender::countRows(SortChoicesOp sort) {
  Value offsets = sort.getOffsets();
  const int64_t experts = shapeOf(offsets).front() - 1, own = ceilDiv(experts, ranks);
  const int64_t choices = shapeOf(sort.getPlaces()).back();
  // At worst, every token of every rank chooses as many of this rank's experts as it can.
  const Extent extent{.kind = ExtentKind::Received,
                      .factor = choices,
                      .maxFactor = std::max(ranks * std::min(choices, own), choices),
                      .site = sites++};
  extents[sort.getPlaces()] = extent;

  ImplicitLocOpBuilder builder(sort.getLoc(), sort->getNextNode());
  Value all = buildCollective(builder, Collective::AllGather, Axis::Expert, offsets,
                              tensorTypeOf(offsets).clone({ranks * (experts + 1)}))
                  .front();
  Value counted =
      CountReceivedOp::create(builder, tensorTypeOf(offsets).clone({own + 1}), all, extent.site);
  offsets.replaceAllUsesExcept(counted, all.getDefiningOp<WaitOp>().getStart());
}

Value RowSender::sendBack(Value received, Operation *user) {
  const Extent extent = extentOf(received);
  if (extent.kind != ExtentKind::Received)
    return received;
  Value &routed = sentBack[received];
  ImplicitLocOpBuilder builder(user->getLoc(), user);
  if (!routed)
    routed = buildExpertsAllToAll(builder, received,
                                  {.kind = ExtentKind::Routed, .factor = extent.factor});
  return routed;
}

static bool combinesRows(Operation *op) { return isa<CombineOp, CombineWeightsGradOp>(op); }

LogicalResult RowSender::rewrite(FuncOp function) {
  auto isRouted = [](Type type) { return extentOf(type).kind == ExtentKind::Routed; };
  // Of the routing that the ops so far were on. An op that only makes zeros has no other clue.
  Extent current;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(function.front()))) {
    if (auto sort = dyn_cast<SortChoicesOp>(op)) {
      countRows(sort);
    } else if (auto dispatch = dyn_cast<DispatchOp>(op)) {
      if (!extents.contains(dispatch.getPlaces()))
        return op->emitOpError() << "needs the places of a sort_choices, for expert parallelism";
      current = extents.at(dispatch.getPlaces());
      ImplicitLocOpBuilder builder(op->getLoc(), op->getNextNode());
      Value received = buildExpertsAllToAll(builder, dispatch, current);
      dispatch.getResult().replaceAllUsesExcept(received,
                                                received.getDefiningOp<WaitOp>().getStart());
    } else if (combinesRows(op)) {
      op->setOperand(0, sendBack(op->getOperand(0), op));
    } else if (llvm::any_of(op->getResultTypes(), isRouted)) {
      auto wait = dyn_cast<WaitOp>(op);
      for (Value operand : (wait ? wait.getStart() : op)->getOperands())
        if (extentOf(operand).kind == ExtentKind::Received)
          current = extentOf(operand);
      for (Value result : op->getResults())
        if (isRouted(result.getType()))
          result.setType(withExtent(result.getType(), current));
    }
  }
  function.setType(FunctionType::get(function.getContext(), function.front().getArgumentTypes(),
                                     function.front().getTerminator()->getOperandTypes()));
  return success();
}

void RowSender::link(FuncOp forward, FuncOp backward) {
  const auto saved = forward.front().getTerminator()->getOpOperands().drop_front();
  for (auto [use, argument] : llvm::zip(saved, backward.getArguments().take_back(saved.size()))) {
    // What has come home once need not travel again.
    if (Value routed = sentBack.lookup(use.get());
        routed && llvm::all_of(argument.getUsers(), combinesRows))
      use.set(routed);
    BlockArgument(argument).setType(use.get().getType());
    if (extents.contains(use.get()))
      extents.try_emplace(argument, extents.lookup(use.get()));
  }
  forward.setType(FunctionType::get(forward.getContext(), forward.getArgumentTypes(),
                                    forward.front().getTerminator()->getOperandTypes()));
}

static LogicalResult sendRows(ModuleOp rank, int64_t ranks) {
  RowSender sender(ranks);
  for (FuncOp function : rank.getOps<FuncOp>()) {
    const auto [name, chunk] = parseVirtualStageName(function.getName());
    if (name == kBackward)
      continue;
    auto backward = name == kForward
                        ? rank.lookupSymbol<FuncOp>(getVirtualStageName(kBackward, chunk))
                        : nullptr;
    if ((backward && failed(verifySavedValues(function, backward))) ||
        failed(sender.rewrite(function)))
      return failure();
    if (!backward)
      continue;
    sender.link(function, backward);
    if (failed(sender.rewrite(backward)))
      return failure();
  }
  return success();
}

LogicalResult graft::splitExperts(ModuleOp module) {
  const int64_t ranks = getMesh(module)[Axis::Expert];
  // By name over all ranks, since only one tensor-parallel rank adds a bias that all of them hold.
  llvm::StringSet<> names;
  for (ModuleOp rank : getRankModules(module))
    if (failed(ExpertWeights(rank).collect(names)))
      return failure();
  if (names.empty())
    return emitModuleError(module) << "ep is " << ranks << ", but the model has no experts";

  return forEachRank(module, [&](ModuleOp rank) {
    ExpertWeights weights(rank);
    llvm::StringSet<> known = names;
    if (failed(weights.collect(known)))
      return failure();
    weights.split(ranks);
    return sendRows(rank, ranks);
  });
}
