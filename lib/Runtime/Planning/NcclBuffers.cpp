// The sizes are read from NCCL 2.28's source, with its default buffer sizes. None is measured.

#include "NcclBuffers.h"

#include "graft/Support/Layout.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace graft::runtime::planning {
namespace {

/// Every allocation is rounded up to this.
constexpr int64_t kPageBytes = 2 * kMiB;

/// A link is a channel's connection to one rank and its connection from one. The buffers of the
/// three protocols take 10 MiB. Within a machine the other end has only a page of flags, but over
/// the network both ends have buffers.
constexpr int64_t kLocalLinkBytes = 10 * kMiB + kPageBytes;
constexpr int64_t kNetworkLinkBytes = 20 * kMiB;
/// Tables of the peers and of the ring's order.
constexpr int64_t kChannelTableBytes = 3 * kPageBytes;
constexpr int64_t kCommunicatorTableBytes = 2 * kPageBytes;
/// Transfers over the network share 2 MiB a channel for receiving, and as much for each of the up
/// to eight ranks that send through this GPU's network card.
constexpr int64_t kSharedTransferBytes = 9 * (2 * kMiB);
/// NVLS has 2 MiB a channel for each GPU of the machine.
constexpr int64_t kNvlsChannels = 16;
constexpr int64_t kNvlsBytesAGpu = 2 * kMiB;
constexpr int64_t kGpusAMachine = 8;
/// A machine's parent and two children.
constexpr int64_t kTreeLinks = 3;

/// A shorter collective is bound by latency, and more channels would not speed it up.
constexpr int64_t kBytesAChannel = 256 << 10;

/// What NCCL's own search is expected to reach on machines of eight H100s with a network card each.
int64_t maxChannels(Placement placement) {
  if (placement == Placement::OneMachine)
    return 24;
  return placement == Placement::Mixed ? 16 : 4;
}

/// A ring has one link. Within a machine a tree is a chain, which has two.
int64_t measureLinks(int64_t ranks, Placement placement) {
  const int64_t peers = ranks - 1;
  if (placement == Placement::OneMachine)
    return std::min<int64_t>(peers, 3) * kLocalLinkBytes;
  if (placement == Placement::Mixed)
    return std::min(peers * kNetworkLinkBytes,
                    kTreeLinks * kNetworkLinkBytes + 2 * kLocalLinkBytes);
  // The PAT algorithm links ranks that are a power of two apart, both ways. That covers the ring.
  const int64_t patLinks = int64_t{2} * std::bit_width(static_cast<uint64_t>(peers));
  return std::min(peers, patLinks + kTreeLinks) * kNetworkLinkBytes;
}

int64_t measureNvls(int64_t ranks, int64_t channels, Placement placement) {
  if (placement == Placement::OneRankAMachine)
    return 0;
  const int64_t tree = placement == Placement::Mixed ? kTreeLinks * kNetworkLinkBytes : 0;
  return kPageBytes + std::min(channels, kNvlsChannels) *
                          (std::min(ranks, kGpusAMachine) * kNvlsBytesAGpu + tree);
}

int64_t measure(const RankGroup &group, Placement placement, bool withNvls) {
  const int64_t ranks = std::ssize(group.ranks);
  const int64_t channels = limitNcclChannels(group, placement);
  const int64_t transferChannels = std::min<int64_t>(channels, kNcclTransferChannels);
  return kCommunicatorTableBytes +
         channels * (kChannelTableBytes + measureLinks(ranks, placement)) +
         transferChannels * (kSharedTransferBytes + std::ssize(group.peers) * kLocalLinkBytes) +
         (withNvls ? measureNvls(ranks, channels, placement) : 0);
}

} // namespace

int limitNcclChannels(const RankGroup &group, Placement placement) {
  const int64_t wanted = std::max<int64_t>(ceilDiv(group.largestBytes, kBytesAChannel),
                                           group.peers.empty() ? 1 : kNcclTransferChannels);
  // A power of two, since NCCL would round the transfers' channels up to one.
  const auto rounded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(wanted)));
  return static_cast<int>(std::min(rounded, maxChannels(placement)));
}

int64_t boundNcclBytes(const RankGroup &group, bool withNvls) {
  using enum Placement;
  // Two ranks on two machines are one a machine.
  const Placement mixed = group.ranks.size() > 2 ? Mixed : OneMachine;
  return std::max({measure(group, OneMachine, withNvls), measure(group, OneRankAMachine, withNvls),
                   measure(group, mixed, withNvls)});
}

bool isNvlsRequested() {
  const char *setting = std::getenv("NCCL_NVLS_ENABLE");
  return setting != nullptr && std::string_view(setting) != "0";
}

} // namespace graft::runtime::planning
