// Sizes of the recurrent ops, on which the compiler's costs and checks agree with the kernels.

#ifndef GRAFT_SUPPORT_RECURRENCE_H
#define GRAFT_SUPPORT_RECURRENCE_H

#include <cstdint>

namespace graft {

/// The tokens that `linear_attention` takes at a time.
inline constexpr int kChunkTokens = 64;

/// The most features in one of its heads.
inline constexpr int64_t kMaxStateSide = 4096;

/// The most taps of a `causal_conv`, and the most tokens between two.
inline constexpr int64_t kMaxConvTaps = 256;
inline constexpr int64_t kMaxConvDilation = 1 << 20;

} // namespace graft

#endif // GRAFT_SUPPORT_RECURRENCE_H
