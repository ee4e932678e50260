// Which processes a rank communicates with.

#ifndef GRAFT_LIB_RUNTIME_DISTRIBUTED_GROUPS_H
#define GRAFT_LIB_RUNTIME_DISTRIBUTED_GROUPS_H

#include "graft/Runtime/Communicator.h"
#include "graft/Runtime/Program.h"

namespace graft::runtime {

/// The processes that differ from `position` only along `axis`, in ascending order.
std::vector<int64_t> ranksAlong(Axis axis, const Mesh &mesh, const MeshPosition &position);

/// Those that take part in a collective.
struct Group {
  Axis axis;
  /// In ascending order, this rank among them.
  std::vector<int64_t> ranks;
};

/// That of a `start`. Throws `InputError`.
Group findGroup(const Instruction &start, const Program &program);

/// Those of the program's collectives, its fused loss and its pipeline, ordered by their ranks.
/// Throws `InputError`.
std::vector<RankGroup> listGroups(const Program &program);

/// The process at the other end of a port. Nothing for a port to the host.
std::optional<int64_t> findPeer(Port port, const Program &program);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_DISTRIBUTED_GROUPS_H
