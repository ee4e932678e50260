#include "Communicator.h"

#include "Collective.h"

namespace graft::runtime::cuda::nccl {
namespace {

/// The transfers between `beginGroup` and `endGroup`.
struct TransferGroup {
  /// Null before the first.
  const Team *team = nullptr;
  std::vector<const Event *> events;
  /// That have been created. `events` has room for them all.
  size_t transfers = 0;
};

class NcclTransfer final : public Transfer {
public:
  NcclTransfer(const TransferRequest &request, Network &network, TransferGroup &group)
      : network(network), group(group), team(network.teamOf(request.ranks)),
        peer(findMember(request.ranks, request.peer)), sends(request.sends), data(request.data) {
    group.events.reserve(++group.transfers);
  }

  void startAt(int64_t offsetBytes, int64_t bytes) override {
    if (group.team == nullptr) {
      group.team = &team;
      network.followKernels();
      network.beginGroup();
    }
    // NCCL would launch a kernel for each team, and the first could then wait for the second.
    if (group.team != &team)
      throw Error("a group's transfers must be among the same ranks");
    if (sends)
      network.send(team, peer, data + offsetBytes, bytes);
    else
      network.receive(team, peer, data + offsetBytes, bytes);
    group.events.push_back(&done);
  }

  void wait() override { network.holdKernelsFor(done); }

private:
  Network &network;
  TransferGroup &group;
  const Team &team;
  int peer;
  bool sends;
  std::byte *data;
  Event done = createEvent();
};

class NcclExchange final : public Exchange {
public:
  NcclExchange(const std::vector<int64_t> &ranks, Network &network)
      : network(network), team(network.teamOf(ranks)) {}

  int64_t size() const override { return team.size; }

  void allGather(std::span<const float> mine, std::span<float> all) override {
    const std::span<const std::byte> source = std::as_bytes(mine);
    network.followKernels();
    network.beginGroup();
    network.addCollective(team, CollectiveKind::AllGather, ElementType::F32, source.data(),
                          std::as_writable_bytes(all).data(), std::ssize(source));
    network.endGroup(team);
    network.record(done);
    network.holdKernelsFor(done);
  }

private:
  Network &network;
  const Team &team;
  Event done = createEvent();
};

class NcclCommunicator final : public Communicator {
public:
  NcclCommunicator(Context &context, World &world) : world(world), network(context, world) {}

  World &getWorld() override { return world; }

  std::unique_ptr<Collective> createCollective(const CollectiveRequest &request) override {
    return nccl::createCollective(request, network);
  }

  std::unique_ptr<Transfer> createTransfer(const TransferRequest &request) override {
    return std::make_unique<NcclTransfer>(request, network, group);
  }

  std::unique_ptr<Exchange> createExchange(std::vector<int64_t> ranks) override {
    return std::make_unique<NcclExchange>(ranks, network);
  }

  void connect(std::span<const RankGroup> groups) override { network.connect(groups); }
  void disconnect() override { network.disconnect(); }

  void beginGroup() override {
    group.team = nullptr;
    group.events.clear();
  }

  void endGroup() override {
    if (group.team != nullptr)
      network.endGroup(*group.team);
    // Only now is their work on the stream.
    for (const Event *event : group.events)
      network.record(*event);
  }

  void progress() override { network.limitLead(); }

private:
  World &world;
  Network network;
  TransferGroup group;
};

} // namespace

std::unique_ptr<Communicator> createCommunicator(Context &context, World &world) {
  return std::make_unique<NcclCommunicator>(context, world);
}

} // namespace graft::runtime::cuda::nccl
