#ifndef GRAFT_BENCHMARKS_TIMELINE_MODEL_PLAYBACK_H
#define GRAFT_BENCHMARKS_TIMELINE_MODEL_PLAYBACK_H

#include "Recording.h"

namespace graft::runtime::timeline {

struct StageTimes {
  double stepSeconds = 0;
  /// All of the communication stream's work, hidden or not.
  double communicationSeconds = 0;
};

/// Plays one rank of each pipeline stage. A transfer waits for its other end. The other ranks of a
/// collective are taken to keep step with this one.
std::vector<StageTimes> play(std::span<const Recording> stages);

} // namespace graft::runtime::timeline

#endif // GRAFT_BENCHMARKS_TIMELINE_MODEL_PLAYBACK_H
