// The rates and latencies that the model takes on trust.

#ifndef GRAFT_BENCHMARKS_TIMELINE_MODEL_CLUSTER_H
#define GRAFT_BENCHMARKS_TIMELINE_MODEL_CLUSTER_H

#include "graft/Runtime/Communicator.h"

namespace graft::runtime::timeline {

/// Rates are for a second, and for one GPU. benchmarks/timeline.py has an H100 cluster's.
struct Cluster {
  double matmulFlops;
  /// Counts two matmuls for attention and five for its gradient.
  double attentionFlops;
  double memoryBytes;
  double skinnyGemmBytes;
  double launchSeconds;
  double multiprocessors;
  /// Those that each of NCCL's channels takes from the kernels while it runs.
  double channelMultiprocessors;

  int64_t gpusPerNode;
  /// NCCL's bus bandwidth within a node.
  double nodeBytes;
  /// That of a GPU's own link to other nodes. A ring uses the links of all its GPUs.
  double networkBytes;
  /// The most that one channel carries.
  double channelBytes;
  double collectiveSeconds;
  double collectiveSecondsPerRank;
};

/// What a collective or transfer costs.
struct Delivery {
  double seconds = 0;
  /// This rank's share of what leaves its node.
  double networkBytes = 0;
  /// What the kernels that run meanwhile lose, with the multiprocessors that it takes.
  double stolenSeconds = 0;
};

/// As a ring carries it out, padding included. `rank` is one of the request's.
Delivery deliver(const Cluster &cluster, const CollectiveRequest &request, int64_t tokens,
                 int64_t rank);
Delivery deliver(const Cluster &cluster, int64_t from, int64_t to, int64_t bytes);

} // namespace graft::runtime::timeline

#endif // GRAFT_BENCHMARKS_TIMELINE_MODEL_CLUSTER_H
