// What the planner is told, besides the graph and the pipeline's options.

#ifndef GRAFT_PLANNER_JOB_H
#define GRAFT_PLANNER_JOB_H

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace graft::planner {

/// The lengths of one source's sequences.
struct SequenceLengths {
  /// For messages.
  std::string name;
  /// How many sequences have each length.
  std::map<int64_t, int64_t> counts;
  /// Cut to less than this, no sequence would have a supervised token.
  int64_t leastUsefulLength = 0;
};

struct Job {
  /// The sequences of a step, over all data-parallel ranks.
  int64_t globalBatchSize = 8;
  /// The source that makes the steps comes first.
  std::vector<SequenceLengths> data = {};
  /// Without data, every sequence is so long, or as long as the model or a micro-batch allows.
  int64_t maxLength = 1024;
  /// Fixes the tokens of a micro-batch, or of both halves of a dual batch together.
  std::optional<int64_t> microBatchTokens = std::nullopt;
  /// A resumed run tries its earlier choices first, so that it gives the same bits.
  std::optional<int64_t> earlierMicroBatchTokens = std::nullopt;
  std::optional<bool> earlierDualBatch = std::nullopt;
  bool savesCheckpoints = false;
  bool parallelSave = true;
};

/// They need not be present.
struct Devices {
  /// `cpu` or `cuda`.
  std::string kind = "cpu";
  /// Asks for a mesh of so many ranks. Without it, the mesh is the one in the pipeline's options.
  std::optional<int64_t> count = std::nullopt;
  /// The budget of each rank.
  std::optional<int64_t> memoryBytes = std::nullopt;
  /// Of each rank. By default, as many as the runtime would take on this machine.
  std::optional<int> threads = std::nullopt;
  /// Whether the ranks share one machine's cores. Otherwise each has a machine like this one.
  bool shareMachine = true;
};

struct Request {
  Job job = {};
  Devices devices = {};
  /// Whether to measure the plan's needs even if there is no budget and no mesh to choose. That
  /// takes the device's back end.
  bool measure = true;
  /// Called with what the fastest settings need, before the search for others, which can be long.
  std::function<void(int64_t peakBytes)> onSearch = {};
};

} // namespace graft::planner

#endif // GRAFT_PLANNER_JOB_H
