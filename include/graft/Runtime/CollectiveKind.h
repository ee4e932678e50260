#ifndef GRAFT_RUNTIME_COLLECTIVEKIND_H
#define GRAFT_RUNTIME_COLLECTIVEKIND_H

#include <cstdint>

namespace graft::runtime {

/// The executor makes an all-to-all of transfers, so no transport is asked for one.
enum class CollectiveKind : uint8_t { AllGather, ReduceScatter, AllReduce, AllToAll };

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_COLLECTIVEKIND_H
