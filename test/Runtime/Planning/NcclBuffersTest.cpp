#include "Planning/NcclBuffers.h"

#include <gtest/gtest.h>

#include <numeric>

namespace graft::runtime::planning {
namespace {

using enum Placement;

constexpr int64_t kMiB = int64_t{1} << 20;

RankGroup groupOf(int64_t size, int64_t largestBytes, std::vector<int64_t> peers = {}) {
  RankGroup group{std::vector<int64_t>(size), largestBytes, std::move(peers)};
  std::iota(group.ranks.begin(), group.ranks.end(), 0);
  return group;
}

int64_t boundMiB(const RankGroup &group, bool withNvls = false) {
  return boundNcclBytes(group, withNvls) / kMiB;
}

TEST(NcclBuffers, ChannelsFollowTheLargestCollectiveAndThePlacement) {
  EXPECT_EQ(limitNcclChannels(groupOf(8, 4), OneMachine), 1);
  EXPECT_EQ(limitNcclChannels(groupOf(8, kMiB + 1), OneMachine), 8);
  EXPECT_EQ(limitNcclChannels(groupOf(8, 0, {1}), OneMachine), kNcclTransferChannels);
  EXPECT_EQ(limitNcclChannels(groupOf(8, 64 * kMiB), OneMachine), 24);
  EXPECT_EQ(limitNcclChannels(groupOf(8, 64 * kMiB), Mixed), 16);
  EXPECT_EQ(limitNcclChannels(groupOf(8, 64 * kMiB), OneRankAMachine), 4);
}

// The figures of docs/reference/plans.md.
TEST(NcclBuffers, TheBoundGrowsWithThePeers) {
  EXPECT_EQ(boundMiB(groupOf(2, 64 * kMiB)), 508);
  EXPECT_EQ(boundMiB(groupOf(4, 64 * kMiB)), 1132);
  EXPECT_EQ(boundMiB(groupOf(8, 64 * kMiB)), 1516);
  EXPECT_EQ(boundMiB(groupOf(64, 64 * kMiB)), 1516);
  EXPECT_EQ(boundMiB(groupOf(512, 64 * kMiB)), 1780);
  EXPECT_EQ(boundMiB(groupOf(8, 4)), 168);
  EXPECT_EQ(boundMiB(groupOf(4, 0, {1, 3})), 436);
  EXPECT_EQ(boundMiB(groupOf(8, 64 * kMiB), /*withNvls=*/true), 2734);
}

} // namespace
} // namespace graft::runtime::planning
