#include "MeshEstimates.h"

#include "Ladders.h"
#include "StepTime.h"

#include <algorithm>

namespace graft::planner {

using runtime::Traffic;

/// A block gathers and scatters its tokens around its mixer and around its feed-forward part.
static constexpr double kCollectivesPerPass = 4;
/// Queries, keys, values and results, each taken to be as wide as the block's input.
static constexpr double kAllToAllsPerPass = 4;
/// The parts of memory that ZeRO shards, each with the lowest level that does.
static constexpr std::array<std::pair<std::string_view, int64_t>, 4> kShardedFrom = {
    {{"optimizer_state", 1}, {"gradients", 2}, {"adapters", 3}, {"weights", 3}}};

static double getLargestShare(int64_t parts, int64_t ranks) {
  return parts == 0 ? 1 : static_cast<double>(ceilDiv(parts, ranks)) / parts;
}

/// What the ranks that share out one copy send, for so many bytes of others' shards.
static Traffic estimateShardTraffic(int64_t zero, double gradients, double weights) {
  if (zero == 3)
    return {.perMicroBatch = gradients + 2 * weights};
  if (zero == 2)
    return {.perMicroBatch = gradients, .perStep = gradients};
  return {.perStep = 2 * gradients};
}

double MeshEstimates::getStepSeconds(const Parallelism &parallelism) const {
  const Settings settings = Ladders(task, parallelism).getFastest();
  const Mesh &mesh = parallelism.mesh;
  const double tp = mesh[Axis::Tensor];
  const double cp = mesh[Axis::Context];
  const double stageShare = getLargestShare(shape.blocks, mesh[Axis::Pipeline]);
  const double share = getLargestShare(shape.heads, mesh[Axis::Tensor]) * stageShare;
  // The mixers' heads are divided along both axes, and the slowest rank is taken to set the pace.
  const double workShare =
      (shape.heads == 0 ? 1 / cp : getLargestShare(shape.heads, mesh[kStageAxes])) * stageShare;

  const runtime::Flops &flops = alone.work.flops;
  runtime::Work work;
  // Stages take fewer blocks to make up for the head, which no stage can share.
  const double excessLoss = std::max(flops.loss / (tp * cp) - flops.total() * workShare, 0.0);
  work.flops = {flops.forward * workShare, flops.backward * workShare,
                flops.loss * workShare + excessLoss};
  const auto along = [&](Axis axis) -> Traffic & { return work.traffic[stringifyAxis(axis)]; };

  // A rank has only its part of the tokens that the step counts.
  const double elementBytes = (task.isBFloat16 ? 2 : 4) / cp;
  const double tokenBytes = shape.width * elementBytes;
  const double passes = (flops.backward > 0 ? 2 : 1) + settings.recomputeShare;
  const double blockBytes = passes * shape.blocks * stageShare * tokenBytes;
  along(Axis::Tensor).perToken = kCollectivesPerPass * blockBytes * (1 - 1 / tp);
  if (mesh[Axis::Pipeline] > 1)
    along(Axis::Pipeline).perToken = 2 * mesh.chunks * tokenBytes / tp;

  // Each pass sends a token to its experts, and brings their results back.
  const double ep = mesh[Axis::Expert];
  along(Axis::Expert).perToken =
      2 * passes * shape.routedWidth * stageShare * elementBytes * (1 - 1 / ep);

  // `held` is the share of a device's weights that this rank would hold without ZeRO.
  const auto addCopies = [&](double held, Axis shardAxis) {
    const double shards = parallelism.zero != 0 ? mesh[shardAxis] : 1;
    const double gradients = alone.memory["gradients"] * held;
    const double weights = (alone.memory["weights"] + alone.memory["adapters"]) * held;
    along(shardAxis) = estimateShardTraffic(parallelism.zero, gradients * (1 - 1 / shards),
                                            weights * (1 - 1 / shards));
    along(Axis::DataReplica).perStep +=
        2 * gradients / shards * (1 - shards / mesh[shardAxis | Axis::DataReplica]);
  };
  const double splitShare = ep > 1 ? shape.expertShare : 0;
  addCopies(share * (1 - splitShare), Axis::Shard);
  addCopies(share * splitShare / ep, Axis::Shard - Axis::Expert);
  along(Axis::Context).perToken = kAllToAllsPerPass * blockBytes / tp * (1 - 1 / cp);
  return estimateStepSeconds(task, {parallelism, settings}, {&work, 1});
}

double MeshEstimates::getLeastBytes(const Parallelism &parallelism) const {
  const Mesh &mesh = parallelism.mesh;
  double bytes = alone.memory["libraries"];
  for (const auto &[part, level] : kShardedFrom) {
    const double held = parallelism.zero >= level
                            ? 1.0 / mesh[Axis::Shard]
                            : 1 - shape.expertShare * (1 - 1.0 / mesh[Axis::Expert]);
    bytes += alone.memory[part] * held / mesh[Axis::Tensor | Axis::Pipeline];
  }
  return bytes;
}

} // namespace graft::planner
