#include "graft/Runtime/LearningRate.h"

#include <cmath>
#include <numbers>

namespace graft::runtime {

double Schedule::rateAt(int64_t step, int64_t totalSteps) const {
  const int64_t done = step - 1;
  if (done < warmupSteps)
    return peakRate * static_cast<double>(done) / static_cast<double>(warmupSteps);

  const double progress =
      static_cast<double>(done - warmupSteps) / static_cast<double>(totalSteps - warmupSteps);
  switch (decay) {
  case Decay::Linear:
    return peakRate * (1 - progress);
  case Decay::Cosine:
    return peakRate * (1 + std::cos(std::numbers::pi * progress)) / 2;
  case Decay::Constant:
    break;
  }
  return peakRate;
}

} // namespace graft::runtime
