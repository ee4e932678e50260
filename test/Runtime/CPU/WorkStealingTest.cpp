#include "WorkStealing.h"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace graft::runtime::cpu::test {
namespace {

constexpr int64_t kItems = 9;

/// Helps until it is destroyed.
std::jthread startHelper(StealableLoop &loop) {
  return std::jthread([&loop](const std::stop_token &stop) {
    while (!stop.stop_requested())
      if (!loop.help())
        std::this_thread::yield();
  });
}

TEST(StealableLoop, HasNothingForAHelperBetweenLoops) {
  StealableLoop loop;
  EXPECT_FALSE(loop.help());
  std::vector<int64_t> order;
  loop.run(3, [&](int64_t item, bool) { order.push_back(item); });
  EXPECT_FALSE(loop.help());
  EXPECT_EQ(order, (std::vector<int64_t>{0, 1, 2}));
}

TEST(StealableLoop, GivesAHelperTheLastItems) {
  StealableLoop loop;
  std::vector<int64_t> helped;
  loop.run(4, [&](int64_t item, bool isOwner) {
    if (isOwner)
      std::jthread([&] { loop.help(); }).join();
    else
      helped.push_back(item);
  });
  EXPECT_EQ(helped, (std::vector<int64_t>{3, 2, 1}));
}

TEST(StealableLoop, HasDoneEachItemOnceWhenItReturns) {
  StealableLoop loop;
  const std::array helpers = {startHelper(loop), startHelper(loop)};
  for (int round = 0; round < 200; ++round) {
    std::vector<int> visits(kItems);
    loop.run(kItems, [&](int64_t item, bool) {
      std::this_thread::yield();
      ++visits[item];
    });
    ASSERT_EQ(visits, std::vector<int>(kItems, 1));
  }
}

} // namespace
} // namespace graft::runtime::cpu::test
