#include "Network.h"

#include "Settings.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace graft::runtime::cuda::nccl {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Above the kernels', or a transfer would start only when they leave a multiprocessor idle.
constexpr int kStreamPriority = -1;
/// An enqueue takes microseconds. Only connecting takes longer, and can afford to sleep.
constexpr auto kPollingTime = 1ms;
constexpr size_t kInstructionsAMilestone = 64;

ncclDataType_t toNccl(ElementType element) {
  if (element == ElementType::U8)
    return ncclUint8;
  return element == ElementType::BF16 ? ncclBfloat16 : ncclFloat32;
}

} // namespace

int findMember(const std::vector<int64_t> &ranks, int64_t rank) {
  const auto found = std::ranges::find(ranks, rank);
  if (found == ranks.end())
    throw Error("rank ", rank, " is not in the group that it would communicate with");
  return static_cast<int>(found - ranks.begin());
}

Network::Network(Context &context, World &world)
    : context(context), world(world), stream(createStream(kStreamPriority)),
      kernelsDone(createEvent()) {
  setDefaultVariables();
  context.whileWaiting = [this] { watch(); };
}

Network::~Network() {
  context.whileWaiting = nullptr;
  abort();
}

void Network::connect(std::span<const RankGroup> groups) {
  size_t maxPeers = 0;
  for (const RankGroup &group : groups) {
    if (!teams.contains(group.ranks))
      initialize(group);
    maxPeers = std::max(maxPeers, group.peers.size());
  }
  const DeviceBytes scratch = context.allocate(static_cast<int64_t>(sizeof(float) + maxPeers));
  try {
    for (const RankGroup &group : groups)
      warmUp(group, scratch.get());
  } catch (...) {
    // Before the scratch is freed, which waits for NCCL's kernels.
    abort();
    throw;
  }
}

void Network::initialize(const RankGroup &group) {
  const int ownMember = findMember(group.ranks, world.rank());
  ncclConfig_t config = agreeOnConfig(group, world);
  const ncclUniqueId id = shareId(group.ranks);
  Team &team = teams[group.ranks] = {static_cast<int>(group.ranks.size()), ownMember};
  complete(team, ncclCommInitRankConfig(&team.comm, team.size, id, ownMember, &config),
           "ncclCommInitRankConfig");
  world.noteProgress();
}

/// A first launch makes CUDA reserve the stack of NCCL's kernels, and NCCL allocates for transfers
/// only when it sees one, for each peer and direction.
void Network::warmUp(const RankGroup &group, std::byte *scratch) {
  const Team &team = teamOf(group.ranks);
  beginGroup();
  addCollective(team, CollectiveKind::AllReduce, ElementType::F32, scratch, scratch, sizeof(float));
  endGroup(team);

  beginGroup();
  std::byte *inbox = scratch + sizeof(float);
  for (const int64_t peer : group.peers) {
    send(team, findMember(group.ranks, peer), scratch, 1);
    receive(team, findMember(group.ranks, peer), inbox++, 1);
  }
  endGroup(team);
  // NCCL's next connection allocates, which can wait for these kernels without a deadline.
  drain();
  world.noteProgress();
}

const Team &Network::teamOf(const std::vector<int64_t> &ranks) const {
  const auto found = teams.find(ranks);
  if (found == teams.end())
    throw Error("a group of ", ranks.size(), " ranks is used, but was not connected");
  return found->second;
}

void Network::drain() {
  const Event drained = createEvent();
  record(drained);
  holdKernelsFor(drained);
  context.synchronize();
}

void Network::disconnect() {
  drain();
  for (auto &[ranks, team] : teams) {
    if (team.comm == nullptr)
      continue;
    complete(team, ncclCommFinalize(team.comm), "ncclCommFinalize");
    check(ncclCommDestroy(std::exchange(team.comm, nullptr)), "ncclCommDestroy");
    world.noteProgress();
  }
}

void Network::followKernels() {
  cuda::check(cudaEventRecord(kernelsDone.get(), context.getStream()), "cudaEventRecord");
  cuda::check(cudaStreamWaitEvent(stream.get(), kernelsDone.get(), 0), "cudaStreamWaitEvent");
}

void Network::record(const Event &event) const {
  cuda::check(cudaEventRecord(event.get(), stream.get()), "cudaEventRecord");
}

void Network::holdKernelsFor(const Event &event) {
  cuda::check(cudaStreamWaitEvent(context.getStream(), event.get(), 0), "cudaStreamWaitEvent");
}

void Network::limitLead() {
  if (++instructions % kInstructionsAMilestone != 0)
    return;
  cudaEvent_t oldest = milestones[instructions / kInstructionsAMilestone % milestones.size()].get();
  cudaError_t status = cudaErrorNotReady;
  while ((status = cudaEventQuery(oldest)) == cudaErrorNotReady) {
    watch();
    std::this_thread::yield();
  }
  cuda::check(status, "a kernel or copy");
  cuda::check(cudaEventRecord(oldest, context.getStream()), "cudaEventRecord");
}

void Network::beginGroup() { check(ncclGroupStart(), "ncclGroupStart"); }

void Network::endGroup(const Team &team) { complete(team, ncclGroupEnd(), "ncclGroupEnd"); }

void Network::send(const Team &team, int member, const std::byte *data, int64_t bytes) {
  if (bytes != 0)
    check(ncclSend(data, bytes, ncclUint8, member, team.comm, stream.get()), "ncclSend");
}

void Network::receive(const Team &team, int member, std::byte *data, int64_t bytes) {
  if (bytes != 0)
    check(ncclRecv(data, bytes, ncclUint8, member, team.comm, stream.get()), "ncclRecv");
}

void Network::addCollective(const Team &team, CollectiveKind kind, ElementType element,
                            const std::byte *input, std::byte *output, int64_t bytes) {
  if (bytes == 0)
    return;
  const size_t count = bytes / elementBytes(element);
  const ncclDataType_t type = toNccl(element);
  switch (kind) {
  case CollectiveKind::AllGather:
    check(ncclAllGather(input, output, count, type, team.comm, stream.get()), "ncclAllGather");
    break;
  case CollectiveKind::ReduceScatter:
    check(ncclReduceScatter(input, output, count, type, ncclSum, team.comm, stream.get()),
          "ncclReduceScatter");
    break;
  case CollectiveKind::AllReduce:
    check(ncclAllReduce(input, output, count, type, ncclSum, team.comm, stream.get()),
          "ncclAllReduce");
    break;
  case CollectiveKind::AllToAll:
    throw Error("an all-to-all is made of transfers");
  }
}

ncclUniqueId Network::shareId(const std::vector<int64_t> &ranks) {
  if (world.rank() != ranks.front())
    return world.receiveValue<ncclUniqueId>(ranks.front());
  ncclUniqueId id{};
  check(ncclGetUniqueId(&id), "ncclGetUniqueId");
  for (const int64_t rank : std::span(ranks).subspan(1))
    world.sendValue(rank, id);
  return id;
}

void Network::check(ncclResult_t status, const char *call) {
  if (status == ncclSuccess || status == ncclInProgress)
    return;
  const std::string detail = ncclGetLastError(nullptr);
  throw Error(call, " failed: ", ncclGetErrorString(status), detail.empty() ? "" : ": ", detail);
}

void Network::complete(const Team &team, ncclResult_t status, const char *call) {
  const Clock::time_point start = Clock::now();
  while (status == ncclInProgress) {
    watch();
    if (Clock::now() - start < kPollingTime)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(kPollingTime);
    status = statusOf(team);
  }
  check(status, call);
}

ncclResult_t Network::statusOf(const Team &team) {
  ncclResult_t status = ncclSuccess;
  check(ncclCommGetAsyncError(team.comm, &status), "ncclCommGetAsyncError");
  return status;
}

/// The deadline is the world's, since only that can tell a slow peer from a stalled one.
void Network::watch() {
  try {
    world.noteWaiting();
  } catch (...) {
    abort();
    throw;
  }
  for (const auto &[ranks, team] : teams)
    if (team.comm != nullptr)
      check(statusOf(team), "communication");
}

/// Ends NCCL's kernels, which would otherwise spin for ever and block the freeing of memory.
void Network::abort() {
  // Together, since aborting one waits for the stream, where another's kernel may be spinning.
  static_cast<void>(ncclGroupStart());
  for (auto &[ranks, team] : teams)
    if (team.comm != nullptr)
      static_cast<void>(ncclCommAbort(std::exchange(team.comm, nullptr)));
  static_cast<void>(ncclGroupEnd());
}

} // namespace graft::runtime::cuda::nccl
