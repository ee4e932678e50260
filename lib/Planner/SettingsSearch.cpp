#include "SettingsSearch.h"

#include "StepTime.h"

#include <cmath>

namespace graft::planner {

/// The first, if both need the same.
static const Probe *leanerOf(const Probe *first, const Probe *second) {
  return first->needs.getPeakBytes() <= second->needs.getPeakBytes() ? first : second;
}

/// A dual batch may hold weights twice, but its kernels need less scratch.
const Probe &SettingsSearch::findLeanestWith(Offload offload) {
  Settings settings = ladders.getLeanest(offload);
  const Probe *leanest = &probe(settings);
  if (ladders.listDualBatches(settings.microBatchTokens).front()) {
    settings.dualBatch = true;
    leanest = leanerOf(&probe(settings), leanest);
  }
  return *leanest;
}

const Probe &SettingsSearch::findLeanest() {
  const Probe *leanest = &getFastest();
  for (const Offload offload : ladders.listOffloads())
    leanest = leanerOf(leanest, &findLeanestWith(offload));
  return *leanest;
}

const Probe *SettingsSearch::findBest(bool mayOffload) {
  if (prober.fits(getFastest()))
    return &getFastest();
  for (const Offload offload : ladders.listOffloads()) {
    if (const Probe &leanest = findLeanestWith(offload); prober.fits(leanest))
      return &findBestLike(leanest);
    if (!mayOffload)
      break;
  }
  return nullptr;
}

/// Of `settings`, from the work of a probe with the same offload.
double SettingsSearch::estimateSeconds(const Settings &settings, const Probe &known) const {
  const double moreRecomputed = settings.recomputeShare - known.settings.recomputeShare;
  std::vector<runtime::Work> ranks;
  for (const runtime::RankNeeds &rank : known.needs.ranks) {
    runtime::Flops &flops = ranks.emplace_back(rank.work).flops;
    flops.backward += moreRecomputed * flops.forward;
  }
  return estimateStepSeconds(prober.getTask(), {parallelism, settings}, ranks);
}

double SettingsSearch::getSlowdown(const Probe &slower) {
  const double least = estimateSeconds(getFastest().settings, getFastest());
  return estimateSeconds(slower.settings, slower) / (least != 0 ? least : 1);
}

/// Each size of micro-batch and loss chunk has a ladder, on which memory falls as time rises.
const Probe &SettingsSearch::findBestLike(const Probe &leanest) {
  const auto seconds = [&](const Settings &settings) { return estimateSeconds(settings, leanest); };
  const auto fits = [&](const Settings &settings) { return prober.fits(probe(settings)); };
  Settings best = leanest.settings;
  double bestSeconds = INFINITY;
  for (const int64_t tokens : ladders.listMicroBatchTokens())
    for (const bool isDual : ladders.listDualBatches(tokens))
      for (const int64_t chunk : ladders.listLossChunks()) {
        std::vector<Settings> ladder = ladders.listSavings({.microBatchTokens = tokens,
                                                            .dualBatch = isDual,
                                                            .lossChunk = chunk,
                                                            .offload = best.offload});
        std::erase_if(ladder, [&](const Settings &it) { return seconds(it) >= bestSeconds; });
        if (const Settings *found = findFirstFitting(ladder, fits)) {
          best = *found;
          bestSeconds = seconds(best);
        }
      }
  return probe(best);
}

} // namespace graft::planner
