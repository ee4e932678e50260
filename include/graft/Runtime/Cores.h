#ifndef GRAFT_RUNTIME_CORES_H
#define GRAFT_RUNTIME_CORES_H

#include <filesystem>

namespace graft::runtime {

/// `cores`, or fewer if a container that this process is in has a CPU quota. A test can give
/// another `root` for /proc and /sys.
int limitToQuota(int cores, const std::filesystem::path &root = "/");

/// The threads of each of `ranks` processes that share `cores`, if the job names no number. The
/// quota and `OMP_NUM_THREADS` both limit it.
int getDefaultThreads(int cores, int ranks = 1);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_CORES_H
