// Packs buffers with known lifetimes into one arena.

#ifndef GRAFT_LIB_TRANSFORMS_MEMORY_PLACEMENT_H
#define GRAFT_LIB_TRANSFORMS_MEMORY_PLACEMENT_H

#include "graft/Dialect/MemoryPlan.h"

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

/// Returns the arena's size, or some size above `kMaxArenaBytes`.
int64_t assignOffsets(llvm::MutableArrayRef<Allocation> allocations);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_MEMORY_PLACEMENT_H
