// Connections between ranks. The sockets have abstract names, so even a crash leaves no file.

#ifndef GRAFT_TEST_RUNTIME_EMULATION_NCCL_LINK_H
#define GRAFT_TEST_RUNTIME_EMULATION_NCCL_LINK_H

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace graft::runtime::cuda::emulation {

/// Messages keep their order within a topic.
enum class Topic : int32_t { Greeting, Transfer, Receipt, Collective, Count };

/// What the ranks of an NCCL call must agree on.
struct Signature {
  enum Kind : int32_t { Transfer, AllGather, ReduceScatter, AllReduce };

  Kind kind = Transfer;
  /// An `ncclDataType_t` and an `ncclRedOp_t`.
  int32_t type = 0;
  int32_t op = 0;
  /// The collectives in its group. NCCL picks their algorithms together.
  int32_t grouped = 0;
  int64_t count = 0;

  bool operator==(const Signature &) const = default;
};

struct Message {
  Signature signature;
  std::vector<std::byte> data;
};

/// One end of a connection. No call blocks.
class Link {
public:
  explicit Link(int socket) : socket(socket) {}
  Link(const Link &) = delete;
  Link &operator=(const Link &) = delete;
  ~Link();

  /// Null while nobody listens under `name`.
  static std::unique_ptr<Link> connect(const std::string &name);

  /// Copies `data`.
  void post(Topic topic, Signature signature = {}, std::span<const std::byte> data = {});
  /// Sends what it can, and says whether that was all.
  bool flush();
  /// Sends and receives what it can.
  void pump();
  std::optional<Message> take(Topic topic);

  bool hasLostPeer() const { return isClosed; }

private:
  int socket;
  bool isClosed = false;
  std::vector<std::byte> outgoing;
  std::vector<std::byte> incoming;
  std::array<std::deque<Message>, static_cast<size_t>(Topic::Count)> inboxes;
};

class Listener {
public:
  explicit Listener(const std::string &name);
  Listener(const Listener &) = delete;
  Listener &operator=(const Listener &) = delete;
  ~Listener();

  /// Null if nobody is waiting.
  std::unique_ptr<Link> accept() const;

private:
  int socket;
};

} // namespace graft::runtime::cuda::emulation

#endif // GRAFT_TEST_RUNTIME_EMULATION_NCCL_LINK_H
