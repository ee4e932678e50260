#ifndef GRAFT_SUPPORT_MESH_H
#define GRAFT_SUPPORT_MESH_H

#include "graft/Support/Axis.h"
#include "graft/Support/Layout.h"

#include <bit>
#include <vector>

namespace graft {

/// A rank's index along each axis.
struct MeshPosition {
  std::array<int64_t, kMeshAxes.size()> indices{};

  /// `axis` must be a single one. `Mesh::indexAlong` takes products too.
  int64_t &operator[](Axis axis) { return indices[std::countr_zero(static_cast<uint8_t>(axis))]; }
  int64_t operator[](Axis axis) const {
    return indices[std::countr_zero(static_cast<uint8_t>(axis))];
  }
  bool operator==(const MeshPosition &) const = default;

  bool differsOnlyAlong(Axis axis, const MeshPosition &other) const {
    for (const MeshAxis &entry : kMeshAxes)
      if (!includes(axis, entry.axis) && (*this)[entry.axis] != other[entry.axis])
        return false;
    return true;
  }
};

/// The size of each axis.
class Mesh {
public:
  /// A single device.
  Mesh() { sizes.indices.fill(1); }

  /// The virtual stages of each pipeline stage. More than one interleaves the pipeline.
  int64_t chunks = 1;
  /// Whether micro-batches run in pairs, so that each computes while the other's tensor-parallel
  /// collective is under way.
  bool dualBatch = false;

  bool operator==(const Mesh &) const = default;

  /// The ranks along an axis, or along a product of axes.
  int64_t operator[](Axis axis) const {
    int64_t size = 1;
    for (const MeshAxis &entry : kMeshAxes)
      size *= includes(axis, entry.axis) ? sizes[entry.axis] : 1;
    return size;
  }

  /// A product's ranks all go to its first axis, other than `ep`.
  [[nodiscard]] Mesh with(Axis axis, int64_t size) const {
    Mesh mesh = *this;
    for (const MeshAxis &entry : kMeshAxes)
      if (includes(axis, entry.axis))
        mesh.sizes[entry.axis] =
            entry.axis == Axis::Expert && axis != Axis::Expert ? 1 : std::exchange(size, 1);
    return mesh;
  }

  /// The same ranks, with experts split over `size` of those along `dp_shard`, which it must
  /// divide.
  [[nodiscard]] Mesh withExpertsOver(int64_t size) const {
    return with(Axis::Expert, size).with(Axis::ExpertShard, (*this)[Axis::DataShard] / size);
  }

  int64_t ranks() const { return (*this)[Axis::All]; }
  int64_t countPrograms() const { return (*this)[kProgramAxes]; }
  int64_t microBatchesAtOnce() const { return dualBatch ? 2 : 1; }

  /// The same ranks by their simplest name, which leaves out `cp` and `dp` if they have one rank.
  Axis simplify(Axis axis) const {
    if (includes(axis, Axis::ExpertShard) && sizes[Axis::Expert] == 1)
      axis = axis | Axis::Expert;
    if (includes(axis, Axis::DataShard) && sizes[Axis::DataReplica] == 1)
      axis = axis | Axis::DataReplica;
    for (const Axis part : {Axis::Context, Axis::Data})
      axis = (*this)[part] == 1 ? axis - part : axis;
    return axis;
  }

  int64_t indexAlong(Axis axis, const MeshPosition &position) const {
    int64_t index = 0;
    for (size_t place = kMeshAxes.size(); place-- > 0;)
      if (const Axis part = kMeshAxes[place].axis; includes(axis, part))
        index = index * sizes[part] + position[part];
    return index;
  }

  /// The position at `index` along `axis`, which along the other axes is that of `start`.
  MeshPosition positionAlong(Axis axis, int64_t index, MeshPosition start = {}) const {
    for (const MeshAxis &entry : kMeshAxes)
      if (includes(axis, entry.axis)) {
        start[entry.axis] = index % sizes[entry.axis];
        index /= sizes[entry.axis];
      }
    return start;
  }

  int64_t rankOf(const MeshPosition &position) const { return indexAlong(Axis::All, position); }
  MeshPosition positionOf(int64_t rank) const { return positionAlong(Axis::All, rank); }

  /// The axes that do not have a single rank, each by its simplest name, with their sizes.
  std::vector<std::pair<Axis, int64_t>> listAxes() const {
    std::vector<std::pair<Axis, int64_t>> axes;
    for (const MeshAxis &entry : kMeshAxes)
      if (sizes[entry.axis] != 1)
        axes.emplace_back(simplify(entry.axis), sizes[entry.axis]);
    return axes;
  }

  /// Why there can be no such mesh, or else an empty string. The rest is only for valid meshes.
  std::string findFault() const {
    const auto isValid = [](int64_t size) { return size >= 1 && size <= kMaxAxisSize; };
    const auto describe = [](std::string name, int64_t size) {
      return name.append(" must be from 1 to ")
          .append(std::to_string(kMaxAxisSize))
          .append(", not ")
          .append(std::to_string(size));
    };
    for (const auto &[axis, size] : listAxes())
      if (!isValid(size))
        return describe(stringifyAxis(axis), size);
    if (!isValid((*this)[Axis::Data]))
      return describe(stringifyAxis(Axis::Data), (*this)[Axis::Data]);
    if (!isValid(chunks))
      return describe("chunks", chunks);
    if (chunks > 1 && sizes[Axis::Pipeline] == 1)
      return "only a pipeline of several stages can have chunks";
    return "";
  }

private:
  MeshPosition sizes;
};

} // namespace graft

#endif // GRAFT_SUPPORT_MESH_H
