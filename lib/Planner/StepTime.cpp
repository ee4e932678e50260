#include "StepTime.h"

#include <algorithm>

namespace graft::planner {
namespace {

/// Of one rank. Rates are for a second.
struct Hardware {
  double float32Flops, bfloat16Flops;
  /// A matmul on n tokens reaches n / (n + halfSpeedTokens) of that rate.
  double halfSpeedTokens;
  double bytesWithinMachine, bytesBetweenMachines, offloadedBytes;
};

constexpr Hardware kNominalCpu = {2e11, 4e11, 32, 4e9, 1e9, 2e9};
constexpr Hardware kNominalGpu = {5e13, 5e14, 256, 3e11, 4e10, 2.5e10};
constexpr int64_t kRanksPerMachine = 8;
constexpr double kFeedForwardShare = 2.0 / 3;
constexpr double kRebuildingCost = 1.02;
/// About what the timeline model hides of tensor-parallel collectives within a machine.
constexpr double kHiddenByDualBatch = 0.8;
/// Fewer if the pipeline is interleaved. Stages then idle for under a fifth of the time.
constexpr int64_t kMicroBatchesPerStage = 4;

const Hardware &getHardware(const Task &task) {
  return task.isOnGpus() ? kNominalGpu : kNominalCpu;
}

double estimateComputing(const Task &task, const Candidate &candidate, const runtime::Flops &flops,
                         const Step &step) {
  const Settings &settings = candidate.settings;
  const Hardware &hardware = getHardware(task);
  const double microBatch = static_cast<double>(step.tokens) / step.microBatches /
                            candidate.parallelism.mesh[Axis::Context];
  const auto slowdown = [&](double tile) {
    return 1 + hardware.halfSpeedTokens / (tile == 0 ? microBatch : std::min(tile, microBatch));
  };
  double blocks =
      (flops.forward + flops.backward) * (kFeedForwardShare * slowdown(settings.feedForwardTile) +
                                          (1 - kFeedForwardShare) * slowdown(0));
  blocks *= settings.rebuildAllInputs ? kRebuildingCost : 1;
  const double loss = flops.loss * slowdown(settings.lossChunk);
  return step.tokens * (blocks + loss) /
         (task.isBFloat16 ? hardware.bfloat16Flops : hardware.float32Flops);
}

/// From the first to the last rank of a group along `axis`, by the order in which ranks are
/// numbered.
int64_t countRanksSpanned(const Mesh &mesh, Axis axis) {
  int64_t span = 1;
  int64_t ranks = 1;
  for (const MeshAxis &entry : kMeshAxes) {
    ranks *= mesh[entry.axis];
    span = includes(axis, entry.axis) ? ranks : span;
  }
  return span;
}

/// `route` is an axis, or else the way to offloaded memory.
double getBandwidth(const Hardware &hardware, const Mesh &mesh, std::optional<Axis> route) {
  if (!route)
    return hardware.offloadedBytes;
  return countRanksSpanned(mesh, *route) <= kRanksPerMachine ? hardware.bytesWithinMachine
                                                             : hardware.bytesBetweenMachines;
}

double estimateBusySeconds(const Task &task, const Candidate &candidate, const runtime::Work &work,
                           const Step &step) {
  const double computing = estimateComputing(task, candidate, work.flops, step);
  double sending = 0;
  for (const auto &[name, traffic] : work.traffic) {
    const std::optional<Axis> route = symbolizeAxis(name);
    const double seconds =
        step.bytesOf(traffic) / getBandwidth(getHardware(task), candidate.parallelism.mesh, route);
    sending += seconds;
    if (route == Axis::Tensor && task.isOnGpus() && candidate.settings.dualBatch)
      sending -= kHiddenByDualBatch * std::min(seconds, computing);
  }
  return computing + sending;
}

} // namespace

int64_t countMicroBatchesToFill(const Mesh &mesh) {
  const int64_t stages = mesh[Axis::Pipeline];
  return stages > 1 ? stages * ceilDiv(kMicroBatchesPerStage, mesh.chunks) : 1;
}

Step describeStep(const Task &task, const Candidate &candidate) {
  const Mesh &mesh = candidate.parallelism.mesh;
  const int64_t length = task.getMeanSequence(candidate.settings);
  const int64_t sequences = task.countSequencesOfRank(mesh);
  const int64_t atOnce = candidate.settings.microBatchesAtOnce();
  const int64_t packed = std::max<int64_t>(candidate.settings.getTokenCapacity() / length, 1);
  const int64_t rounds =
      std::max(ceilDiv(sequences, atOnce * packed), countMicroBatchesToFill(mesh));
  const int64_t microBatches = std::min(sequences, atOnce * rounds);
  const double idle = mesh[Axis::Pipeline] - 1;
  return {.tokens = sequences * length,
          .microBatches = microBatches,
          .pipelineBubble = idle / (ceilDiv(microBatches, atOnce) * mesh.chunks + idle)};
}

double estimateStepSeconds(const Task &task, const Candidate &candidate,
                           std::span<const runtime::Work> ranks) {
  const Step step = describeStep(task, candidate);
  double busy = 0;
  for (const runtime::Work &work : ranks)
    busy = std::max(busy, estimateBusySeconds(task, candidate, work, step));
  return busy / (1 - step.pipelineBubble);
}

} // namespace graft::planner
