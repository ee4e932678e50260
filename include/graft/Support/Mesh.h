#ifndef GRAFT_SUPPORT_MESH_H
#define GRAFT_SUPPORT_MESH_H

#include "graft/Support/Axis.h"

#include <cstdint>

namespace graft {

/// A rank's index along each axis.
struct MeshPosition {
  int64_t tp = 0;
  int64_t pp = 0;
  int64_t dp = 0;

  bool operator==(const MeshPosition &) const = default;
};

/// The size of each axis.
struct Mesh {
  int64_t tp = 1;
  int64_t pp = 1;
  int64_t dp = 1;
  /// The pieces of the model that each stage holds. More than one interleaves the pipeline.
  int64_t chunks = 1;
  /// The copies of what ZeRO shards. It divides `dp`, and neighbours along `dp` share a copy.
  int64_t dpReplicas = 1;
  /// Whether micro-batches run in pairs, so that each computes while the other's tensor-parallel
  /// collective is under way.
  bool dualBatch = false;

  int64_t ranks() const { return tp * pp * dp; }
  int64_t dpShards() const { return dp / dpReplicas; }
  /// Which of ZeRO's shards the rank at `dataIndex` along `dp` holds.
  int64_t shardOf(int64_t dataIndex) const { return dataIndex % dpShards(); }
  /// The axis along which ZeRO shards, by its simplest name.
  Axis getShardAxis() const { return dpReplicas > 1 ? Axis::DataShard : Axis::Data; }
  int64_t microBatchesAtOnce() const { return dualBatch ? 2 : 1; }

  int64_t sizeOf(Axis axis) const {
    const auto factor = [&](Axis part, int64_t size) { return includes(axis, part) ? size : 1; };
    return factor(Axis::Tensor, tp) * factor(Axis::DataShard, dpShards()) *
           factor(Axis::DataReplica, dpReplicas) * factor(Axis::Pipeline, pp);
  }

  /// Tensor-parallel ranks talk the most, so they are neighbours.
  int64_t rankOf(const MeshPosition &position) const {
    return (position.pp * dp + position.dp) * tp + position.tp;
  }
  MeshPosition positionOf(int64_t rank) const {
    return {.tp = rank % tp, .pp = rank / (tp * dp), .dp = rank / tp % dp};
  }

  bool differOnlyAlong(Axis axis, const MeshPosition &lhs, const MeshPosition &rhs) const {
    return (includes(axis, Axis::Tensor) || lhs.tp == rhs.tp) &&
           (includes(axis, Axis::DataShard) || shardOf(lhs.dp) == shardOf(rhs.dp)) &&
           (includes(axis, Axis::DataReplica) || lhs.dp / dpShards() == rhs.dp / dpShards()) &&
           (includes(axis, Axis::Pipeline) || lhs.pp == rhs.pp);
  }
};

} // namespace graft

#endif // GRAFT_SUPPORT_MESH_H
