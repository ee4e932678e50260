// Packs buffers with known lifetimes into one arena.

#ifndef GRAFT_LIB_TRANSFORMS_MEMORY_PLACEMENT_H
#define GRAFT_LIB_TRANSFORMS_MEMORY_PLACEMENT_H

#include "graft/Dialect/MemoryPlan.h"

#include <map>
#include <mutex>

namespace graft {

/// No machine has this much, and sums up to it cannot overflow.
inline constexpr int64_t kMaxArenaBytes = int64_t{1} << 60;

/// Bytes that one buffer holds, or several in turn, each written over the one before.
struct Allocation {
  llvm::SmallVector<mlir::Value, 2> owners;
  Lifetime lifetime;
  int64_t bytes;
  int64_t offsetBytes = 0;
};

/// Tensor-parallel ranks mostly pose the same problem, which this solves once. Threads may share
/// it.
class Placer {
public:
  /// Returns the arena's size, or some size above `kMaxArenaBytes`.
  int64_t assignOffsets(llvm::MutableArrayRef<Allocation> allocations);

private:
  struct Solution {
    std::once_flag isFound;
    std::vector<Allocation> allocations;
    int64_t arenaBytes = 0;
  };

  std::mutex mutex;
  /// By each allocation's size and lifetime.
  std::map<std::vector<int64_t>, Solution> solutions;
};

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_MEMORY_PLACEMENT_H
