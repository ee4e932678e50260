#include "graft/Runtime/Cores.h"

#include "graft/Support/Layout.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <sstream>

namespace graft::runtime {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kNoLimit = std::numeric_limits<int>::max();

/// In cores, rounded up. Version 2 of Linux's control groups has both numbers in one file. No
/// limit reads "max" there, and -1 in version 1.
int64_t readQuota(const fs::path &group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream both(group / "cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceilDiv(quota, period) : kNoLimit;
}

int64_t readThreadsVariable() {
  const char *text = std::getenv("OMP_NUM_THREADS");
  int64_t threads = 0;
  // A list also gives the counts of nested levels, of which the first is ours.
  std::istringstream(text != nullptr ? text : "") >> threads;
  return threads > 0 ? threads : kNoLimit;
}

} // namespace

int limitToQuota(int cores, const fs::path &root) {
  int64_t limit = cores;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, name; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, name);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // The quotas of all the groups above count too.
    fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    limit = std::min(limit, readQuota(group));
    for (const fs::path &part : fs::path(name).relative_path())
      limit = std::min(limit, readQuota(group /= part));
  }
  return static_cast<int>(limit);
}

int getDefaultThreads(int cores, int ranks) {
  const int64_t share = std::max(limitToQuota(cores) / ranks, 1);
  return static_cast<int>(std::min(share, readThreadsVariable()));
}

} // namespace graft::runtime
