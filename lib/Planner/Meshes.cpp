#include "Meshes.h"

#include "SortBy.h"

#include "graft/Runtime/Error.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

namespace graft::planner {

static constexpr int64_t kZeroLevels = 4;
/// With fewer of the longest sequence's tokens, a context-parallel rank would save no memory that
/// a smaller micro-batch does not.
static constexpr int64_t kLeastContextTokens = 1024;
static constexpr size_t kSameSizeSuggestions = 3;

/// Every way to divide `ranks` among the searched axes, in the order in which they win ties.
static std::vector<Mesh> divideRanks(int64_t ranks) {
  std::vector<Mesh> meshes = {Mesh()};
  for (const Axis axis : kSearchedAxes | std::views::reverse | std::views::drop(1))
    for (const Mesh &mesh : std::exchange(meshes, {}))
      for (int64_t size = 1; size <= std::min(ranks / mesh.ranks(), kMaxAxisSize); ++size)
        if (ranks / mesh.ranks() % size == 0)
          meshes.push_back(mesh.with(axis, size));
  for (Mesh &mesh : meshes)
    mesh = mesh.with(kSearchedAxes.back(), ranks / mesh.ranks());
  return meshes;
}

Mesh completeMesh(const Task &task, Mesh mesh) {
  const int64_t replicas = mesh[Axis::Data];
  // That of 0 and a number is the number.
  const int64_t shards = std::gcd(replicas, task.shardSize);
  mesh.chunks = mesh[Axis::Pipeline] > 1 ? task.chunks : 1;
  return mesh.with(Axis::DataShard, shards).with(Axis::DataReplica, replicas / shards);
}

static bool keepsPins(const Task &task, const Mesh &mesh) {
  if (task.pinsExperts && mesh[Axis::Expert] != task.given.mesh[Axis::Expert])
    return false;
  if (task.shardSize != 0 && mesh[Axis::Data] > 1 && mesh[Axis::Data] % task.shardSize != 0)
    return false;
  return std::ranges::all_of(kSearchedAxes, [&](Axis axis) {
    return !includes(task.pinnedAxes, axis) || mesh[axis] == task.given.mesh[axis];
  });
}

/// Each mesh of the task's devices, with each way to split the experts over its ranks.
static std::vector<Mesh> listMeshes(const Task &task) {
  std::vector<Mesh> meshes;
  for (const Mesh &divided : divideRanks(*task.devices.count)) {
    const Mesh mesh = completeMesh(task, divided);
    for (int64_t size = 1; size <= mesh[Axis::DataShard]; ++size)
      if (mesh[Axis::DataShard] % size == 0)
        meshes.push_back(mesh.withExpertsOver(size));
  }
  return meshes;
}

/// Only for long sequences, and while each rank has a head of its own, unless the axis is set.
static bool hasUsefulContext(const Task &task, const ModelShape &shape, const Mesh &mesh) {
  const int64_t ranks = mesh[Axis::Context];
  return ranks == 1 || includes(task.pinnedAxes, Axis::Context) ||
         (ranks * mesh[Axis::Tensor] <= shape.heads &&
          ranks * kLeastContextTokens <= task.getLongestSequence(task.pins.microBatchTokens));
}

std::vector<Parallelism> listParallelisms(const Task &task, const ModelShape &shape) {
  std::vector<Parallelism> found;
  for (const Mesh &mesh : listMeshes(task)) {
    if (!shape.allows(mesh) || !keepsPins(task, mesh) || !hasUsefulContext(task, shape, mesh))
      continue;
    if (task.isZeroPinned || mesh[Axis::Batch] == 1)
      found.push_back({mesh, task.given.zero});
    else
      for (int64_t zero = 0; zero < kZeroLevels; ++zero)
        found.push_back({mesh, zero});
  }
  if (found.empty())
    throw runtime::InputError("no mesh of --devices ", *task.devices.count,
                              " goes with the axes that are set: --tp can be at most ",
                              shape.getLimit(Axis::Tensor), ", --ep at most ",
                              shape.getLimit(Axis::Expert), ", and --pp times --pp-chunks at most ",
                              shape.virtualStages);
  return found;
}

static Mesh clampMesh(const Mesh &wanted, int64_t chunks, const ModelShape &shape) {
  Mesh mesh;
  for (const Axis axis : kSearchedAxes)
    mesh = mesh.with(axis, std::min(wanted[axis], shape.getLimit(axis)));
  if (const int64_t stages = mesh[Axis::Pipeline]; stages > 1)
    mesh.chunks = std::min(chunks, shape.virtualStages / stages);
  return mesh;
}

std::vector<Mesh> findNearestMeshes(const Mesh &wanted, const ModelShape &shape) {
  std::vector<Mesh> nearest = divideRanks(wanted.ranks());
  std::erase_if(nearest, [&](const Mesh &mesh) {
    return !shape.allows(mesh) || mesh[Axis::Context] != wanted[Axis::Context];
  });
  sortBy(nearest, [&](const Mesh &mesh) {
    double distance = 0;
    for (const Axis axis : kSearchedAxes)
      distance += std::abs(std::log(static_cast<double>(mesh[axis]) / wanted[axis]));
    // Rounded, so that ties are ties.
    return std::round(distance * 1e6);
  });
  nearest.resize(std::min(nearest.size(), kSameSizeSuggestions));
  for (Mesh &mesh : nearest)
    mesh = clampMesh(mesh, wanted.chunks, shape);
  if (const Mesh cut = clampMesh(wanted, wanted.chunks, shape);
      std::ranges::count(nearest, cut) == 0)
    nearest.push_back(cut);
  return nearest;
}

std::string describeMeshFlags(const Mesh &mesh) {
  std::ostringstream text;
  for (const Axis axis : kSearchedAxes) {
    if (mesh[axis] > 1)
      text << "--" << stringifyAxis(axis) << ' ' << mesh[axis] << ' ';
    if (axis == Axis::Pipeline && mesh.chunks > 1)
      text << "--pp-chunks " << mesh.chunks << ' ';
  }
  if (mesh.ranks() == 1)
    return "--tp 1  (1 rank)";
  text << " (" << mesh.ranks() << " ranks)";
  return text.str();
}

} // namespace graft::planner
