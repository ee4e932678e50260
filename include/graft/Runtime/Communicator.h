// What a transport gives the executor: collectives and transfers on a back end's memory.

#ifndef GRAFT_RUNTIME_COMMUNICATOR_H
#define GRAFT_RUNTIME_COMMUNICATOR_H

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/CollectiveKind.h"
#include "graft/Runtime/World.h"
#include "graft/Support/Axis.h"
#include "graft/Support/Layout.h"

namespace graft::runtime {

/// One tensor of a bucket, as a flat array that is cut into a part for each rank. The last parts
/// may reach past its end. An all-gather's output has room for all parts whole, as has any tensor
/// with a token dim, and what lies there past the end is undefined.
struct CollectiveOperand {
  /// `U8` in an all-gather, which only moves bytes, and else `F32` or `BF16`.
  ElementType element = ElementType::U8;
  const std::byte *input = nullptr;
  std::byte *output = nullptr;
  /// If so, `elements` is for each token, and the parts are shards of the tokens.
  bool perToken = false;
  int64_t elements = 0;
  /// Only without `perToken`.
  int64_t partElements = 0;

  int64_t wholeBytes(int64_t tokens) const {
    return (perToken ? tokens : 1) * elements * elementBytes(element);
  }
};

/// Checked, as docs/internals/program.md specifies it.
struct CollectiveRequest {
  CollectiveKind kind = CollectiveKind::AllReduce;
  Axis axis = Axis::All;
  /// The processes that take part, this one among them, in ascending order.
  std::vector<int64_t> ranks;
  std::vector<CollectiveOperand> operands;
  int64_t tokenCapacity = 0;
  /// Has `stagingBytes()`.
  std::byte *staging = nullptr;

  int64_t partBytes(const CollectiveOperand &operand, int64_t tokens) const;
  /// Whether the staging buffer has room to pack it with the other small operands.
  bool isPacked(const CollectiveOperand &operand) const;
  int64_t stagingBytes() const;
};

/// Can be started again once it has been waited for. Neither call allocates.
class Collective {
public:
  virtual ~Collective() = default;

  /// Follows every kernel before it, and does not block.
  virtual void start(int64_t tokens) = 0;
  /// Every kernel after it sees the outputs.
  virtual void wait() = 0;
};

/// One end of a link between two ranks. There are no tags: the sends to a rank meet its receives
/// in the order in which they were started.
struct TransferRequest {
  bool sends = false;
  int64_t peer = 0;
  std::byte *data = nullptr;
  int64_t maxBytes = 0;
  /// The processes that both ends are among, as in a `CollectiveRequest`. The transfers of a group
  /// all have the same.
  std::vector<int64_t> ranks = {};
};

class Transfer {
public:
  virtual ~Transfer() = default;

  /// Only between `Communicator::beginGroup` and `endGroup`. Both ends give the same size.
  virtual void startAt(int64_t offsetBytes, int64_t bytes) = 0;
  void start(int64_t bytes) { startAt(0, bytes); }
  virtual void wait() = 0;
};

/// Processes that communicate, and what a transport needs to know to size its buffers for them.
struct RankGroup {
  /// As in a `CollectiveRequest`.
  std::vector<int64_t> ranks;
  /// Of the whole tensors of its largest collective.
  int64_t largestBytes = 0;
  /// Those of them that this process has transfers with.
  std::vector<int64_t> peers = {};
};

/// Must outlive what it creates.
class Communicator {
public:
  virtual ~Communicator() = default;

  virtual World &getWorld() = 0;

  /// All ranks call it before creating anything among `groups`, which are ordered by their ranks. A
  /// transport takes its own device memory here, and none later. Blocks.
  virtual void connect(std::span<const RankGroup> groups) {}

  virtual std::unique_ptr<Collective> createCollective(const CollectiveRequest &request) = 0;
  virtual std::unique_ptr<Transfer> createTransfer(const TransferRequest &request) = 0;
  /// `ranks` is as in a `CollectiveRequest`.
  virtual std::unique_ptr<Exchange> createExchange(std::vector<int64_t> ranks) = 0;

  /// All ranks call it once they have used everything for the last time. Blocks.
  virtual void disconnect() {}

  /// The transfers that start between these go on together, so none waits for another.
  virtual void beginGroup() = 0;
  virtual void endGroup() = 0;

  /// Called between kernels, for a transport that only moves data while it is being called.
  virtual void progress() = 0;
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_COMMUNICATOR_H
