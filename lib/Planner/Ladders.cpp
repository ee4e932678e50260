#include "Ladders.h"

#include "StepTime.h"

#include "graft/Runtime/Error.h"

#include <algorithm>

namespace graft::planner {

/// Each micro-batch expands every weight again, which with this many tokens takes little of a step.
static constexpr int64_t kPreferredTokens = 1024;
/// A run that saves memory in other ways gives up 5% of its speed for half of the activations.
static constexpr int64_t kPreferredLeanTokens = 512;
static constexpr int64_t kPreferredGpuTokens = 4096;
/// Under ZeRO or offload, each half of a dual batch moves the model's weights or gradients again.
/// In the timeline model, hiding the tensor-parallel collectives repays that from this size on.
static constexpr int64_t kLeastTokensToMoveModelTwice = 16384;
static constexpr std::array<int64_t, 5> kTiles = {16384, 4096, 1024, 256, 64};

[[noreturn]] static void refuseMicroBatch(const Task &task, int64_t tokens, int64_t longest,
                                          int64_t halves) {
  const SequenceLengths &source = *std::ranges::find(
      task.job.data, longest, [](const SequenceLengths &it) { return it.counts.rbegin()->first; });
  const std::string remedy =
      halves > 1 ? "--dual-batch halves it, so raise it to " + std::to_string(halves * longest) +
                       " or pass --no-dual-batch"
                 : "raise it, or truncate rows with --max-length " + std::to_string(tokens);
  throw runtime::InputError("--micro-batch-tokens is ", tokens, ", but the longest row of ",
                            source.name, " has ", longest, " tokens; ", remedy);
}

Ladders::Ladders(const Task &task, const Parallelism &parallelism)
    : task(task), parallelism(parallelism),
      pinnedHalves(task.pins.dualBatch == true && parallelism.mesh[Axis::Tensor] > 1 ? 2 : 1),
      pinnedTokens(task.pins.tokenCapacity ? std::optional(*task.pins.tokenCapacity * pinnedHalves)
                                           : task.pins.microBatchTokens),
      longest(task.getLongestSequence(pinnedTokens ? std::optional(*pinnedTokens / pinnedHalves)
                                                   : std::nullopt)) {
  if (pinnedTokens && !task.job.data.empty() && *pinnedTokens < pinnedHalves * longest)
    refuseMicroBatch(task, *pinnedTokens, longest, pinnedHalves);
}

Settings Ladders::getFastest() const {
  const int64_t tokens = listMicroBatchTokens().front();
  return listSavings({.microBatchTokens = tokens,
                      .dualBatch = listDualBatches(tokens).front(),
                      .lossChunk = listLossChunks().front(),
                      .offload = listOffloads().front()})
      .front();
}

Settings Ladders::getLeanest(Offload offload) const {
  const int64_t tokens = listMicroBatchTokens().back();
  return listSavings({.microBatchTokens = tokens,
                      .dualBatch = listDualBatches(tokens).back(),
                      .lossChunk = listLossChunks().back(),
                      .offload = offload})
      .back();
}

int64_t Ladders::getPreferredMicroBatchTokens() const {
  if (task.job.earlierMicroBatchTokens)
    return *task.job.earlierMicroBatchTokens;
  const Mesh &mesh = parallelism.mesh;
  const int64_t sequences = task.countSequencesOfRank(mesh);
  const int64_t largestStep = task.job.data.empty()
                                  ? longest * sequences
                                  : countMostTokens(task.job.data.front(), sequences);
  const bool isLean = task.isQuantized || task.pins.recomputeShare.value_or(0) > 0;
  const int64_t onCpu = isLean ? kPreferredLeanTokens : kPreferredTokens;
  // A rank then has as much work and as many activations as a single GPU.
  const int64_t onGpus = kPreferredGpuTokens * mesh[Axis::Tensor];
  return std::min((task.isOnGpus() ? onGpus : onCpu) * mesh[Axis::Context],
                  ceilDiv(largestStep, countMicroBatchesToFill(mesh)));
}

std::vector<int64_t> Ladders::listMicroBatchTokens() const {
  if (pinnedTokens)
    return {*pinnedTokens};
  const int64_t least = pinnedHalves * longest;
  std::vector<int64_t> sizes = {std::max(getPreferredMicroBatchTokens(), least)};
  while (sizes.back() > least)
    sizes.push_back(std::max(sizes.back() / 2, least));
  return sizes;
}

bool Ladders::gainsFromDualBatch(int64_t microBatchTokens) const {
  // The CPU's cores do the communication themselves, so there is nothing to hide.
  if (!task.isOnGpus())
    return false;
  // A pair is one micro-batch to a pipeline, which needs enough of them.
  const Mesh &mesh = parallelism.mesh;
  if (task.countSequencesOfRank(mesh) < 2 * countMicroBatchesToFill(mesh))
    return false;
  const bool isSharded = parallelism.zero >= (task.trainsAllWeights ? 2 : 3) || task.hasZeroPattern;
  const bool movesModel =
      (isSharded && mesh[Axis::Shard] > 1) || task.pins.offload.value_or(Offload()).weights;
  return !movesModel || microBatchTokens >= kLeastTokensToMoveModelTwice;
}

std::vector<bool> Ladders::listDualBatches(int64_t microBatchTokens) const {
  if (task.pins.dualBatch.has_value() || task.pins.tokenCapacity)
    return {pinnedHalves > 1};
  if (parallelism.mesh[Axis::Tensor] == 1 || !task.overlaps || microBatchTokens < 2 * longest)
    return {false};
  if (task.job.earlierDualBatch.value_or(gainsFromDualBatch(microBatchTokens)))
    return {true, false};
  return {false};
}

std::vector<int64_t> Ladders::listLossChunks() const {
  if (task.pins.lossChunk)
    return {*task.pins.lossChunk};
  std::vector<int64_t> chunks = task.isOnGpus() ? std::vector<int64_t>{1024, 256, 64}
                                                : std::vector<int64_t>{256, 128, 64, 32};
  if (!task.fusesLoss)
    chunks.resize(1);
  return chunks;
}

std::vector<Offload> Ladders::listOffloads() const {
  if (task.pins.offload)
    return {*task.pins.offload};
  const Offload none, activations{.activations = true}, weights{.weights = true};
  if (!task.trains)
    return {none, weights};
  if (task.trainsAllWeights)
    return {none, activations};
  return {none, activations, weights, {.activations = true, .weights = true}};
}

std::vector<double> Ladders::listRecomputeShares(Offload offload) const {
  if (task.pins.recomputeShare || !task.trains)
    return {task.pins.recomputeShare.value_or(0)};
  // It is much cheaper to offload the blocks' inputs than all that they save.
  if (offload.activations)
    return {1};
  return {0, 0.25, 0.5, 0.75, 1};
}

std::vector<Settings> Ladders::listSavings(Settings base) const {
  const Pins &pins = task.pins;
  const std::vector<double> shares = listRecomputeShares(base.offload);
  base.rebuildAllInputs = pins.rebuildAllInputs.value_or(false);
  base.recomputeShare = shares.front();
  base.feedForwardTile = pins.feedForwardTile.value_or(0);

  // Each rung keeps the savings of those before it.
  std::vector<Settings> ladder = {base};
  const auto climb = [&](auto setting, auto value) {
    base.*setting = value;
    if (base != ladder.back())
      ladder.push_back(base);
  };
  if (task.trains && task.rebuildsInputs && !pins.rebuildAllInputs.has_value())
    climb(&Settings::rebuildAllInputs, true);
  for (const double share : shares)
    climb(&Settings::recomputeShare, share);
  // In training, only a block that is recomputed can be tiled.
  if (!pins.feedForwardTile && (shares.back() == 1 || !task.trains))
    for (const int64_t tile : kTiles)
      if (2 * tile * parallelism.mesh[Axis::Context] <= base.microBatchTokens)
        climb(&Settings::feedForwardTile, tile);
  return ladder;
}

} // namespace graft::planner
