// Which activations are in use at each instruction, recovered from the instructions' buffers.

#ifndef GRAFT_LIB_RUNTIME_PLANNING_LIVENESS_H
#define GRAFT_LIB_RUNTIME_PLANNING_LIVENESS_H

#include "graft/Runtime/Program.h"

namespace graft::runtime::planning {

struct LiveBuffer {
  /// Null for an argument.
  const Instruction *writer = nullptr;
  int64_t bytes = 0;
  /// Indices into `Liveness::moments`.
  int64_t first = 0, last = 0;
};

struct Moment {
  const Function *function = nullptr;
  /// Null at a function's start or end.
  const Instruction *instruction = nullptr;
  int64_t liveBytes = 0;
};

/// Of one micro-batch, in functions that share an area.
struct Liveness {
  std::vector<Moment> moments;
  std::vector<LiveBuffer> buffers;
  /// The first moment with the most live bytes.
  int64_t peak = 0;

  int64_t getPeakBytes() const { return moments[peak].liveBytes; }
  std::vector<LiveBuffer> listLiveAtPeak() const;
};

/// The part of a step that needs the most activations.
struct BusiestPhase {
  /// Of its largest virtual stage.
  Liveness liveness;
  /// Of that virtual stage.
  int64_t microBatchesInFlight = 1;
  /// These two sum over all virtual stages and micro-batches in flight, each at its own peak.
  int64_t liveBytes = 0;
  /// What collectives have written, and their staging.
  int64_t communicationBytes = 0;
};

/// The result points into `program`.
BusiestPhase findBusiestPhase(const Program &program);

} // namespace graft::runtime::planning

#endif // GRAFT_LIB_RUNTIME_PLANNING_LIVENESS_H
