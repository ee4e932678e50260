#include "Settings.h"

#include "Planning/NcclBuffers.h"

#include "graft/Runtime/Error.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <set>

namespace graft::runtime::cuda::nccl {
namespace {

using planning::Placement;
using HostName = std::array<char, HOST_NAME_MAX + 1>;

void setDefault(const char *name, int value) {
  if (setenv(name, std::to_string(value).c_str(), /*replace=*/0) != 0)
    throw Error("cannot set ", name);
}

HostName getHostName() {
  HostName name{};
  if (gethostname(name.data(), name.size()) != 0)
    throw Error("cannot read this machine's name");
  return name;
}

int agreeOnChannels(const RankGroup &group, World &world) {
  if (const int64_t first = group.ranks.front(); world.rank() != first) {
    world.sendValue(first, getHostName());
    return world.receiveValue<int>(first);
  }
  const auto others = std::span(group.ranks).subspan(1);
  std::set<HostName> hosts = {getHostName()};
  for (const int64_t rank : others)
    hosts.insert(world.receiveValue<HostName>(rank));
  Placement placement = Placement::Mixed;
  if (hosts.size() == 1)
    placement = Placement::OneMachine;
  else if (hosts.size() == group.ranks.size())
    placement = Placement::OneRankAMachine;

  const int channels = planning::limitNcclChannels(group, placement);
  for (const int64_t rank : others)
    world.sendValue(rank, channels);
  return channels;
}

} // namespace

void setDefaultVariables() {
  // An NVSwitch may sum in another order in each run. Rings and trees follow from the topology.
  setDefault("NCCL_NVLS_ENABLE", 0);
  // Else each algorithm allocates its buffers when the tuner first picks it, in any step.
  setDefault("NCCL_RUNTIME_CONNECT", 0);
  setDefault("NCCL_MAX_P2P_NCHANNELS", planning::kNcclTransferChannels);
}

ncclConfig_t agreeOnConfig(const RankGroup &group, World &world) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  // A blocking call could not be given up when a peer fails.
  config.blocking = 0;
  config.maxCTAs = agreeOnChannels(group, world);
  return config;
}

} // namespace graft::runtime::cuda::nccl
