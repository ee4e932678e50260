// A rank's NCCL communicators, and the one stream that they all use.
//
// NCCL can deadlock when two communicators run at once, and one stream rules that out. It adds no
// deadlock of its own, though an operation then blocks all later ones: the ranks issue theirs in
// one global order, by the tick of PipelineSchedule.h, and within a tick the call's collectives
// before the group of transfers. So nothing that a peer needs first is ever queued behind a
// transfer.

#ifndef GRAFT_LIB_RUNTIME_CUDA_NCCL_NETWORK_H
#define GRAFT_LIB_RUNTIME_CUDA_NCCL_NETWORK_H

#include "CUDA/Context.h"

#include "graft/Runtime/Communicator.h"

#include <nccl.h>

#include <array>
#include <map>

namespace graft::runtime::cuda::nccl {

/// Ranks that communicate with each other. A member is an index into their ascending ranks.
struct Team {
  int size = 0;
  int ownMember = 0;
  ncclComm_t comm = nullptr;
};

/// Throws `Error` unless `rank` is among `ranks`.
int findMember(const std::vector<int64_t> &ranks, int64_t rank);

class Network {
public:
  /// Takes over the context's `whileWaiting`.
  Network(Context &context, World &world);
  Network(const Network &) = delete;
  Network &operator=(const Network &) = delete;
  /// Aborts whatever is still connected.
  ~Network();

  /// As `Communicator`'s.
  void connect(std::span<const RankGroup> groups);
  void disconnect();
  /// Throws `Error` unless `ranks` are connected.
  const Team &teamOf(const std::vector<int64_t> &ranks) const;

  cudaStream_t getStream() const { return stream.get(); }
  /// What is put on the stream from now on follows every kernel so far.
  void followKernels();
  /// Marks all that is on the stream so far.
  void record(const Event &event) const;
  /// Every kernel from now on follows that mark.
  void holdKernelsFor(const Event &event);

  /// Called after each instruction. It keeps the host from filling CUDA's queue of launches, where
  /// it would block without noticing a failure. The device always has work left.
  void limitLead();

  /// The calls below are only for use between these, with `team` throughout. They go on together,
  /// in one launch. An empty one is left out.
  void beginGroup();
  void endGroup(const Team &team);
  void send(const Team &team, int member, const std::byte *data, int64_t bytes);
  void receive(const Team &team, int member, std::byte *data, int64_t bytes);
  /// `bytes` are those of one member's part, or of the whole in an all-reduce. It is in place if
  /// the smaller buffer is this member's part of the larger, and may not overlap otherwise.
  void addCollective(const Team &team, CollectiveKind kind, ElementType element,
                     const std::byte *input, std::byte *output, int64_t bytes);

private:
  void initialize(const RankGroup &group);
  void warmUp(const RankGroup &group, std::byte *scratch);
  /// Waits for both streams.
  void drain();
  ncclUniqueId shareId(const std::vector<int64_t> &ranks);
  /// Throws `Error` for a failure. NCCL may still be at work on the call.
  void check(ncclResult_t status, const char *call);
  /// Likewise, but waits until NCCL's work on the host is done.
  void complete(const Team &team, ncclResult_t status, const char *call);
  ncclResult_t statusOf(const Team &team);
  void watch();
  void abort();

  Context &context;
  World &world;
  Stream stream;
  Event kernelsDone;
  std::array<Event, 3> milestones = {createEvent(), createEvent(), createEvent()};
  size_t instructions = 0;
  /// Ordered, so that all ranks finalize their teams in one order.
  std::map<std::vector<int64_t>, Team> teams;
};

} // namespace graft::runtime::cuda::nccl

#endif // GRAFT_LIB_RUNTIME_CUDA_NCCL_NETWORK_H
