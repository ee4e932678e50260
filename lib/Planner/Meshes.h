// The meshes that a model allows.

#ifndef GRAFT_LIB_PLANNER_MESHES_H
#define GRAFT_LIB_PLANNER_MESHES_H

#include "Task.h"

#include "graft/Transforms/ModelShape.h"

namespace graft::planner {

/// The axes among which devices are divided. Each has the pipeline option of its name. Of meshes
/// that are as good, the one with more ranks along the last wins, and then along the first.
inline constexpr std::array kSearchedAxes = {Axis::Tensor, Axis::Context, Axis::Pipeline,
                                             Axis::Data};

/// `mesh` with the task's chunks and shard size, where it has their axes.
Mesh completeMesh(const Task &task, Mesh mesh);

/// Those of the task's device count that keep its pins, the simplest first. Throws `InputError` if
/// there is none.
std::vector<Parallelism> listParallelisms(const Task &task, const ModelShape &shape);

/// Meshes that `shape` allows: the nearest few with as many ranks, then `wanted` cut down.
std::vector<Mesh> findNearestMeshes(const Mesh &wanted, const ModelShape &shape);

/// Such as `--tp 4 --dp 2  (8 ranks)`.
std::string describeMeshFlags(const Mesh &mesh);

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_MESHES_H
