#include "Task.h"

#include <algorithm>
#include <ranges>

namespace graft::planner {

static int64_t countSequencesOf(const SequenceLengths &lengths) {
  int64_t sequences = 0;
  for (const auto &[length, count] : lengths.counts)
    sequences += count;
  return sequences;
}

int64_t countMostTokens(const SequenceLengths &lengths, int64_t sequences) {
  int64_t tokens = 0;
  for (const auto &[length, count] : std::views::reverse(lengths.counts)) {
    const int64_t taken = std::min(sequences, count);
    tokens += taken * length;
    sequences -= taken;
  }
  return tokens;
}

int64_t Task::countSequences() const {
  int64_t sequences = 0;
  for (const SequenceLengths &lengths : job.data)
    sequences += countSequencesOf(lengths);
  return sequences;
}

int64_t Task::countSequencesOfRank(const Mesh &mesh) const {
  return ceilDiv(job.globalBatchSize, mesh[Axis::Data]);
}

int64_t Task::getLongestSequence(std::optional<int64_t> tokenCapacity) const {
  if (job.data.empty()) {
    const int64_t length = std::min(job.maxLength, maxPositions.value_or(job.maxLength));
    return std::clamp<int64_t>(tokenCapacity.value_or(length), 1, length);
  }
  int64_t longest = 0;
  for (const SequenceLengths &lengths : job.data)
    longest = std::max(longest, lengths.counts.rbegin()->first);
  return longest;
}

int64_t Task::getMeanSequence(const Settings &settings) const {
  if (job.data.empty())
    return getLongestSequence(settings.getTokenCapacity());
  const int64_t sequences = countSequencesOf(job.data.front());
  return ceilDiv(countMostTokens(job.data.front(), sequences), std::max<int64_t>(sequences, 1));
}

Task Task::truncatedTo(int64_t length) const {
  Task shorter = *this;
  shorter.job.maxLength = length;
  for (SequenceLengths &lengths : shorter.job.data)
    for (const auto &[old, count] : std::exchange(lengths.counts, {}))
      lengths.counts[std::min(old, length)] += count;
  return shorter;
}

} // namespace graft::planner
