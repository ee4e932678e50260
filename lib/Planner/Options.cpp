#include "Options.h"

#include "Meshes.h"

#include "graft/Runtime/Error.h"

#include <charconv>
#include <cmath>

namespace graft::planner {

using runtime::InputError;

/// Products of these and of lengths still fit in 64 bits.
static constexpr int64_t kMaxCount = int64_t{1} << 31;
static constexpr int64_t kMaxThreads = 4096;

/// In the order of `kSearchedAxes`.
static constexpr std::array kAxisOptions = {&TrainPipelineOptions::tp, &TrainPipelineOptions::cp,
                                            &TrainPipelineOptions::pp, &TrainPipelineOptions::dp};
static_assert(kAxisOptions.size() == kSearchedAxes.size());

static void checkRange(std::string_view name, std::optional<int64_t> value, int64_t most,
                       int64_t least = 1) {
  if (value && (*value < least || *value > most))
    throw InputError(name, " must be from ", least, " to ", most, ", not ", *value);
}

static void checkRequest(const Request &request) {
  const Devices &devices = request.devices;
  if (devices.kind != "cpu" && devices.kind != "cuda")
    throw InputError("device must be cpu or cuda, not '", devices.kind, "'");
  checkRange("devices", devices.count, kMaxAxisSize);
  checkRange("max-memory", devices.memoryBytes, std::numeric_limits<int64_t>::max(), 0);
  checkRange("threads", devices.threads, kMaxThreads);
  const Job &job = request.job;
  checkRange("global-batch-size", job.globalBatchSize, kMaxCount);
  checkRange("max-length", job.maxLength, kMaxCount);
  checkRange("micro-batch-tokens", job.microBatchTokens, kMaxCount);
  checkRange("earlier-micro-batch-tokens", job.earlierMicroBatchTokens, kMaxCount);
  for (const SequenceLengths &source : job.data) {
    if (source.counts.empty())
      throw InputError(source.name, " has no sequences");
    for (const auto &[length, count] : source.counts) {
      checkRange("a length in " + source.name, length, kMaxCount);
      checkRange("a count in " + source.name, count, kMaxCount);
    }
  }
}

static std::optional<double> readRecomputeShare(const TrainPipelineOptions &options) {
  if (options.recompute.hasValue())
    return options.recompute ? options.recomputeShare.getValue() : 0;
  // In training, only a block that is recomputed can be tiled.
  if (options.recomputeShare.hasValue() || (options.train && options.feedForwardTile != 0))
    return options.recomputeShare.getValue();
  return std::nullopt;
}

static Pins readPins(const TrainPipelineOptions &options, const Job &job) {
  Pins pins{.microBatchTokens = job.microBatchTokens,
            .tokenCapacity = getIfGiven(options.tokenCapacity),
            .dualBatch = getIfGiven(options.dualBatch),
            .lossChunk = getIfGiven(options.lossChunk),
            .rebuildAllInputs = getIfGiven(options.rebuildAllInputs),
            .recomputeShare = readRecomputeShare(options),
            .feedForwardTile = getIfGiven(options.feedForwardTile),
            .offload = std::nullopt};
  if (options.offloadActivations.hasValue() || options.offloadWeights.hasValue())
    pins.offload = {.activations = options.offloadActivations, .weights = options.offloadWeights};
  if (pins.microBatchTokens && pins.tokenCapacity)
    throw InputError("micro-batch-tokens and token-capacity say the same, so give only one");
  if (pins.dualBatch.value_or(false) && pins.microBatchTokens == 1)
    throw InputError("dual-batch halves the micro-batch, so micro-batch-tokens must be at least 2");
  checkRange("token-capacity", pins.tokenCapacity, kMaxTokenCapacity);
  if (const double share = pins.recomputeShare.value_or(0);
      std::isnan(share) || share < 0 || share > 1)
    throw InputError("recompute-share must be from 0 to 1, not ", share);
  return pins;
}

static void readExpertRanks(const TrainPipelineOptions &options, Task &task) {
  checkRange("ep", options.ep.getValue(), kMaxAxisSize);
  Mesh &mesh = task.given.mesh;
  if (mesh[Axis::DataShard] % options.ep == 0)
    mesh = mesh.withExpertsOver(options.ep);
  else if (task.devices.count && !options.dp.hasValue())
    mesh = mesh.with(Axis::Expert, options.ep);
  else
    throw InputError("ep ", options.ep.getValue(), " must divide the ", mesh[Axis::DataShard],
                     " data-parallel ranks", mesh[Axis::DataReplica] > 1 ? " of a group" : "");
  task.pinsExperts = options.ep.hasValue();
}

static void readParallelism(const TrainPipelineOptions &options, Task &task) {
  Mesh mesh;
  for (const auto [axis, member] : llvm::zip(kSearchedAxes, kAxisOptions)) {
    const auto &option = options.*member;
    checkRange(stringifyAxis(axis), option.getValue(), kMaxAxisSize);
    mesh = mesh.with(axis, option);
    task.pinnedAxes = option.hasValue() ? task.pinnedAxes | axis : task.pinnedAxes;
  }
  task.chunks = options.ppChunks;
  task.shardSize = options.dpShardSize;
  checkRange("pp-chunks", task.chunks, kMaxAxisSize);
  checkRange("dp-shard-size", task.shardSize, kMaxAxisSize, 0);
  // A search of meshes uses these two only where they apply.
  if (!task.devices.count && task.chunks > 1 && mesh[Axis::Pipeline] == 1)
    throw InputError("pp-chunks needs more than one pipeline stage");
  if (const int64_t dp = mesh[Axis::Data];
      (dp > 1 || !task.devices.count) && task.shardSize != 0 && dp % task.shardSize != 0)
    throw InputError("dp-shard-size ", task.shardSize, " must divide the ", dp,
                     " data-parallel ranks");
  if (task.devices.count && *task.devices.count % mesh.ranks() != 0)
    throw InputError("the axes that are set take ", mesh.ranks(), " ranks, which must divide the ",
                     *task.devices.count, " devices");
  task.given = {completeMesh(task, mesh), options.zero};
  readExpertRanks(options, task);
  task.isZeroPinned = options.zero.hasValue();
}

Task readTask(mlir::ModuleOp graph, const TrainPipelineOptions &options, const Request &request) {
  if (options.stopAfterAutodiff)
    throw InputError("stop-after-autodiff leaves no step to plan; use graft-train-pipeline");
  checkRequest(request);
  if (hasReached(graph, Phase::Differentiated) || hasReached(graph, Phase::Planned))
    throw InputError("the graph is already compiled; the planner takes the exported one");
  Task task;
  task.job = request.job;
  task.devices = request.devices;
  task.pins = readPins(options, request.job);
  readParallelism(options, task);
  if (auto positions = graph->getAttrOfType<mlir::IntegerAttr>("graft.max_positions"))
    task.maxPositions = std::max<int64_t>(positions.getValue().getLimitedValue(kMaxCount), 1);
  task.trains = options.train;
  task.trainsAllWeights = options.train && !options.lora;
  task.isQuantized = options.quant != "none";
  task.isBFloat16 = options.dtype == "bfloat16";
  task.fusesLoss = options.fuseLoss;
  task.rebuildsInputs = options.rebuildInputs;
  task.overlaps = options.overlap;
  task.hasZeroPattern = !options.zeroPattern.empty();
  return task;
}

/// In as few digits as read back exactly.
static std::string spellNumber(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

std::string spellOptions(const Candidate &candidate) {
  const Mesh &mesh = candidate.parallelism.mesh;
  const Settings &settings = candidate.settings;
  std::ostringstream text;
  for (const Axis axis : kSearchedAxes)
    text << stringifyAxis(axis) << '=' << mesh[axis] << ' ';
  text << std::boolalpha << "pp-chunks=" << mesh.chunks << " zero=" << candidate.parallelism.zero
       << " dp-shard-size=" << (mesh[Axis::DataReplica] > 1 ? mesh[Axis::DataShard] : 0)
       << " ep=" << mesh[Axis::Expert] << " token-capacity=" << settings.getTokenCapacity()
       << " dual-batch=" << settings.dualBatch << " loss-chunk=" << settings.lossChunk
       << " rebuild-all-inputs=" << settings.rebuildAllInputs
       << " recompute=" << (settings.recomputeShare > 0)
       << " recompute-share=" << spellNumber(settings.recomputeShare)
       << " feed-forward-tile=" << settings.feedForwardTile
       << " offload-activations=" << settings.offload.activations
       << " offload-weights=" << settings.offload.weights;
  return text.str();
}

} // namespace graft::planner
