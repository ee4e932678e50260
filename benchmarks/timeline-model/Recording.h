// What one rank puts on its two streams in a step. The real executor decides that, on a back end
// and a transport that only take notes, so the order is that of a run.

#ifndef GRAFT_BENCHMARKS_TIMELINE_MODEL_RECORDING_H
#define GRAFT_BENCHMARKS_TIMELINE_MODEL_RECORDING_H

#include "KernelTimes.h"

#include <variant>

namespace graft::runtime::timeline {

struct Compute {
  double seconds;
};

/// A collective, or one transfer of a group.
struct Operation {
  /// What a `Wait` names.
  const void *handle;
  Delivery delivery;
  /// Only for a transfer.
  std::optional<int64_t> peerStage = std::nullopt;
  bool sends = false;
};

/// Operations that run together on the communication stream, after all kernels so far.
struct Start {
  std::vector<Operation> operations;
};

struct Wait {
  const void *handle;
};

using Event = std::variant<Compute, Start, Wait>;

struct Recording {
  std::vector<Event> events;
  Work work;
  int64_t collectives = 0;
  /// This rank's share of what leaves its node: in all, and in sums over data-parallel ranks.
  double networkBytes = 0;
  double gradientNetworkBytes = 0;
};

/// What one data-parallel rank takes in a step.
struct Workload {
  int64_t rows;
  int64_t rowTokens;
};

/// Throws `InputError` if the program does not train, or has no room for a row.
Recording recordStep(const Cluster &cluster, const Program &program, const Workload &workload,
                     bool overlapsTransfers);

} // namespace graft::runtime::timeline

#endif // GRAFT_BENCHMARKS_TIMELINE_MODEL_RECORDING_H
