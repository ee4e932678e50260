// The device memory of an NCCL communicator. It grows with the channels and with the peers of each,
// so the CUDA back end limits the channels to these numbers, and a plan counts on that.

#ifndef GRAFT_LIB_RUNTIME_PLANNING_NCCLBUFFERS_H
#define GRAFT_LIB_RUNTIME_PLANNING_NCCLBUFFERS_H

#include "graft/Runtime/Communicator.h"

namespace graft::runtime::planning {

/// Where a group's ranks are. It decides which of them NCCL connects, and by what.
enum class Placement : uint8_t { OneMachine, OneRankAMachine, Mixed };

/// Of a communicator's channels, those that sends and receives may use.
inline constexpr int kNcclTransferChannels = 4;

/// For `ncclConfig_t::maxCTAs`.
int limitNcclChannels(const RankGroup &group, Placement placement);

/// The most that the communicator takes on one GPU, wherever its ranks are.
int64_t boundNcclBytes(const RankGroup &group, bool withNvls);

/// Whether the user's environment turns NVLink SHARP on.
bool isNvlsRequested();

} // namespace graft::runtime::planning

#endif // GRAFT_LIB_RUNTIME_PLANNING_NCCLBUFFERS_H
