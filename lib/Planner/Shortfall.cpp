#include "Shortfall.h"

#include "SettingsSearch.h"

namespace graft::planner {

/// Shorter sequences save next to nothing, and teach little.
static constexpr int64_t kLeastLength = 64;

/// Among four round lengths to each doubling, since each costs a compilation.
static std::optional<int64_t> findFittingLength(const Prober &prober, const Candidate &leanest) {
  const Task &task = prober.getTask();
  const int64_t longest = Ladders(task, leanest.parallelism).getLongestSequence();
  int64_t least = kLeastLength;
  for (const SequenceLengths &source : task.job.data)
    least = std::max(least, source.leastUsefulLength);
  std::vector<int64_t> lengths;
  for (int64_t unit = 1; unit < longest; unit *= 2)
    for (const int64_t length : {4 * unit, 5 * unit, 6 * unit, 7 * unit})
      if (least <= length && length < longest)
        lengths.push_back(length);
  std::ranges::reverse(lengths);

  const int64_t *found = findFirstFitting(lengths, [&](int64_t length) {
    Prober shorter = prober.withTask(task.truncatedTo(length));
    const Settings settings =
        Ladders(shorter.getTask(), leanest.parallelism).getLeanest(leanest.settings.offload);
    return shorter.fits(shorter.probe({leanest.parallelism, settings}));
  });
  return found ? std::optional(*found) : std::nullopt;
}

Shortfall findShortfall(Prober &prober, const Parallelism &parallelism) {
  const Probe &leanest = SettingsSearch(prober, parallelism).findLeanest();
  Task unpinned = prober.getTask();
  unpinned.pins = {};
  const Ladders ladders(unpinned, parallelism);
  return {.leanest = leanest,
          .unconstrained = ladders.getLeanest(ladders.listOffloads().back()),
          .fittingLength = findFittingLength(prober, leanest)};
}

} // namespace graft::planner
