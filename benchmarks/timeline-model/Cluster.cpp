#include "Cluster.h"

namespace graft::runtime::timeline {

static bool shareNode(const Cluster &cluster, int64_t rank, int64_t other) {
  return rank / cluster.gpusPerNode == other / cluster.gpusPerNode;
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
  if (neighbours == ranks)
    return {latency + linkBytes / cluster.nodeBytes, 0};
  const double rate = std::min(cluster.nodeBytes, neighbours * cluster.networkBytes);
  return {latency + linkBytes / rate, linkBytes / neighbours};
}

Delivery deliver(const Cluster &cluster, int64_t from, int64_t to, int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (shareNode(cluster, from, to))
    return {cluster.collectiveSeconds + size / cluster.nodeBytes, 0};
  return {cluster.collectiveSeconds + size / cluster.networkBytes, size};
}

} // namespace graft::runtime::timeline
