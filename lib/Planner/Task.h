// What is to be planned, whatever the mesh and the settings.

#ifndef GRAFT_LIB_PLANNER_TASK_H
#define GRAFT_LIB_PLANNER_TASK_H

#include "graft/Planner/Choice.h"
#include "graft/Planner/Job.h"

namespace graft::planner {

/// The settings that the user chose.
struct Pins {
  std::optional<int64_t> microBatchTokens;
  /// Of one half, in a dual batch. It never comes with `microBatchTokens`.
  std::optional<int64_t> tokenCapacity;
  std::optional<bool> dualBatch;
  std::optional<int64_t> lossChunk;
  std::optional<bool> rebuildAllInputs;
  std::optional<double> recomputeShare;
  std::optional<int64_t> feedForwardTile;
  std::optional<Offload> offload;
};

struct Task {
  Job job;
  Devices devices;
  Pins pins;

  /// As the options ask. Only with `Devices::count` do the parts that are not pinned change.
  Parallelism given;
  Axis pinnedAxes = Axis::None;
  bool isZeroPinned = false;
  /// Apart from `pinnedAxes`, since a pinned `dp` leaves its factor `ep` free.
  bool pinsExperts = false;
  /// These apply to any mesh that has their axis. A shard size of 0 is all data-parallel ranks.
  int64_t chunks = 1, shardSize = 0;

  std::optional<int64_t> maxPositions;
  bool trains = true;
  bool trainsAllWeights = false;
  bool isQuantized = false;
  bool isBFloat16 = false;
  bool fusesLoss = true;
  bool rebuildsInputs = true;
  bool overlaps = true;
  bool hasZeroPattern = false;

  bool isOnGpus() const { return devices.kind == "cuda"; }

  /// Of all sources.
  int64_t countSequences() const;
  /// Of one data-parallel rank, in a step.
  int64_t countSequencesOfRank(const Mesh &mesh) const;
  /// Without data, sequences are no longer than `tokenCapacity`.
  int64_t getLongestSequence(std::optional<int64_t> tokenCapacity) const;
  int64_t getMeanSequence(const Settings &settings) const;
  /// The same, with its sequences cut to `length`.
  Task truncatedTo(int64_t length) const;
};

/// The tokens of the `sequences` longest.
int64_t countMostTokens(const SequenceLengths &lengths, int64_t sequences);

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_TASK_H
