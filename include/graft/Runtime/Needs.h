// The memory, FLOPs and traffic of a program's ranks. Plan.h measures them.

#ifndef GRAFT_RUNTIME_NEEDS_H
#define GRAFT_RUNTIME_NEEDS_H

#include "graft/Support/Mesh.h"

#include <map>

namespace graft::runtime {

/// Of matmuls and attention, for each token, as if all had a label.
struct Flops {
  double forward = 0;
  /// With what it recomputes.
  double backward = 0;
  /// The fused loss, which forms its gradients in the forward pass. It is in neither of those.
  double loss = 0;

  double total() const { return forward + backward + loss; }
};

/// Bytes, as a ring would send them.
struct Traffic {
  double perToken = 0;
  double perMicroBatch = 0;
  double perStep = 0;
};

/// What a rank does in a step.
struct Work {
  Flops flops;
  /// By the axes' names in a program. Copies to and from offloaded memory are `offload`.
  std::map<std::string, Traffic> traffic;
};

/// Bytes by what they are for, in the order in which they are shown.
struct MemoryParts {
  std::vector<std::pair<std::string, int64_t>> parts;

  int64_t total() const;
  /// 0 if there is no such part.
  int64_t operator[](std::string_view name) const;
};

/// Data-parallel replicas need the same.
struct RankNeeds {
  /// Of the rank's own part of the model.
  struct Shape {
    int64_t blocks = 0, heads = 0, width = 0;
  };
  struct CurvePoint {
    std::string function;
    int64_t bytes = 0;
  };
  struct LiveBuffer {
    /// Of the instruction that wrote it.
    std::string op, location;
    int64_t bytes = 0;
  };
  /// The instruction at which most activations are live.
  struct Peak {
    std::string function, op, location;
    int64_t microBatchesInFlight = 1;
    std::vector<LiveBuffer> buffers = {};
  };

  MeshPosition position;
  /// What a budget limits: resident memory on the CPU, and else the GPU's.
  MemoryParts memory;
  /// What a GPU's rank needs of its host besides. Empty on the CPU.
  MemoryParts hostMemory;
  int64_t offloadedBytes = 0;
  /// The activation arena, and the most of it that is live at once.
  int64_t arenaBytes = 0, liveBytes = 0;
  Work work;
  Shape shape;
  /// The live activations over one micro-batch.
  std::vector<CurvePoint> curve;
  Peak peak;
};

struct Needs {
  int64_t trainableParameters = 0, frozenParameters = 0;
  /// One for each rank program.
  std::vector<RankNeeds> ranks;

  const RankNeeds &getLargest() const;
  int64_t getPeakBytes() const { return getLargest().memory.total(); }
};

/// One JSON object.
std::string describeNeeds(const Needs &needs);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_NEEDS_H
