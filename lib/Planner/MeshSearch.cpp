#include "MeshSearch.h"

#include "MeshEstimates.h"
#include "Meshes.h"
#include "SettingsSearch.h"
#include "SortBy.h"

#include <set>
#include <span>

namespace graft::planner {

static constexpr int64_t kMostMeshesCompiled = 12;
static constexpr size_t kMostMeshesShown = 5;

/// Each axis brings buffers that only compiling shows, so each set of axes gets a candidate.
static RankedMesh findSmallestMesh(Prober &prober, const MeshEstimates &estimates,
                                   std::vector<RankedMesh> meshes) {
  sortBy(meshes, [&](const RankedMesh &it) { return estimates.getLeastBytes(it.parallelism); });
  std::set<std::pair<Axis, bool>> tried;
  RankedMesh smallest = meshes.front();
  int64_t smallestBytes = std::numeric_limits<int64_t>::max();
  for (const RankedMesh &ranked : meshes) {
    Axis axes = Axis::None;
    for (const Axis axis : kSearchedAxes)
      axes = ranked.parallelism.mesh[axis] > 1 ? axes | axis : axes;
    if (!tried.emplace(axes, ranked.parallelism.mesh[Axis::Expert] > 1).second)
      continue;
    SettingsSearch search(prober, ranked.parallelism);
    if (const int64_t bytes = search.findMostOffloaded().needs.getPeakBytes();
        bytes < smallestBytes) {
      smallest = ranked;
      smallestBytes = bytes;
    }
  }
  return smallest;
}

std::vector<RankedMesh> rankMeshes(Prober &prober) {
  const Task &task = prober.getTask();
  const Probe &alone = SettingsSearch(prober, {Mesh(), task.given.zero}).getFastest();
  const MeshEstimates estimates{task, prober.getShape(), alone.needs.getLargest()};
  std::vector<RankedMesh> meshes;
  for (const Parallelism &parallelism : listParallelisms(task, estimates.shape))
    meshes.push_back({parallelism, estimates.getStepSeconds(parallelism)});
  sortBy(meshes, &RankedMesh::stepSeconds);

  const std::optional<int64_t> budget = task.devices.memoryBytes;
  std::vector<RankedMesh> fitting, untried;
  int64_t compiled = 0;
  for (const RankedMesh &ranked : meshes) {
    if (budget && estimates.getLeastBytes(ranked.parallelism) > *budget)
      continue;
    const auto isAsFast = [&](const RankedMesh &it) {
      return it.stepSeconds <= ranked.stepSeconds;
    };
    if (compiled == kMostMeshesCompiled || std::ranges::any_of(fitting, isAsFast)) {
      untried.push_back(ranked);
      continue;
    }
    ++compiled;
    SettingsSearch search(prober, ranked.parallelism);
    if (const Probe *best = search.findBest(/*mayOffload=*/false))
      fitting.push_back({ranked.parallelism, ranked.stepSeconds * search.getSlowdown(*best),
                         best->needs.getPeakBytes()});
  }
  if (fitting.empty())
    return {findSmallestMesh(prober, estimates, meshes)};

  // One that fits comes first, even if an untried one looks faster.
  sortBy(fitting, &RankedMesh::stepSeconds);
  fitting.insert(fitting.end(), untried.begin(), untried.end());
  sortBy(std::span(fitting).subspan(1), &RankedMesh::stepSeconds);
  fitting.resize(std::min(fitting.size(), kMostMeshesShown));
  return fitting;
}

} // namespace graft::planner
