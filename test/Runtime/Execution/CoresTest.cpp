#include "graft/Runtime/Cores.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>

#include <unistd.h>

namespace graft::runtime {
namespace {

namespace fs = std::filesystem;

/// Of 16 cores, for a process in `groups` on a machine with these files in /sys/fs/cgroup.
int coresWithin(const std::string &groups, const std::map<std::string, std::string> &files) {
  const fs::path root = fs::path(testing::TempDir()) / ("cores-" + std::to_string(::getpid()));
  const auto write = [](const fs::path &path, const std::string &text) {
    fs::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root / "proc/self/cgroup", groups);
  for (const auto &[name, text] : files)
    write(root / "sys/fs/cgroup" / name, text);
  const int cores = limitToQuota(16, root);
  fs::remove_all(root);
  return cores;
}

TEST(Cores, AQuotaIsRoundedUp) {
  EXPECT_EQ(coresWithin("0::/", {{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(coresWithin("0::/", {{"cpu.max", "10000 100000"}}), 1);
}

TEST(Cores, WithoutALowerQuotaAllCount) {
  EXPECT_EQ(coresWithin("0::/", {}), 16);
  EXPECT_EQ(coresWithin("0::/", {{"cpu.max", "max 100000"}}), 16);
  EXPECT_EQ(coresWithin("0::/", {{"cpu.max", "6400000 100000"}}), 16);
}

TEST(Cores, TheLowestQuotaOfAllGroupsAboveCounts) {
  EXPECT_EQ(coresWithin("0::/pod/job", {{"pod/cpu.max", "400000 100000"},
                                        {"pod/job/cpu.max", "800000 100000"},
                                        {"other/cpu.max", "100000 100000"}}),
            4);
}

TEST(Cores, VersionOneOfControlGroups) {
  const std::string groups = "5:cpuset:/other\n4:cpu,cpuacct:/job";
  EXPECT_EQ(coresWithin(groups, {{"cpu/cpu.cfs_quota_us", "-1"},
                                 {"cpu/cpu.cfs_period_us", "100000"},
                                 {"cpu/job/cpu.cfs_quota_us", "100000"},
                                 {"cpu/job/cpu.cfs_period_us", "50000"},
                                 {"cpu/other/cpu.cfs_quota_us", "50000"},
                                 {"cpu/other/cpu.cfs_period_us", "50000"}}),
            2);
}

} // namespace
} // namespace graft::runtime
