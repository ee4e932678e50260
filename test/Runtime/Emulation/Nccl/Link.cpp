#include "Link.h"

#include "Emulation/Machine.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace graft::runtime::cuda::emulation {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

struct Header {
  Topic topic;
  Signature signature;
  int64_t bytes;
};

int openSocket() {
  const int opened = socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0);
  require(opened >= 0, "cannot open a socket: ", std::strerror(errno));
  return opened;
}

/// `call` is `bind` or `connect`.
bool callWithName(int (*call)(int, const sockaddr *, socklen_t), int socket,
                  const std::string &name) {
  sockaddr_un address = {};
  address.sun_family = AF_UNIX;
  name.copy(address.sun_path + 1, sizeof(address.sun_path) - 1);
  return call(socket, reinterpret_cast<const sockaddr *>(&address), sizeof(address)) == 0;
}

} // namespace

Link::~Link() { close(socket); }

std::unique_ptr<Link> Link::connect(const std::string &name) {
  auto link = std::make_unique<Link>(openSocket());
  return callWithName(::connect, link->socket, name) ? std::move(link) : nullptr;
}

void Link::post(Topic topic, Signature signature, std::span<const std::byte> data) {
  const Header header{topic, signature, std::ssize(data)};
  const size_t start = outgoing.size();
  outgoing.resize(start + sizeof(header));
  std::memcpy(outgoing.data() + start, &header, sizeof(header));
  outgoing.insert(outgoing.end(), data.begin(), data.end());
  flush();
}

bool Link::flush() {
  if (outgoing.empty())
    return true;
  const ssize_t sent = send(socket, outgoing.data(), outgoing.size(), MSG_NOSIGNAL);
  if (sent > 0)
    outgoing.erase(outgoing.begin(), outgoing.begin() + sent);
  return outgoing.empty();
}

void Link::pump() {
  flush();

  std::array<std::byte, 1 << 16> piece;
  ssize_t received = 0;
  while ((received = recv(socket, piece.data(), piece.size(), 0)) > 0)
    incoming.insert(incoming.end(), piece.begin(), piece.begin() + received);
  isClosed |= received == 0 || (errno != EAGAIN && errno != EINTR);

  while (incoming.size() >= sizeof(Header)) {
    Header header;
    std::memcpy(&header, incoming.data(), sizeof(header));
    const auto data = incoming.begin() + sizeof(header);
    if (incoming.end() - data < header.bytes)
      break;
    inboxes[static_cast<size_t>(header.topic)].push_back(
        {header.signature, {data, data + header.bytes}});
    incoming.erase(incoming.begin(), data + header.bytes);
  }
}

std::optional<Message> Link::take(Topic topic) {
  std::deque<Message> &inbox = inboxes[static_cast<size_t>(topic)];
  if (inbox.empty())
    return std::nullopt;
  Message message = std::move(inbox.front());
  inbox.pop_front();
  return message;
}

Listener::Listener(const std::string &name) : socket(openSocket()) {
  if (callWithName(bind, socket, name) && listen(socket, SOMAXCONN) == 0)
    return;
  const int cause = errno;
  close(socket);
  throw Error("cannot listen as ", name, ": ", std::strerror(cause));
}

Listener::~Listener() { close(socket); }

std::unique_ptr<Link> Listener::accept() const {
  const int accepted = accept4(socket, nullptr, nullptr, kSocketFlags);
  return accepted < 0 ? nullptr : std::make_unique<Link>(accepted);
}

} // namespace graft::runtime::cuda::emulation
