#ifndef GRAFT_LIB_PLANNER_SETTINGSSEARCH_H
#define GRAFT_LIB_PLANNER_SETTINGSSEARCH_H

#include "Ladders.h"
#include "Prober.h"

namespace graft::planner {

/// Finds the fastest settings within the budget, for one mesh.
class SettingsSearch {
public:
  SettingsSearch(Prober &prober, const Parallelism &parallelism)
      : prober(prober), parallelism(parallelism), ladders(prober.getTask(), parallelism) {}

  const Probe &getFastest() { return probe(ladders.getFastest()); }
  const Probe &findLeanest();
  const Probe &findMostOffloaded() { return findLeanestWith(ladders.listOffloads().back()); }
  /// Null if nothing fits. Offload that is not pinned is the last resort.
  const Probe *findBest(bool mayOffload = true);

  /// Its step's time over that of the fastest settings.
  double getSlowdown(const Probe &slower);

private:
  const Probe &probe(const Settings &settings) { return prober.probe({parallelism, settings}); }
  const Probe &findLeanestWith(Offload offload);
  const Probe &findBestLike(const Probe &leanest);
  double estimateSeconds(const Settings &settings, const Probe &known) const;

  Prober &prober;
  Parallelism parallelism;
  Ladders ladders;
};

/// The first of `ladder` that fits, where all after one that fits do too. Null if none does.
template <typename T, typename Fits>
const T *findFirstFitting(const std::vector<T> &ladder, const Fits &fits) {
  if (ladder.empty() || !fits(ladder.back()))
    return nullptr;
  return &*std::partition_point(ladder.begin(), ladder.end() - 1, std::not_fn(fits));
}

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_SETTINGSSEARCH_H
