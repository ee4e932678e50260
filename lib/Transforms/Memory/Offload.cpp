#include "Parallel/Localize.h"
#include "Utils/Blocks.h"
#include "Utils/Counting.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_OFFLOADPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// One to cover the copy out, and one the copy back.
static constexpr int64_t kLeastIdleMixers = 2;

static bool isMixer(Operation *op) { return isa<TokenMixerOpInterface>(op); }

/// Whether it is made from indices alone, as the rotary tables are, which every block uses.
static bool followsFromIndices(Operation *op) {
  return op && op->hasTrait<FullPrecision>() && llvm::none_of(op->getOperandTypes(), [](Type type) {
           return hasTokenDim(type) && isFloatTensor(type);
         });
}

namespace {

/// Places in a function, counted in mixers. It does not know the ops that are added later.
class Clock {
public:
  explicit Clock(FuncOp function) : body(&function.front()) {
    for (Operation &op : *body) {
      mixersBefore[&op] = std::ssize(mixers);
      if (isMixer(&op))
        mixers.push_back(&op);
    }
  }

  int64_t countBefore(Operation *op) const { return mixersBefore.at(op); }
  int64_t countAfter(Operation *op) const {
    return std::ssize(mixers) - countBefore(op) - (isMixer(op) ? 1 : 0);
  }
  /// Null if there are too few.
  Operation *getMixer(int64_t index) const {
    return index >= 0 && index < std::ssize(mixers) ? mixers[index] : nullptr;
  }

  /// The ops of the function that use `value`, or hold one that does, in order. No `return`.
  SmallVector<Operation *> getUsers(Value value) const {
    SmallVector<Operation *> users;
    for (Operation *user : value.getUsers())
      if (!isa<func::ReturnOp>(user))
        users.push_back(body->findAncestorOpInBlock(*user));
    llvm::sort(users, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    return users;
  }

private:
  Block *body;
  SmallVector<Operation *> mixers;
  DenseMap<Operation *, int64_t> mixersBefore;
};

/// A saved value's way off the device and back.
struct Trip {
  OpOperand *returned;
  BlockArgument argument;
  /// The copies start before the first of each pair, and end before the second.
  Operation *offloadStart, *offloadEnd;
  Operation *fetchStart, *fetchEnd;
};

} // namespace

static Value buildAwait(Value copy, Operation *before) {
  OpBuilder builder(before);
  return AwaitOp::create(builder, copy.getLoc(), copy.getType(), copy);
}

/// Each copy runs under one block's work.
static SmallVector<Trip> planTrips(FuncOp forward, FuncOp backward) {
  Clock forwardClock(forward);
  Clock backwardClock(backward);
  MutableArrayRef<OpOperand> saved = forward.front().getTerminator()->getOpOperands().drop_front();
  SmallVector<Trip> trips;
  for (auto [returned, argument] :
       llvm::zip(saved, backward.getArguments().take_back(saved.size()))) {
    Value value = returned.get();
    Operation *producer = value.getDefiningOp();
    SmallVector<Operation *> later = backwardClock.getUsers(argument);
    if (!isFloatTensor(value.getType()) || !hasTokenDim(value.getType()) || later.empty() ||
        isa_and_present<AwaitOp>(producer) || followsFromIndices(producer))
      continue;
    Operation *start = producer ? producer->getNextNode() : &forward.front().front();
    SmallVector<Operation *> earlier = forwardClock.getUsers(value);
    Operation *lastUser = earlier.empty() ? start : earlier.back();
    int64_t idleBefore = backwardClock.countBefore(later.front());
    if (forwardClock.countAfter(lastUser) + idleBefore < kLeastIdleMixers)
      continue;

    Operation *cover = forwardClock.getMixer(forwardClock.countBefore(start));
    if (cover && lastUser->isBeforeInBlock(cover))
      lastUser = cover;
    Operation *ahead = backwardClock.getMixer(idleBefore - 1);
    trips.push_back({.returned = &returned,
                     .argument = argument,
                     .offloadStart = start,
                     .offloadEnd = lastUser->getNextNode() ? lastUser->getNextNode() : lastUser,
                     .fetchStart = ahead ? ahead : &backward.front().front(),
                     .fetchEnd = later.front()});
  }
  return trips;
}

static void offloadSavedValues(FuncOp forward, FuncOp backward) {
  for (Trip trip : planTrips(forward, backward)) {
    Value value = trip.returned->get();
    OpBuilder builder(trip.offloadStart);
    Value leaving = OffloadOp::create(builder, value.getLoc(), value.getType(), value);
    trip.returned->set(buildAwait(leaving, trip.offloadEnd));

    builder.setInsertionPoint(trip.fetchStart);
    auto fetch = FetchOp::create(builder, value.getLoc(), value.getType(), trip.argument);
    trip.argument.replaceAllUsesExcept(buildAwait(fetch, trip.fetchEnd), fetch);
  }
}

/// Or a stack of them. Vectors are too small to be worth a copy. A ZeRO shard of a quantized matrix
/// is flat.
static bool isFrozenMatrix(ParameterOp parameter) {
  return !parameter.getTrainable() && parameter.getWholeType().getRank() >= 2;
}

/// Each weight is fetched while the op that uses the one before it runs.
static void fetchWeights(FuncOp function, const DenseSet<Attribute> &weights) {
  struct Fetched {
    Value value;
    int64_t mixers;
  };
  DenseMap<Attribute, Fetched> latest;
  const int64_t mixersPerBlock = countMixersPerBlock(function);
  int64_t mixers = 0;
  Operation *previousUser = nullptr;
  SmallVector<ReadOp> oldReads(function.getOps<ReadOp>());

  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(function.front()))) {
    mixers += isMixer(op) ? 1 : 0;
    Operation *fetchStart = previousUser ? previousUser : op;
    op->walk([&](Operation *user) {
      for (OpOperand &use : user->getOpOperands()) {
        auto read = use.get().getDefiningOp<ReadOp>();
        if (!read || !weights.contains(read.getSlotAttr()))
          continue;
        Fetched &fetched = latest[read.getSlotAttr()];
        if (!fetched.value || mixers - fetched.mixers > mixersPerBlock) {
          OpBuilder builder(fetchStart);
          Location loc = NameLoc::get(read.getSlotAttr().getAttr());
          Value source = builder.clone(*read)->getResult(0);
          Value arriving = FetchOp::create(builder, loc, source.getType(), source);
          fetched = {.value = buildAwait(arriving, op), .mixers = mixers};
          previousUser = op;
        }
        use.set(fetched.value);
      }
    });
  }
  for (ReadOp read : oldReads)
    if (read->use_empty())
      read.erase();
}

/// Returns how many.
static int64_t offloadWeights(ModuleOp rank) {
  DenseSet<Attribute> weights;
  for (auto [parameter, reads] : collectParameterReads(rank)) {
    // A weight is loaded by way of the buffer that it is fetched to, so it needs one.
    bool isUsed = llvm::any_of(reads, [](ReadOp read) { return !read->use_empty(); });
    if (!isUsed || !isFrozenMatrix(parameter) || ParameterOp(parameter).getOffloaded())
      continue;
    ParameterOp(parameter).setOffloaded(true);
    weights.insert(FlatSymbolRefAttr::get(parameter));
  }
  for (FuncOp function : rank.getOps<FuncOp>())
    fetchWeights(function, weights);
  return weights.size();
}

namespace {

struct OffloadPass : graft::impl::OffloadPassBase<OffloadPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    if (failed(forEachRank(module, [&](ModuleOp rank) { return offloadRank(rank); })))
      return failure();
    // A step that only evaluates may still have had weights to offload.
    if (activations && !hasReached(module, Phase::Differentiated) &&
        !hasReached(module, Phase::Offloaded))
      remarkIdle(getArgument(), module, "no values are saved", "graft-autodiff");
    return success();
  }

  LogicalResult offloadRank(ModuleOp rank) {
    std::optional<std::vector<Timeline>> timelines = Timeline::collect(rank);
    if (!timelines)
      return failure();
    const auto counter = countNewOps<OffloadOp>(getArgument(), statistics::kValuesOffloaded, rank);
    for (const Timeline &timeline : *timelines)
      if (ArrayRef<FuncOp> functions = timeline.getFunctions();
          activations && functions.size() == 2)
        offloadSavedValues(functions.front(), functions.back());
    if (weights)
      addToStatistic(getArgument(), statistics::kWeightsOffloaded, offloadWeights(rank));
    return success();
  }
};

} // namespace
