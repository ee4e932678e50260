#include "Peers.h"

#include "Emulation/Machine.h"

#include "graft/Runtime/Random.h"

#include <cstring>
#include <utility>

namespace graft::runtime::cuda::emulation {
namespace {

struct Greeting {
  int size;
  int rank;
  int device;
};

} // namespace

Peers::Peers(std::string id, int size, int rank)
    : size(size), rank(rank), device(currentDevice()), id(std::move(id)), listener(nameOf(rank)),
      topologyKey(deriveKey(0, rank, firstDevice() + device)), links(size) {}

std::string Peers::nameOf(int peer) const { return id + "-" + std::to_string(peer); }

void Peers::greet(std::unique_ptr<Link> link) {
  const Greeting greeting{size, rank, firstDevice() + device};
  link->post(Topic::Greeting, {}, std::as_bytes(std::span(&greeting, 1)));
  strangers.push_back(std::move(link));
}

bool Peers::tryToConnect() {
  for (; nextToCall < rank; ++nextToCall) {
    auto link = Link::connect(nameOf(nextToCall));
    if (!link)
      break;
    greet(std::move(link));
  }
  while (auto link = listener->accept())
    greet(std::move(link));

  for (std::unique_ptr<Link> &link : strangers) {
    link->pump();
    const std::optional<Message> message = link->take(Topic::Greeting);
    if (!message)
      continue;
    Greeting peer;
    std::memcpy(&peer, message->data.data(), sizeof(peer));
    require(peer.size == size, "rank ", rank, " counts ", size, " ranks, but rank ", peer.rank,
            " counts ", peer.size);
    require(peer.device != firstDevice() + device, "ranks ", rank, " and ", peer.rank,
            " share device ", peer.device);
    links[peer.rank] = std::move(link);
    topologyKey += deriveKey(0, peer.rank, peer.device);
    ++linked;
  }
  std::erase(strangers, nullptr);
  return linked == size - 1;
}

void Peers::pump() {
  for (const std::unique_ptr<Link> &link : links)
    if (link)
      link->pump();
}

bool Peers::flush() {
  bool isFlushed = true;
  for (int peer = 0; peer < size; ++peer) {
    if (peer == rank || links[peer]->flush())
      continue;
    isFlushed = false;
    if (links[peer]->hasLostPeer())
      lostPeer = peer;
  }
  return isFlushed;
}

void Peers::leave() {
  listener.reset();
  strangers.clear();
  links.clear();
}

} // namespace graft::runtime::cuda::emulation
