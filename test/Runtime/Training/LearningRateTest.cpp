#include "graft/Runtime/LearningRate.h"

#include <gmock/gmock.h>

namespace graft::runtime::test {
namespace {

std::vector<double> ratesOf(Decay decay, int64_t warmupSteps, int64_t totalSteps) {
  std::vector<double> rates;
  for (int64_t step = 1; step <= totalSteps; ++step)
    rates.push_back(Schedule{2, decay, warmupSteps}.rateAt(step, totalSteps));
  return rates;
}

auto areNear(const std::vector<double> &rates) {
  return testing::Pointwise(testing::DoubleNear(1e-12), rates);
}

TEST(ScheduleTest, TheFirstStepHasTheFullRateWithoutWarmUp) {
  EXPECT_THAT(ratesOf(Decay::Linear, 0, 4), areNear({2, 1.5, 1, 0.5}));
  EXPECT_THAT(ratesOf(Decay::Cosine, 0, 1), areNear({2}));
}

TEST(ScheduleTest, EveryDecayWarmsUpFromZero) {
  EXPECT_THAT(ratesOf(Decay::Constant, 2, 4), areNear({0, 1, 2, 2}));
  EXPECT_THAT(ratesOf(Decay::Linear, 2, 4), areNear({0, 1, 2, 1}));
  EXPECT_THAT(ratesOf(Decay::Cosine, 2, 5), areNear({0, 1, 2, 1.5, 0.5}));
}

TEST(ScheduleTest, TheWarmUpMayFillOrOutlastTheRun) {
  EXPECT_THAT(ratesOf(Decay::Linear, 2, 2), areNear({0, 1}));
  EXPECT_THAT(ratesOf(Decay::Cosine, 8, 3), areNear({0, 0.25, 0.5}));
}

} // namespace
} // namespace graft::runtime::test
