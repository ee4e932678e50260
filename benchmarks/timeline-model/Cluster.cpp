#include "Cluster.h"

#include "Planning/NcclBuffers.h"

namespace graft::runtime::timeline {

static bool shareNode(const Cluster &cluster, int64_t rank, int64_t other) {
  return rank / cluster.gpusPerNode == other / cluster.gpusPerNode;
}

/// `rate` is what the links allow.
static Delivery carry(const Cluster &cluster, double bytes, double latency, double rate,
                      int channels) {
  const double seconds = latency + bytes / std::min(rate, channels * cluster.channelBytes);
  const double share = channels * cluster.channelMultiprocessors / cluster.multiprocessors;
  return {.seconds = seconds, .stolenSeconds = share * seconds};
}

Delivery deliver(const Cluster &cluster, const CollectiveRequest &request, int64_t tokens,
                 int64_t rank) {
  const double ranks = std::ssize(request.ranks);
  double partBytes = 0;
  for (const CollectiveOperand &operand : request.operands)
    partBytes += request.partBytes(operand, tokens);
  // An all-reduce is a reduce-scatter and then an all-gather.
  const double laps = request.kind == CollectiveKind::AllReduce ? 2 : 1;
  const double linkBytes = laps * (ranks - 1) * partBytes;
  const double latency =
      laps * (cluster.collectiveSeconds + ranks * cluster.collectiveSecondsPerRank);

  const double neighbours = std::ranges::count_if(
      request.ranks, [&](int64_t other) { return shareNode(cluster, rank, other); });
  // The communicator's largest collective decides its channels, and this one is taken for that.
  const RankGroup group{request.ranks, static_cast<int64_t>(ranks * partBytes)};
  using enum planning::Placement;
  if (neighbours == ranks)
    return carry(cluster, linkBytes, latency, cluster.nodeBytes,
                 planning::limitNcclChannels(group, OneMachine));
  Delivery delivery = carry(
      cluster, linkBytes, latency, std::min(cluster.nodeBytes, neighbours * cluster.networkBytes),
      planning::limitNcclChannels(group, neighbours == 1 ? OneRankAMachine : Mixed));
  delivery.networkBytes = linkBytes / neighbours;
  return delivery;
}

Delivery deliver(const Cluster &cluster, int64_t from, int64_t to, int64_t bytes) {
  const bool isLocal = shareNode(cluster, from, to);
  Delivery delivery =
      carry(cluster, bytes, cluster.collectiveSeconds,
            isLocal ? cluster.nodeBytes : cluster.networkBytes, planning::kNcclTransferChannels);
  delivery.networkBytes = isLocal ? 0 : bytes;
  return delivery;
}

} // namespace graft::runtime::timeline
