#include "Buffers.h"

#include "Emulation/Machine.h"
#include "Emulation/Memory.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

namespace graft::runtime::cuda::emulation {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int kDefaultChannels = 32;
constexpr int kNvlsChannels = 16;
/// NCCL's tuner takes trees for some sizes of all-reduce, which a caller cannot know.
constexpr int64_t kMinTreeCount = 2;
constexpr int64_t kMaxTreeCount = 1 << 16;

int readVariable(const char *name, int otherwise) {
  const char *text = std::getenv(name);
  return text ? static_cast<int>(std::strtol(text, nullptr, 0)) : otherwise;
}

int countChannels(const ncclConfig_t &config) {
  const int limit = config.maxCTAs == NCCL_CONFIG_UNDEF_INT ? kDefaultChannels : config.maxCTAs;
  require(limit > 0, "maxCTAs is ", limit, ", which is not positive");
  return std::min(readVariable("NCCL_MAX_CTAS", limit), kDefaultChannels);
}

} // namespace

Buffers::Buffers(const Peers &peers, const ncclConfig_t &config)
    : size(peers.size), rank(peers.rank), device(peers.device), channels(countChannels(config)),
      transferChannels(static_cast<int>(std::bit_ceil<unsigned>(
          std::min(channels, readVariable("NCCL_MAX_P2P_NCHANNELS", channels))))),
      usesNvls(isHopperOrNewer() && readVariable("NCCL_NVLS_ENABLE", 2) != 0) {}

Buffers::~Buffers() { charge(-bytes, device); }

void Buffers::initialize() {
  // Each small table takes a page of 2 MiB: two of the communicator, and three of each channel.
  take(4 * kMiB + 6 * kMiB * std::max(channels, transferChannels));
  if (readVariable("NCCL_RUNTIME_CONNECT", 1) != 0)
    return;
  connectRing();
  connectTree();
  connectNvls();
  // The network's buffer for transfers, needed or not.
  take(8 * kMiB * transferChannels);
}

void Buffers::connectFor(const Operation &operation) {
  const Signature &signature = operation.signature;
  if (!operation.isCollective())
    connect(operation.peer, operation.sends, /*isTransfer=*/true);
  else if (usesNvls && signature.kind != Signature::AllGather)
    connectNvls();
  else if (signature.kind == Signature::AllReduce && signature.count >= kMinTreeCount &&
           signature.count <= kMaxTreeCount)
    connectTree();
  else
    connectRing();
}

void Buffers::connectRing() {
  connect((rank + 1) % size, /*sends=*/true);
  connect((rank + size - 1) % size, /*sends=*/false);
}

/// Within a machine, a tree is a chain.
void Buffers::connectTree() {
  for (const int peer : {rank - 1, rank + 1})
    if (peer >= 0 && peer < size)
      for (const bool sends : {false, true})
        connect(peer, sends);
}

void Buffers::connectNvls() {
  if (usesNvls && !std::exchange(isNvlsConnected, true))
    take(2 * kMiB * (1 + std::min(channels, kNvlsChannels) * size));
}

/// The receiver holds the buffers of all three protocols, and the sender only a page of flags.
void Buffers::connect(int peer, bool sends, bool isTransfer) {
  if (peer != rank && connections.emplace(peer, sends, isTransfer).second)
    take((sends ? 2 : 10) * kMiB * (isTransfer ? transferChannels : channels));
}

void Buffers::take(int64_t more) {
  require(allocatedBytes(device) + more <= deviceBytes(), "out of memory: NCCL cannot allocate ",
          more, " bytes");
  charge(more, device);
  bytes += more;
}

} // namespace graft::runtime::cuda::emulation
