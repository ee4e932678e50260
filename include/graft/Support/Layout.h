// How tensors lie in memory. The compiler plans by this and the runtime reads by it, so it uses
// neither of them.

#ifndef GRAFT_SUPPORT_LAYOUT_H
#define GRAFT_SUPPORT_LAYOUT_H

#include <cstdint>

namespace graft {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;

/// Every buffer starts at a multiple of this, as cuBLASLt's heuristics assume.
inline constexpr int64_t kBufferAlignment = 256;
/// The token dim has room for a multiple of this, so that matmuls need only a few row counts.
inline constexpr int64_t kTokenAlignment = 32;
/// Bounds on a tensor, far above real use, that keep all byte arithmetic inside 64 bits.
inline constexpr int64_t kMaxStaticElements = int64_t{1} << 36;
inline constexpr int64_t kMaxTokenCapacity = int64_t{1} << 20;
inline constexpr int64_t kMaxRank = 8;
inline constexpr int64_t kMaxAxisSize = 4096;

constexpr int64_t ceilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return ceilDiv(value, multiple) * multiple;
}

/// Whether a tensor without a token dim is small enough that a collective on `tensors` of them
/// may copy it, so as to send it along with the others. `partBytes` is one rank's part: the input
/// of an all-gather, the output of a reduce-scatter, or ceil(elements / ranks) of an all-reduce.
constexpr bool isPacked(int64_t tensors, int64_t ranks, int64_t partBytes) {
  constexpr int64_t kMaxPackedBytes = int64_t{1} << 20;
  return tensors > 1 && ranks * roundUp(partBytes, kBufferAlignment) <= kMaxPackedBytes;
}

/// What one tensor adds to the staging buffer that a collective may use from its start to its wait.
constexpr int64_t getStagingBytes(bool reduces, bool isPacked, int64_t ranks, int64_t partBytes) {
  // One area receives the parts to be summed, and one packs small tensors into a single message.
  const int64_t areas = (reduces ? 1 : 0) + (isPacked ? 1 : 0);
  return areas * ranks * roundUp(partBytes, kBufferAlignment);
}

} // namespace graft

#endif // GRAFT_SUPPORT_LAYOUT_H
