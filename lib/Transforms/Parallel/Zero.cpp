#include "BlockNumbers.h"
#include "Buckets.h"
#include "Localize.h"
#include "SplitExperts.h"
#include "Utils/Blocks.h"
#include "Utils/Counting.h"
#include "Utils/StepModule.h"
#include "ZeroLevels.h"

namespace graft {
#define GEN_PASS_DEF_ZEROPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

namespace {

/// A slot whose shards make a tensor of `type`.
struct Gather {
  SlotOpInterface slot;
  Type type;
  SmallVector<OpOperand *, 2> uses = {};
  /// The model's block that its first use is in.
  int64_t block = 0;
};

/// Shards those slots of one rank's module that ZeRO shards along `axis`.
class Sharder {
public:
  Sharder(ModuleOp module, const Mesh &mesh, Axis axis, int64_t bucketBytes)
      : module(module), symbols(module), ranks(mesh[axis]), axis(axis), bucketBytes(bucketBytes) {}

  void run(const llvm::StringMap<int64_t> &requestedLevels);

private:
  int64_t getLevel(FlatSymbolRefAttr slot) const {
    Operation *declaration = symbols.lookup(slot.getAttr());
    return isWeightNorm(declaration) ? 0 : levels.lookup(getParameterOf(declaration, symbols));
  }
  bool needsGather(OpOperand &use) const;
  void shardSlots(const llvm::StringMap<int64_t> &requestedLevels);
  ResultRange buildGathers(ImplicitLocOpBuilder &builder, ArrayRef<Gather> bucket);
  void gatherAtUses(FuncOp function, const BlockNumbers &blocks);
  void readGatheredCopies(FuncOp function);
  void fillGatheredCopies();
  void scatterGradients(FuncOp function);

  ModuleOp module;
  SymbolTable symbols;
  int64_t ranks;
  Axis axis;
  int64_t bucketBytes;
  /// Only those above 0.
  DenseMap<ParameterOp, int64_t> levels;
  /// By the slot that each copies.
  llvm::MapVector<SlotOpInterface, StateOp> gatheredCopies;
  DenseMap<ParameterOp, StateOp> partialGradients;
};

} // namespace

/// A bucket for each block, in order. Blocks that are smaller than `bucketBytes` share one.
static SmallVector<SmallVector<Gather>> bucketByBlock(ArrayRef<Gather> gathers,
                                                      int64_t bucketBytes) {
  SmallVector<SmallVector<Gather>> buckets;
  DenseSet<Operation *> slots;
  int64_t bytes = 0;
  for (const Gather &gather : gathers) {
    // A weight that several blocks share comes again.
    if (buckets.empty() || slots.contains(gather.slot) ||
        (bytes >= bucketBytes && gather.block != buckets.back().back().block)) {
      buckets.emplace_back();
      slots.clear();
      bytes = 0;
    }
    buckets.back().push_back(gather);
    slots.insert(gather.slot);
    bytes += getBufferBytes(cast<RankedTensorType>(gather.type), /*tokenCapacity=*/0);
  }
  return buckets;
}

static bool canShard(ParameterOp parameter, int64_t level) {
  if (parameter.getTensorType().getRank() == 0)
    return false;
  if (!parameter.getTrainable())
    return level == 3;
  // Tensor-parallel ranks that overlap sum those rows, which their shards would not line up for.
  return level > 0 && findShared(getParts(shardingOf(parameter.getWholeType()))).empty();
}

void Sharder::shardSlots(const llvm::StringMap<int64_t> &requestedLevels) {
  for (ParameterOp parameter : module.getOps<ParameterOp>()) {
    int64_t level = requestedLevels.lookup(parameter.getSymName());
    if (!canShard(parameter, level) || getShardAxis(parameter, getMesh(module)) != axis)
      continue;
    levels[parameter] = level;
    parameter.setWhole(parameter.getWholeType());
    parameter.setGathered(parameter.getType());
    parameter.setType(getDataParallelShard(parameter.getTensorType(), ranks));
  }
  for (StateOp state : module.getOps<StateOp>())
    if (levels.contains(getParameterOf(state, symbols)) && !isWeightNorm(state))
      state.setType(getDataParallelShard(cast<RankedTensorType>(state.getType()), ranks));
}

ResultRange Sharder::buildGathers(ImplicitLocOpBuilder &builder, ArrayRef<Gather> bucket) {
  SmallVector<Value> shards;
  SmallVector<Type> types;
  for (const Gather &gather : bucket) {
    shards.push_back(buildRead(builder, gather.slot));
    types.push_back(gather.type);
  }
  return buildCollective(builder, Collective::AllGather, axis, shards, types);
}

static Type getGatherType(const Gather &gather) { return gather.type; }

/// At level 3 every use does. So does at any level what `@prepare` computes with, since it runs
/// before the gathered copies are filled; its casts go from shard to shard.
bool Sharder::needsGather(OpOperand &use) const {
  auto read = use.get().getDefiningOp<ReadOp>();
  if (!read)
    return false;
  int64_t level = getLevel(read.getSlotAttr());
  if (read->getParentOfType<FuncOp>().getName() != kPrepare)
    return level == 3;
  auto write = dyn_cast<WriteOp>(use.getOwner());
  return level > 0 && (!write || getLevel(write.getSlotAttr()) == 0);
}

void Sharder::gatherAtUses(FuncOp function, const BlockNumbers &blocks) {
  struct LastUse {
    size_t gather;
    int64_t mixers;
  };
  SmallVector<Gather> gathers;
  DenseMap<Attribute, LastUse> lastUses;
  const int64_t mixersPerBlock = countMixersPerBlock(function);
  int64_t mixers = 0;
  for (Operation &op : function.front()) {
    mixers += isa<TokenMixerOpInterface>(op) ? 1 : 0;
    for (OpOperand &use : op.getOpOperands()) {
      if (!needsGather(use))
        continue;
      auto read = use.get().getDefiningOp<ReadOp>();
      // Uses in one block share a gather, and others, such as a tied embedding's, do not.
      auto [last, isNew] = lastUses.try_emplace(read.getSlotAttr());
      if (isNew || mixers - last->second.mixers > mixersPerBlock) {
        last->second = {.gather = gathers.size(), .mixers = mixers};
        gathers.push_back({.slot = symbols.lookup<SlotOpInterface>(read.getSlot()),
                           .type = read.getType(),
                           .block = blocks.lookUp(use)});
      }
      gathers[last->second.gather].uses.push_back(&use);
    }
  }

  SmallVector<ReadOp> oldReads(function.getOps<ReadOp>());
  for (const SmallVector<Gather> &bucket : function.getName() == kPrepare
                                               ? formBuckets(gathers, bucketBytes, getGatherType)
                                               : bucketByBlock(gathers, bucketBytes)) {
    Operation *firstUser = bucket.front().uses.front()->getOwner();
    ImplicitLocOpBuilder builder(firstUser->getLoc(), firstUser);
    for (auto [gather, whole] : llvm::zip(bucket, buildGathers(builder, bucket)))
      for (OpOperand *use : gather.uses)
        use->set(whole);
  }
  for (ReadOp read : oldReads)
    if (read->use_empty())
      read.erase();
}

/// Levels 1 and 2.
void Sharder::readGatheredCopies(FuncOp function) {
  for (ReadOp read : function.getOps<ReadOp>()) {
    int64_t level = getLevel(read.getSlotAttr());
    if (level != 1 && level != 2)
      continue;
    auto slot = symbols.lookup<SlotOpInterface>(read.getSlot());
    StateOp &copy = gatheredCopies[slot];
    if (!copy)
      copy = addState(symbols, getParameterOf(slot, symbols), Role::GatheredCopy, read.getType());
    read.setSlot(copy.getSymName());
  }
}

void Sharder::fillGatheredCopies() {
  auto prepare = symbols.lookup<FuncOp>(kPrepare);
  if (prepare)
    for (ReadOp read : prepare.getOps<ReadOp>())
      read->getResult(0).setType(symbols.lookup<SlotOpInterface>(read.getSlot()).getType());
  if (gatheredCopies.empty())
    return;
  prepare = getOrAddPrepare(symbols);

  SmallVector<Gather> gathers;
  for (auto [slot, copy] : gatheredCopies)
    gathers.push_back({.slot = slot, .type = copy.getType()});
  ImplicitLocOpBuilder builder(prepare.getLoc(), prepare.front().getTerminator());
  for (const SmallVector<Gather> &bucket : formBuckets(gathers, bucketBytes, getGatherType))
    for (auto [gather, whole] : llvm::zip(bucket, buildGathers(builder, bucket)))
      WriteOp::create(builder, whole, gatheredCopies[gather.slot].getSymName());
}

/// Level 1 keeps whole gradients until the step ends. Levels 2 and 3 scatter each as it is formed.
void Sharder::scatterGradients(FuncOp function) {
  SmallVector<AccumulateOp> scattered;
  for (AccumulateOp accumulate : function.getOps<AccumulateOp>()) {
    ParameterOp parameter = getParameterOf(accumulate.getSlotAttr(), symbols);
    if (levels.lookup(parameter) > 1)
      scattered.push_back(accumulate);
    if (levels.lookup(parameter) != 1)
      continue;
    StateOp &partial = partialGradients[parameter];
    if (!partial)
      partial = addState(symbols, parameter, Role::PartialGradient, parameter.getGatheredType());
    accumulate.setSlot(partial.getSymName());
  }

  auto getType = [](AccumulateOp accumulate) { return accumulate.getValue().getType(); };
  for (const SmallVector<AccumulateOp> &bucket : formBuckets(scattered, bucketBytes, getType)) {
    SmallVector<Value> terms;
    SmallVector<Type> types;
    for (AccumulateOp accumulate : bucket) {
      terms.push_back(accumulate.getValue());
      types.push_back(getDataParallelShard(getType(accumulate), ranks));
    }
    ImplicitLocOpBuilder builder(bucket.back()->getLoc(), bucket.back());
    ResultRange shards = buildCollective(builder, Collective::ReduceScatter, axis, terms, types);
    for (auto [accumulate, shard] : llvm::zip(bucket, shards))
      AccumulateOp::create(builder, accumulate->getLoc(), shard,
                           AccumulateOp(accumulate).getSlot());
    for (AccumulateOp accumulate : bucket)
      accumulate.erase();
  }
}

void Sharder::run(const llvm::StringMap<int64_t> &requestedLevels) {
  BlockNumbers blocks(module);
  shardSlots(requestedLevels);
  for (FuncOp function : llvm::to_vector(module.getOps<FuncOp>())) {
    gatherAtUses(function, blocks);
    if (function.getName() == kPrepare)
      continue;
    readGatheredCopies(function);
    scatterGradients(function);
  }
  fillGatheredCopies();
}

static LogicalResult verifyFunctions(ModuleOp rank, StringRef pass) {
  for (FuncOp function : rank.getOps<FuncOp>()) {
    if (failed(verifyStraightLine(function)))
      return failure();
    if (!runsForEachMicroBatch(function) && function.getName() != kPrepare)
      return emitModuleError(rank)
             << pass << " cannot run on a module that already has @" << function.getName();
  }
  if (rank.lookupSymbol(kPrepare) && !rank.lookupSymbol<FuncOp>(kPrepare))
    return emitModuleError(rank) << "@prepare must be a function";
  return success();
}

namespace {

struct ZeroPass : graft::impl::ZeroPassBase<ZeroPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    std::optional<llvm::StringMap<int64_t>> levels = findZeroLevels(module, level, patterns);
    if (!levels)
      return failure();
    if (shardSize < 0 || (shardSize > 0 && dp % shardSize != 0))
      return emitModuleError(module) << "the shard size must divide dp, which is " << dp.getValue();
    Mesh mesh = getMesh(module).with(Axis::Data, dp);
    if (shardSize > 0 && dp > 0)
      mesh = mesh.with(Axis::DataShard, shardSize).with(Axis::DataReplica, dp / shardSize);
    if (ep < 1 || mesh[Axis::DataShard] % ep != 0)
      return emitModuleError(module)
             << "ep must divide " << (shardSize > 0 ? "the shard size" : "dp") << ", which is "
             << mesh[Axis::DataShard];
    mesh = mesh.withExpertsOver(ep);
    auto verifyRank = [&](ModuleOp rank) { return verifyFunctions(rank, getArgument()); };
    if (failed(setMesh(module, mesh)) || failed(forEachRank(module, verifyRank)) ||
        (ep > 1 && failed(splitExperts(module))))
      return failure();
    return forEachRank(module, [&](ModuleOp rank) {
      const auto counter =
          countNewOps<StartOp>(getArgument(), statistics::kCollectivesPlaced, rank);
      if (mesh[Axis::Shard] > 1)
        Sharder(rank, mesh, mesh.simplify(Axis::Shard), bucketBytes).run(*levels);
      if (const Axis ofExperts = Axis::Shard - Axis::Expert; ep > 1 && mesh[ofExperts] > 1)
        Sharder(rank, mesh, mesh.simplify(ofExperts), bucketBytes).run(*levels);
      return success();
    });
  }
};

} // namespace
