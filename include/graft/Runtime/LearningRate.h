#ifndef GRAFT_RUNTIME_LEARNINGRATE_H
#define GRAFT_RUNTIME_LEARNINGRATE_H

#include <cstdint>

namespace graft::runtime {

enum class Decay : uint8_t { Constant, Linear, Cosine };

/// The learning rates of Transformers' schedulers: a linear warm-up from 0, then a decay that would
/// reach 0 one step after the last.
struct Schedule {
  double peakRate = 2e-4;
  Decay decay = Decay::Linear;
  int64_t warmupSteps = 0;

  /// Steps count from 1.
  double rateAt(int64_t step, int64_t totalSteps) const;
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_LEARNINGRATE_H
