#include "Autodiff/SavedValues.h"
#include "HeldParts.h"
#include "Localize.h"
#include "MixerParts.h"
#include "Raising/Origins.h"
#include "Utils/Counting.h"
#include "Utils/StepModule.h"

#include "mlir/IR/IRMapping.h"

namespace graft {
#define GEN_PASS_DEF_SPLITSEQUENCESPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

namespace {

/// Moves one rank's mixers to the whole micro-batch, in a function or a pair that shares saved
/// values. A mixer stays beside its replacement until it is known which results others need.
class HeadTrader {
public:
  HeadTrader(int64_t ranks, int64_t rank) : ranks(ranks), rank(rank) {}

  void run(FuncOp function) { retire(replaceMixers(function)); }
  void run(FuncOp forward, FuncOp backward);

private:
  /// This rank's part of a value's heads, for all tokens.
  struct Traded {
    Value value;
    TensorParts parts;
  };
  struct Replacement {
    Operation *mixer, *local;
    SmallVector<TensorParts, 0> resultParts;
  };
  using Replacements = SmallVector<Replacement, 0>;

  Type getTradedType(Type type, const TensorParts &parts) const {
    return withExtent(parts.getType(type, rank), {.kind = ExtentKind::Context, .factor = ranks});
  }
  Value tradeForHeads(ImplicitLocOpBuilder &builder, Value value, const TensorParts &parts);
  Value tradeForTokens(ImplicitLocOpBuilder &builder, Value local, Type type,
                       const TensorParts &parts) const;
  Replacements replaceMixers(FuncOp function);
  void retire(const Replacements &replacements) const;
  void saveTraded(Operation *returned, Block &backward);

  int64_t ranks, rank;
  DenseMap<Value, Traded> traded;
};

} // namespace

static SmallVector<Operation *> findSequenceMixers(FuncOp function) {
  return llvm::filter_to_vector(llvm::make_pointer_range(function.getOps()), needsWholeSequences);
}

static IndexSet getAllIndices(Type type, int64_t dim) {
  return {0, cast<RankedTensorType>(type).getDimSize(dim)};
}

static Value cutPart(ImplicitLocOpBuilder &builder, Value value, const TensorParts &parts,
                     int64_t rank) {
  if (parts.dim == kNoDim)
    return value;
  const IndexSet all = getAllIndices(value.getType(), parts.dim);
  return assemble(builder, parts.dim, parts.held[rank],
                  HeldPart{.value = value, .held = all, .offered = all});
}

/// The sum of what the ranks give, of which some may be null.
static Value joinParts(ImplicitLocOpBuilder &builder, ArrayRef<Value> given, Type type,
                       const TensorParts &parts) {
  // The first to have each index share one term. Each later one, as of a key head, adds its own.
  SmallVector<HeldPart, 0> firsts;
  SmallVector<Value> terms;
  for (int64_t peer = 0; peer < std::ssize(given); ++peer) {
    if (!given[peer] || parts.counted[peer].empty())
      continue;
    if (parts.dim == kNoDim) {
      terms.push_back(given[peer]);
      continue;
    }
    HeldPart part{
        .value = given[peer], .held = parts.held[peer], .offered = findOwned(parts.counted, peer)};
    firsts.push_back(part);
    part.offered = parts.counted[peer] - part.offered;
    if (!part.offered.empty())
      terms.push_back(assemble(builder, parts.dim, getAllIndices(type, parts.dim), part));
  }
  if (!firsts.empty())
    terms.insert(terms.begin(),
                 assemble(builder, parts.dim, getAllIndices(type, parts.dim), firsts));
  if (terms.empty())
    return buildZeros(builder, cast<RankedTensorType>(type));
  Value sum = terms.front();
  for (Value term : llvm::drop_begin(terms))
    sum = AddOp::create(builder, type, sum, term);
  return sum;
}

Value HeadTrader::tradeForHeads(ImplicitLocOpBuilder &builder, Value value,
                                const TensorParts &parts) {
  if (!hasTokenDim(value.getType()))
    return cutPart(builder, value, parts, rank);
  Traded &known = traded[value];
  if (known.value && known.parts == parts)
    return known.value;
  SmallVector<Value> shares;
  for (int64_t peer = 0; peer < ranks; ++peer)
    shares.push_back(cutPart(builder, value, parts, peer));
  const Type type = getTradedType(value.getType(), parts);
  known = {.value = buildCollective(builder, Collective::AllToAll, Axis::Context, shares, type)[0],
           .parts = parts};
  return known.value;
}

/// A result without tokens is not sent. It stays a partial sum, like every other sum over tokens.
Value HeadTrader::tradeForTokens(ImplicitLocOpBuilder &builder, Value local, Type type,
                                 const TensorParts &parts) const {
  SmallVector<Value> given(ranks);
  given[rank] = local;
  if (hasTokenDim(type)) {
    SmallVector<Type> types;
    for (int64_t peer = 0; peer < ranks; ++peer)
      types.push_back(parts.getType(type, peer));
    given = buildCollective(builder, Collective::AllToAll, Axis::Context, local, types);
  }
  return joinParts(builder, given, type, parts);
}

HeadTrader::Replacements HeadTrader::replaceMixers(FuncOp function) {
  Replacements replacements;
  for (Operation *mixer : findSequenceMixers(function)) {
    ImplicitLocOpBuilder builder(mixer->getLoc(), mixer);
    const SmallVector<TensorParts, 0> parts = divideMixer(mixer, ranks);
    SmallVector<Value> operands;
    for (auto [operand, of] : llvm::zip(mixer->getOperands(), parts))
      operands.push_back(tradeForHeads(builder, operand, of));
    Operation *local = builder.clone(*mixer);
    local->setOperands(operands);
    adaptMixer(mixer, parts, local, rank);

    const ArrayRef<TensorParts> resultParts = ArrayRef(parts).take_back(mixer->getNumResults());
    for (auto [result, part, of] :
         llvm::zip(mixer->getResults(), local->getResults(), resultParts)) {
      part.setType(getTradedType(result.getType(), of));
      // Otherwise the rank has only a term.
      if (of.dim != kNoDim && findShared(of.counted).empty())
        traded[result] = {.value = part, .parts = of};
    }
    replacements.push_back(
        {.mixer = mixer, .local = local, .resultParts = llvm::to_vector<0>(resultParts)});
  }
  return replacements;
}

/// From the last, so that a result which only later mixers took has no use left.
void HeadTrader::retire(const Replacements &replacements) const {
  for (const auto &[mixer, local, resultParts] : llvm::reverse(replacements)) {
    ImplicitLocOpBuilder builder(mixer->getLoc(), mixer);
    for (auto [result, part, of] : llvm::zip(mixer->getResults(), local->getResults(), resultParts))
      if (!result.use_empty())
        result.replaceAllUsesWith(tradeForTokens(builder, part, result.getType(), of));
    mixer->erase();
  }
}

/// Also saves the traded form of each value whose own buffer could then go, and which takes no more
/// room that way.
void HeadTrader::saveTraded(Operation *returned, Block &backward) {
  const SmallVector<Value> saved(returned->getOperands().drop_front());
  const SmallVector<Value> arguments(backward.getArguments().take_back(saved.size()));
  DenseSet<Value> neededAsTheyAre;
  for (auto [value, argument] : llvm::zip(saved, arguments))
    if (!llvm::all_of(argument.getUsers(), needsWholeSequences))
      neededAsTheyAre.insert(skipReshapes(value));

  for (auto [value, argument] : llvm::zip(saved, arguments)) {
    Traded known = traded.lookup(value);
    if (!known.parts.isDisjoint() || neededAsTheyAre.contains(skipReshapes(value)))
      continue;
    returned->insertOperands(returned->getNumOperands(), known.value);
    known.value = backward.addArgument(known.value.getType(), argument.getLoc());
    traded[argument] = known;
  }
}

void HeadTrader::run(FuncOp forward, FuncOp backward) {
  Operation *returned = forward.front().getTerminator();
  Block &body = backward.front();
  const Replacements ofForward = replaceMixers(forward);
  saveTraded(returned, body);
  run(backward);

  const unsigned lead = body.getNumArguments() + 1 - returned->getNumOperands();
  for (unsigned index = returned->getNumOperands() - 1; index-- > 0;)
    if (body.getArgument(lead + index).use_empty()) {
      body.eraseArgument(lead + index);
      returned->eraseOperand(1 + index);
    }
  retire(ofForward);
  updateSignature(forward);
  updateSignature(backward);
}

static LogicalResult verifyMixers(ModuleOp rank) {
  if (failed(Timeline::collect(rank)))
    return failure();
  for (FuncOp function : rank.getOps<FuncOp>())
    for (Operation *mixer : findSequenceMixers(function))
      if (failed(verifyDivisible(mixer)))
        return failure();
  return success();
}

static ModuleOp copyForRank(ModuleOp source, const MeshPosition &position) {
  std::string name = "cp" + std::to_string(position[Axis::Context]);
  if (source->getParentOp() && source.getName())
    name = (*source.getName() + "." + name).str();
  auto copy = ModuleOp::create(source.getLoc(), name);
  for (const MeshAxis &entry : kMeshAxes)
    if (includes(kProgramAxes, entry.axis))
      setIndexAlong(entry.axis, copy, position[entry.axis]);
  auto builder = OpBuilder::atBlockEnd(copy.getBody());
  IRMapping values;
  for (Operation &op : *source.getBody())
    builder.clone(op, values);
  return copy;
}

static LogicalResult tradeAroundMixers(ModuleOp rank) {
  std::optional<std::vector<Timeline>> timelines = Timeline::collect(rank);
  if (!timelines)
    return failure();
  for (const Timeline &timeline : *timelines) {
    HeadTrader trader(getMesh(rank)[Axis::Context], getPosition(rank)[Axis::Context]);
    if (ArrayRef<FuncOp> functions = timeline.getFunctions(); functions.size() == 2)
      trader.run(functions.front(), functions.back());
    else
      trader.run(functions.front());
  }
  return success();
}

namespace {

struct SplitSequencesPass : graft::impl::SplitSequencesPassBase<SplitSequencesPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    if (cp == 1)
      return success();
    if (failed(forEachRank(module, verifyMixers)))
      return failure();
    const Mesh mesh = getMesh(module).with(Axis::Context, cp);
    const SmallVector<ModuleOp> sources = getRankModules(module);
    if (failed(setMesh(module, mesh)))
      return failure();

    SmallVector<ModuleOp> ranks;
    for (int64_t index = 0; index < mesh.countPrograms(); ++index) {
      const MeshPosition position = mesh.positionAlong(kProgramAxes, index);
      ranks.push_back(
          copyForRank(sources[mesh.indexAlong(kProgramAxes - Axis::Context, position)], position));
    }
    replaceBody(module, ranks);
    const auto counter =
        countNewOps<StartOp>(getArgument(), statistics::kCollectivesPlaced, module);
    return forEachRank(module, tradeAroundMixers);
  }
};

} // namespace
