#ifndef GRAFT_SUPPORT_COST_H
#define GRAFT_SUPPORT_COST_H

#include <cstdint>

namespace graft {

/// The floating-point operations of an op's matmuls. The op states them, and the program carries
/// them to the runtime's plans and profiles.
struct Cost {
  double flopsPerToken = 0;
  /// For each query, and each key that it sees.
  double flopsPerPair = 0;
  /// The most keys that a query sees, or 0 for all before it in its sequence.
  int64_t window = 0;
  /// Whether it leaves out the tokens without a label, as a fused head does.
  bool skipsUnlabelled = false;
  /// The share of the operations that repeat those of the forward pass.
  double repeatedShare = 0;
};

} // namespace graft

#endif // GRAFT_SUPPORT_COST_H
