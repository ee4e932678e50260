// The device memory that an NCCL communicator takes, and when: NCCL 2.28's sizes on a machine whose
// GPUs share an NVSwitch.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_NCCL_BUFFERS_H
#define GRAFT_TEST_RUNTIME_EMULATION_NCCL_BUFFERS_H

#include "Exchange.h"

#include <set>
#include <tuple>

namespace graft::runtime::cuda::emulation {

/// Its calls throw `Error` if the device has too little memory.
class Buffers {
public:
  /// Follows `config` and NCCL's environment variables.
  Buffers(const Peers &peers, const ncclConfig_t &config);
  Buffers(const Buffers &) = delete;
  Buffers &operator=(const Buffers &) = delete;
  ~Buffers();

  /// What `ncclCommInitRank` allocates.
  void initialize();
  /// Allocates what `operation` is the first to need.
  void connectFor(const Operation &operation);

  bool hasNvls() const { return usesNvls; }
  int64_t getBytes() const { return bytes; }

private:
  void connectRing();
  void connectTree();
  void connectNvls();
  void connect(int peer, bool sends, bool isTransfer = false);
  void take(int64_t more);

  int size;
  int rank;
  int device;
  int channels;
  int transferChannels;
  bool usesNvls;
  bool isNvlsConnected = false;
  /// The arguments of `connect`.
  std::set<std::tuple<int, bool, bool>> connections;
  int64_t bytes = 0;
};

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_NCCL_BUFFERS_H
