// The proof that the modules of a mesh fit together.

#include "graft/Dialect/MemoryPlan.h"
#include "graft/Dialect/ParallelRanks.h"
#include "graft/Dialect/Ranks.h"
#include "graft/Dialect/Sharding.h"
#include "graft/Support/PipelineSchedule.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// The schedule repeats itself after its warm-up, so a few rounds show every state.
static constexpr int64_t kSimulatedRounds = 4;

namespace {

/// A function's ops that involve other modules, the first one last.
using Queue = SmallVector<Operation *>;
using QueuesByFunction = llvm::MapVector<StringRef, Queue>;

/// Plays one function on all ranks. Each issues its collectives in order, and goes past one only
/// when all of its group have reached it. Data-parallel ranks share a module, so theirs match.
class CollectiveSimulation {
public:
  CollectiveSimulation(ArrayRef<ModuleOp> ranks, SmallVector<Queue> queues)
      : ranks(ranks), positions(llvm::map_to_vector(ranks, getPosition)),
        queues(std::move(queues)) {}

  LogicalResult run();

private:
  Operation *getNext(int64_t rank) const {
    return queues[rank].empty() ? nullptr : queues[rank].back();
  }
  SmallVector<int64_t> getGroup(Operation *op, int64_t rank) const;
  std::optional<int64_t> findAbsentPeer(int64_t rank) const;

  ArrayRef<ModuleOp> ranks;
  SmallVector<MeshPosition> positions;
  /// For each module, the collectives still to come.
  SmallVector<Queue> queues;
};

} // namespace

/// From the end, since thousands of slots come before the functions.
static FuncOp findFunction(ModuleOp rank, StringRef name) {
  for (Operation &op : llvm::reverse(*rank.getBody()))
    if (auto function = dyn_cast<FuncOp>(op); function && function.getName() == name)
      return function;
  return nullptr;
}

static bool areMatching(Operation *lhs, Operation *rhs) {
  return lhs->getName() == rhs->getName() && cast<CommunicatingOpInterface>(lhs).matchesPeer(rhs);
}

SmallVector<int64_t> CollectiveSimulation::getGroup(Operation *op, int64_t rank) const {
  auto start = dyn_cast<StartOp>(op);
  std::optional<ArrayRef<int64_t>> stages = start ? start.getStages() : std::nullopt;
  Axis axis = getCommunicationAxis(op).value_or(Axis::None);
  SmallVector<int64_t> group;
  for (int64_t peer = 0; peer < std::ssize(ranks); ++peer) {
    if (positions[rank].differsOnlyAlong(axis, positions[peer]) &&
        (!stages || llvm::is_contained(*stages, positions[peer][Axis::Pipeline])))
      group.push_back(peer);
  }
  return group;
}

/// A rank of the group of `rank`'s next collective whose own next one is not that.
std::optional<int64_t> CollectiveSimulation::findAbsentPeer(int64_t rank) const {
  Operation *op = getNext(rank);
  for (int64_t peer : getGroup(op, rank))
    if (!getNext(peer) || !areMatching(op, getNext(peer)))
      return peer;
  return std::nullopt;
}

LogicalResult CollectiveSimulation::run() {
  for (bool hasMoved = true; hasMoved;) {
    hasMoved = false;
    for (int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
      if (!getNext(rank) || findAbsentPeer(rank))
        continue;
      SmallVector<int64_t> group = getGroup(getNext(rank), rank);
      if (!llvm::is_contained(group, rank))
        return getNext(rank)->emitOpError()
               << "is issued by a rank that is not in one of its stages";
      for (int64_t peer : group)
        queues[peer].pop_back();
      hasMoved = true;
    }
  }

  for (int64_t rank = 0; rank < std::ssize(ranks); ++rank) {
    if (!getNext(rank))
      continue;
    int64_t peer = findAbsentPeer(rank).value_or(rank);
    MeshPosition position = positions[peer];
    InFlightDiagnostic error = getNext(rank)->emitOpError()
                               << "would wait forever for the rank at stage "
                               << position[Axis::Pipeline] << ", tp index "
                               << position[Axis::Tensor];
    if (getMesh(ranks[peer])[Axis::Context] > 1)
      error << ", cp index " << position[Axis::Context];
    if (Operation *other = getNext(peer))
      error.attachNote(other->getLoc()) << "that rank issues this instead";
    return error;
  }
  return success();
}

static LogicalResult collectQueues(ModuleOp rank, const Mesh &mesh, QueuesByFunction &queues) {
  for (FuncOp function : rank.getOps<FuncOp>()) {
    if (failed(verifyStraightLine(function)))
      return failure();
    if (mesh.countPrograms() == 1)
      continue;
    Queue &queue = queues[function.getName()];
    for (Operation &op : function.front()) {
      if (!involvesOtherModules(&op))
        continue;
      // Stages work on different micro-batches at any time.
      if (auto start = dyn_cast<StartOp>(op); start && mesh[Axis::Pipeline] > 1 &&
                                              includes(start.getAxis(), Axis::Pipeline) &&
                                              runsForEachMicroBatch(function))
        return start.emitOpError() << "spans stages, which @" << function.getName()
                                   << " can reach only through its ports";
      queue.push_back(&op);
    }
    std::ranges::reverse(queue);
  }
  return success();
}

static LogicalResult verifyCollectives(const Mesh &mesh, ArrayRef<ModuleOp> ranks) {
  MLIRContext *context = ModuleOp(ranks.front()).getContext();
  std::vector<QueuesByFunction> ofRanks(ranks.size());
  if (failed(forEachInParallel(context, ranks.size(), [&](size_t index) {
        return collectQueues(ranks[index], mesh, ofRanks[index]);
      })))
    return failure();
  SetVector<StringRef> names;
  for (const QueuesByFunction &queues : ofRanks)
    names.insert_range(llvm::make_first_range(queues));
  return forEachInParallel(context, names.size(), [&](size_t index) {
    SmallVector<Queue> queues;
    for (const QueuesByFunction &ofRank : ofRanks)
      queues.push_back(ofRank.lookup(names[index]));
    return CollectiveSimulation(ranks, std::move(queues)).run();
  });
}

/// A null type is an absent port.
static LogicalResult verifyPort(FuncOp sender, Type sent, FuncOp receiver, Type expected) {
  if (sent == expected)
    return success();
  InFlightDiagnostic error = emitError(sender.getLoc())
                             << "what @" << sender.getName() << " of stage "
                             << getPosition(sender->getParentOfType<ModuleOp>())[Axis::Pipeline]
                             << " sends is not what the neighbouring virtual stage takes";
  error.attachNote(receiver.getLoc()) << "that is @" << receiver.getName();
  return error;
}

static Type firstOf(ArrayRef<Type> types) { return types.empty() ? nullptr : types.front(); }

/// Checks the ports between `virtualStage` and the one after it, in the pipeline through that
/// position.
static LogicalResult verifyCut(const Mesh &mesh, ArrayRef<ModuleOp> ranks, MeshPosition pipeline,
                               int64_t virtualStage) {
  auto find = [&](StringRef function, int64_t index) {
    pipeline[Axis::Pipeline] = index % mesh[Axis::Pipeline];
    ModuleOp rank = ranks[mesh.indexAlong(kProgramAxes, pipeline)];
    return findFunction(rank, getVirtualStageName(function, index / mesh[Axis::Pipeline]));
  };
  for (StringRef name : {kEvaluate, kForward, kBackward}) {
    FuncOp earlier = find(name, virtualStage);
    FuncOp later = find(name, virtualStage + 1);
    if (!earlier != !later)
      return emitError((earlier ? earlier : later).getLoc())
             << "every virtual stage of the pipeline needs a @" << name << ", or none";
    if (!earlier || name == kBackward)
      continue;
    ArrayRef<Type> arguments = later.getArgumentTypes();
    if (failed(verifyPort(earlier, firstOf(earlier.getResultTypes()), later,
                          arguments.empty() ? nullptr : arguments.back())))
      return failure();
  }

  FuncOp forward = find(kForward, virtualStage);
  FuncOp receiver = find(kBackward, virtualStage);
  if (!forward || !receiver)
    return success();
  bool takesGradient = receiver.getNumArguments() == forward.getNumResults();
  FuncOp sender = find(kBackward, virtualStage + 1);
  return verifyPort(sender, firstOf(sender.getResultTypes()), receiver,
                    takesGradient ? firstOf(receiver.getArgumentTypes()) : nullptr);
}

static LogicalResult verifyPipeline(ModuleOp module, const Mesh &mesh, ArrayRef<ModuleOp> ranks) {
  for (int64_t pipeline = 0; pipeline < mesh[kStageAxes]; ++pipeline)
    for (int64_t virtualStage = 0; virtualStage + 1 < mesh[Axis::Pipeline] * mesh.chunks;
         ++virtualStage)
      if (failed(verifyCut(mesh, ranks, mesh.positionAlong(kStageAxes, pipeline), virtualStage)))
        return failure();
  for (int64_t microBatches = 1; microBatches <= kSimulatedRounds * mesh[Axis::Pipeline];
       ++microBatches)
    if (!pipelineCompletes(mesh[Axis::Pipeline], mesh.chunks, microBatches))
      return emitError(module.getLoc())
             << "the pipeline would deadlock on " << microBatches << " micro-batches";
  return success();
}

static LogicalResult verifyPart(ParameterOp parameter, const Mesh &mesh, int64_t tensorIndex) {
  RankedTensorType whole = parameter.getWholeType();
  RankedTensorType gathered = parameter.getGatheredType();
  ShardingAttr split = shardingOf(whole);
  auto findPart = [&] {
    auto part = cast<RankedTensorType>(getLocalType(whole, tensorIndex));
    return parameter.getExpertsSplit() && part.getRank() > 0
               ? getExpertsPart(part, mesh[Axis::Expert])
               : part;
  };
  const Axis shards = parameter.getExpertsSplit() ? Axis::Shard - Axis::Expert : Axis::Shard;
  if (!isPartial(split) && fitsRanks(split, mesh[Axis::Tensor]) && findPart() == gathered &&
      (!parameter.getGathered() ||
       (gathered.getRank() > 0 &&
        getDataParallelShard(gathered, mesh[shards]) == parameter.getType())))
    return success();
  return parameter.emitOpError() << "is not this rank's part of " << whole;
}

LogicalResult graft::verifyRankModules(ModuleOp module) {
  if (needsLocalizing(module))
    return emitError(module.getLoc()) << "the module has no ranks yet; run --graft-localize";
  Mesh mesh = getMesh(module);
  SmallVector<ModuleOp> ranks = getRankModules(module);
  bool isComplete = std::ssize(ranks) == mesh.countPrograms() &&
                    (ranks.front() == module || module.getOps<FuncOp>().empty());
  for (int64_t index = 0; isComplete && index < std::ssize(ranks); ++index)
    isComplete = getPosition(ranks[index]) == mesh.positionAlong(kProgramAxes, index);
  if (!isComplete)
    return emitError(module.getLoc())
           << "the mesh needs a module for each of its " << mesh[Axis::Pipeline] << " stages and "
           << mesh[kStageAxes] << (mesh[Axis::Context] > 1 ? " context- and" : "")
           << " tensor-parallel ranks, in that order, and no function outside them";
  return forEachInParallel(module.getContext(), ranks.size(), [&](size_t index) {
    int64_t tensorIndex = getPosition(ranks[index])[Axis::Tensor];
    return success(llvm::all_of(ranks[index].getOps<ParameterOp>(), [&](ParameterOp parameter) {
      return succeeded(verifyPart(parameter, mesh, tensorIndex));
    }));
  });
}

LogicalResult graft::verifyRanks(ModuleOp module) {
  Mesh mesh = getMesh(module);
  SmallVector<ModuleOp> ranks = getRankModules(module);
  if (failed(verifyRankModules(module)) || failed(verifyCollectives(mesh, ranks)))
    return failure();
  return mesh[Axis::Pipeline] > 1 ? verifyPipeline(module, mesh, ranks) : success();
}
