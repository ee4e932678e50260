// What lies behind an NCCL communicator: a rank's links to the others.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_NCCL_PEERS_H
#define GRAFT_TEST_RUNTIME_EMULATION_NCCL_PEERS_H

#include "Link.h"

namespace graft::runtime::cuda::emulation {

class Peers {
public:
  /// `id` is the same on all ranks. The rank's device is the current one.
  Peers(std::string id, int size, int rank);

  /// True once all ranks are linked.
  bool tryToConnect();
  Link &linkTo(int peer) { return *links[peer]; }
  void pump();
  /// Whether all that was posted has left. It does not receive.
  bool flush();
  /// The other ranks find this one gone, and its own exchanges end undone.
  void leave();
  bool hasLeft() const { return links.empty(); }
  /// Stands for the topology: it depends only on which GPU each rank has.
  uint64_t getTopologyKey() const { return topologyKey; }

  const int size;
  const int rank;
  const int device;
  /// A rank that has gone while an exchange needed it.
  std::optional<int> lostPeer;

private:
  std::string nameOf(int peer) const;
  void greet(std::unique_ptr<Link> link);

  std::string id;
  std::optional<Listener> listener;
  /// Each rank calls those below it.
  int nextToCall = 0;
  int linked = 0;
  uint64_t topologyKey;
  std::vector<std::unique_ptr<Link>> strangers;
  std::vector<std::unique_ptr<Link>> links;
};

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_NCCL_PEERS_H
