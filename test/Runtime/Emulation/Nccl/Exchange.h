// The calls of one NCCL launch, as they run on a stream.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_NCCL_EXCHANGE_H
#define GRAFT_TEST_RUNTIME_EMULATION_NCCL_EXCHANGE_H

#include "Peers.h"
#include "Sums.h"

#include <chrono>

namespace graft::runtime::cuda::emulation {

/// A collective, a send or a receive.
struct Operation {
  Signature signature;
  std::span<const std::byte> source;
  std::span<std::byte> destination;
  /// Only of a transfer.
  int peer = -1;
  bool sends = false;
  /// Only of a reduction.
  SumOrder order = {};

  bool isCollective() const { return signature.kind != Signature::Transfer; }
  /// Such as `all-reduce`.
  const char *getName() const;
};

/// Operations of one communicator that make progress together. A send ends only when its receive
/// has taken it.
class Exchange {
public:
  Exchange(std::shared_ptr<Peers> peers, std::vector<Operation> operations);

  /// Whether all have ended. Throws `Error` for a mismatch, or a wait that lasts too long.
  bool attempt();

private:
  struct Progress {
    /// The peers that have yet to answer.
    std::vector<int> awaited;
    /// What each rank has given.
    std::vector<std::vector<std::byte>> inputs;
  };

  Progress begin(const Operation &operation);
  bool tryToReceive(const Operation &operation, int peer, Progress &progress);

  std::shared_ptr<Peers> peers;
  std::vector<Operation> operations;
  std::vector<Progress> progresses;
  std::optional<std::chrono::steady_clock::time_point> start;
};

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_NCCL_EXCHANGE_H
