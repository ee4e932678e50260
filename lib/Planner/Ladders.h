#ifndef GRAFT_LIB_PLANNER_LADDERS_H
#define GRAFT_LIB_PLANNER_LADDERS_H

#include "Task.h"

namespace graft::planner {

/// The values that each setting may have on one mesh, from the fastest to the leanest. A setting
/// that is pinned has one.
class Ladders {
public:
  /// Throws `InputError` if a pinned micro-batch cannot hold the longest sequence.
  Ladders(const Task &task, const Parallelism &parallelism);

  Settings getFastest() const;
  Settings getLeanest(Offload offload) const;

  /// Halves, down to the longest sequence, which cannot be cut.
  std::vector<int64_t> listMicroBatchTokens() const;
  std::vector<bool> listDualBatches(int64_t microBatchTokens) const;
  std::vector<int64_t> listLossChunks() const;
  std::vector<Offload> listOffloads() const;
  /// `base`, with ever less saved by the forward pass, and less of a block existing at once.
  std::vector<Settings> listSavings(Settings base) const;

  int64_t getLongestSequence() const { return longest; }

private:
  int64_t getPreferredMicroBatchTokens() const;
  bool gainsFromDualBatch(int64_t microBatchTokens) const;
  std::vector<double> listRecomputeShares(Offload offload) const;

  const Task &task;
  Parallelism parallelism;
  /// 2 if the user asked for a dual batch, and the mesh can run one.
  int64_t pinnedHalves;
  std::optional<int64_t> pinnedTokens;
  int64_t longest;
};

} // namespace graft::planner

#endif // GRAFT_LIB_PLANNER_LADDERS_H
