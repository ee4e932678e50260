#include "Communicator.h"

#include "Collective.h"

#include <algorithm>

namespace graft::runtime::mpi {
namespace {

class MpiTransfer final : public Transfer {
public:
  MpiTransfer(const TransferRequest &request, Engine &engine)
      : request(request), engine(engine), messages(engine, 1, request.maxBytes) {}

  void startAt(int64_t offsetBytes, int64_t bytes) override {
    constexpr int kTag = static_cast<int>(Tag::Transfer);
    if (request.sends)
      messages.send(request.peer, kTag, request.data + offsetBytes, bytes);
    else
      messages.receive(request.peer, kTag, request.data + offsetBytes, bytes);
    engine.add(messages);
  }

  void wait() override { engine.wait(messages); }

private:
  TransferRequest request;
  Engine &engine;
  Messages messages;
};

class MpiExchange final : public Exchange {
public:
  MpiExchange(std::vector<int64_t> members, int64_t ownRank, Engine &engine)
      : ranks(std::move(members)), ownRank(ownRank), engine(engine),
        messages(engine, 2 * std::ssize(ranks), 0) {}

  int64_t size() const override { return std::ssize(ranks); }

  void allGather(std::span<const float> mine, std::span<float> all) override {
    constexpr int kTag = static_cast<int>(Tag::Exchange);
    const std::span<const std::byte> source = std::as_bytes(mine);
    std::byte *destination = std::as_writable_bytes(all).data();
    for (const int64_t rank : ranks) {
      if (rank != ownRank) {
        messages.send(rank, kTag, source.data(), std::ssize(source));
        messages.receive(rank, kTag, destination, std::ssize(source));
      } else if (destination != source.data()) {
        std::ranges::copy(source, destination);
      }
      destination += source.size();
    }
    engine.add(messages);
    engine.wait(messages);
  }

private:
  std::vector<int64_t> ranks;
  int64_t ownRank;
  Engine &engine;
  Messages messages;
};

class MpiCommunicator final : public Communicator {
public:
  MpiCommunicator(World &world, Engine &engine)
      : world(world), engine(engine), tags(world.size()) {}

  World &getWorld() override { return world; }

  std::unique_ptr<Collective> createCollective(const CollectiveRequest &request) override {
    return mpi::createCollective(request, world.rank(), engine, tags);
  }

  std::unique_ptr<Transfer> createTransfer(const TransferRequest &request) override {
    return std::make_unique<MpiTransfer>(request, engine);
  }

  std::unique_ptr<Exchange> createExchange(std::vector<int64_t> ranks) override {
    return std::make_unique<MpiExchange>(std::move(ranks), world.rank(), engine);
  }

  // No message here waits for another, so a group needs no marks.
  void beginGroup() override {}
  void endGroup() override { engine.progress(); }

  void progress() override { engine.progress(); }

private:
  World &world;
  Engine &engine;
  CollectiveTags tags;
};

} // namespace

std::unique_ptr<Communicator> createCommunicator(World &world, Engine &engine) {
  return std::make_unique<MpiCommunicator>(world, engine);
}

} // namespace graft::runtime::mpi
