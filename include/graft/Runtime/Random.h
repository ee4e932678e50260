// The runtime's random numbers, which follow from the keys of `Support/Random.h`.

#ifndef GRAFT_RUNTIME_RANDOM_H
#define GRAFT_RUNTIME_RANDOM_H

#include "graft/Support/Random.h"

namespace graft::runtime {

using graft::deriveKey;
using graft::scramble;

/// Uniform in [0, 1).
constexpr float uniformOf(uint64_t key) { return static_cast<float>(key >> 40) * 0x1p-24F; }

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_RANDOM_H
