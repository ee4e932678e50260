#include "Parallel.h"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace graft::runtime::cpu::test {
namespace {

class LocalTasks : public testing::Test {
protected:
  void TearDown() override {
    omp_set_num_threads(threadsBefore);
    omp_set_max_active_levels(levelsBefore);
  }

  static std::vector<int> countVisits(int64_t count) {
    std::vector<int> visits(count);
    forEachLocalTask(count, [&](int64_t task) { ++std::atomic_ref(visits[task]); });
    return visits;
  }

private:
  int threadsBefore = omp_get_max_threads(), levelsBefore = omp_get_max_active_levels();
};

TEST_F(LocalTasks, RunOnceEach) {
  omp_set_num_threads(7);
  for (int64_t count : {0, 1, 2, 5, 300})
    EXPECT_EQ(countVisits(count), std::vector<int>(count, 1));
}

TEST_F(LocalTasks, RunOnceEachOnFewerThreadsThanWereAskedFor) {
  omp_set_num_threads(16);
  omp_set_max_active_levels(0);
  EXPECT_EQ(countVisits(100), std::vector<int>(100, 1));
}

TEST_F(LocalTasks, GoToANeighbourWhileTheirThreadIsBusy) {
  constexpr int64_t kTasks = 10;
  omp_set_dynamic(0);
  omp_set_num_threads(2);
  if (omp_get_thread_limit() < 2)
    GTEST_SKIP() << "OpenMP gives only one thread";
  std::atomic<bool> hasStarted = false;
  std::atomic<int64_t> finished = 0;
  std::vector<int> threadOf(kTasks);
  forEachLocalTask(kTasks, [&](int64_t task) {
    if (task == 0)
      hasStarted = true;
    while (task == 0 ? finished < kTasks - 1 : !hasStarted)
      std::this_thread::yield();
    threadOf[task] = omp_get_thread_num();
    ++finished;
  });
  EXPECT_EQ(std::ranges::count(threadOf, threadOf[0]), 1);
}

} // namespace
} // namespace graft::runtime::cpu::test
