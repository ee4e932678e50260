// What the planner chooses, and why.

#ifndef GRAFT_PLANNER_CHOICE_H
#define GRAFT_PLANNER_CHOICE_H

#include "graft/Runtime/Needs.h"

#include <optional>

namespace graft::planner {

struct Parallelism {
  /// Its `dualBatch` is never set, since that is one of the `Settings`.
  Mesh mesh;
  /// The ZeRO level.
  int64_t zero = 0;

  bool operator==(const Parallelism &) const = default;
};

struct Offload {
  bool activations = false;
  bool weights = false;

  bool operator==(const Offload &) const = default;
};

/// Those that trade time for memory. They change a result only by rounding.
struct Settings {
  /// Of both halves, in a dual batch.
  int64_t microBatchTokens = 0;
  bool dualBatch = false;
  int64_t lossChunk = 0;
  bool rebuildAllInputs = false;
  double recomputeShare = 0;
  /// 0 for no tiling.
  int64_t feedForwardTile = 0;
  Offload offload = {};

  bool operator==(const Settings &) const = default;

  int64_t microBatchesAtOnce() const { return dualBatch ? 2 : 1; }
  int64_t getTokenCapacity() const { return microBatchTokens / microBatchesAtOnce(); }
};

/// One way to run a job.
struct Candidate {
  Parallelism parallelism;
  Settings settings;

  bool operator==(const Candidate &) const = default;
};

/// The options of `--graft-train-pipeline` that ask for it.
std::string spellOptions(const Candidate &candidate);

/// A candidate that was compiled, so that nothing here is an estimate.
struct Probe : Candidate {
  /// It has no ranks if `Request::measure` left them out.
  runtime::Needs needs;
  /// Of each rank, as `needs` assumes.
  int threads = 1;
};

/// What one data-parallel rank takes in a step of average sequences.
struct Step {
  int64_t tokens = 0;
  int64_t microBatches = 0;
  /// The share of the step that a stage of the pipeline idles.
  double pipelineBubble = 0;

  double bytesOf(const runtime::Traffic &traffic) const {
    return traffic.perToken * tokens + traffic.perMicroBatch * microBatches + traffic.perStep;
  }
};

struct RankedMesh {
  Parallelism parallelism;
  /// On nominal hardware. If it was compiled, with the settings that fit.
  double stepSeconds = 0;
  /// Only if it was compiled.
  std::optional<int64_t> peakBytes = std::nullopt;
};

/// What would make a job fit that does not.
struct Shortfall {
  Probe leanest;
  /// The leanest settings if the options had fixed none.
  Settings unconstrained;
  /// The longest round length to which the sequences could be cut, if any would do.
  std::optional<int64_t> fittingLength;
};

struct Choice : Probe {
  Step step;
  /// With `Devices::count`, the best few, from the one that was taken.
  std::vector<RankedMesh> meshes;
  /// Only if nothing fits the budget. The settings are then the fastest.
  std::optional<Shortfall> shortfall;
};

} // namespace graft::planner

#endif // GRAFT_PLANNER_CHOICE_H
