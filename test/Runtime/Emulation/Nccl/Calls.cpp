// Stand-ins for NCCL, between processes or threads of one machine. Every communicator is
// non-blocking, and calls return `ncclInProgress` often enough that a caller must expect it.

#include "Buffers.h"

#include "Emulation/Machine.h"
#include "Emulation/Memory.h"
#include "Emulation/Streams.h"

#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <utility>

using namespace graft::runtime::cuda::emulation;
using graft::runtime::Error;

struct ncclComm { // NOLINT(readability-identifier-naming): the name is NCCL's.
  ncclComm(const std::string &id, int size, int rank, const ncclConfig_t &config)
      : peers(std::make_shared<Peers>(id, size, rank)), buffers(*peers, config),
        runKey(std::hash<std::string>()(id)) {}

  std::shared_ptr<Peers> peers;
  Buffers buffers;
  /// The same on all ranks, but not in two runs.
  uint64_t runKey;
  /// What the last call left to do. It is tried at each `ncclCommGetAsyncError`.
  std::function<bool()> unfinished;
  /// A communicator's exchanges run in order, whatever their streams.
  Mark lastExchange;
  bool isFinalized = false;
};

namespace {

constexpr ncclResult_t kViolated = ncclInvalidUsage;

/// One communicator's share of a group.
struct Launch {
  ncclComm_t comm;
  std::vector<Operation> operations;
};

struct Group {
  int depth = 0;
  bool hasInitialization = false;
  /// In the order of their first calls. Each holds up the next, as NCCL's kernels do.
  std::vector<Launch> launches;
  std::shared_ptr<Queue> queue;
};

thread_local Group group;

ncclResult_t answer(const char *call, const std::function<ncclResult_t()> &body) {
  ncclResult_t result = ncclSuccess;
  return serve(call, [&] { result = body(); }) ? result : kViolated;
}

size_t sizeOf(ncclDataType_t type) {
  constexpr std::array<size_t, 10> kSizes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  require(static_cast<size_t>(type) < kSizes.size(), "type ", type, " is not emulated");
  return kSizes[type];
}

void requireReady(ncclComm_t comm) {
  require(comm, "the communicator is null");
  require(!comm->unfinished, "the communicator's last call is still in progress");
  require(!comm->isFinalized, "the communicator is finalized");
}

/// A line of JSON, so that a test of a whole run can see what NCCL was given, and what it took.
void logLaunch(const Launch &launch, int64_t takenBytes) {
  const char *path = std::getenv("GRAFT_EMULATED_NCCL_LOG");
  if (!path)
    return;
  std::string calls;
  for (const Operation &operation : launch.operations)
    calls += Error(calls.empty() ? "" : ", ", R"([")", operation.getName(), R"(", )",
                   std::max(operation.source.size(), operation.destination.size()), "]")
                 .what();
  const Peers &peers = *launch.comm->peers;
  const Error line(R"({"gpu": )", firstDevice() + peers.device, R"(, "ranks": )", peers.size,
                   R"(, "taken": )", takenBytes, R"(, "in_use": )", allocatedBytes(peers.device),
                   R"(, "calls": [)", calls, "]}\n");
  std::ofstream(path, std::ios::app) << line.what();
}

void enqueue(const Group &ended) {
  for (const Launch &launch : ended.launches) {
    ncclComm &comm = *launch.comm;
    const int64_t bytesBefore = comm.buffers.getBytes();
    for (const Operation &operation : launch.operations)
      comm.buffers.connectFor(operation);
    logLaunch(launch, comm.buffers.getBytes() - bytesBefore);

    ended.queue->addWait(comm.lastExchange);
    ended.queue->addExchange([exchange = Exchange(comm.peers, launch.operations)]() mutable {
      return exchange.attempt();
    });
    comm.lastExchange = ended.queue->end();
  }
}

ncclResult_t endGroup() {
  require(group.depth > 0, "no group has started");
  if (--group.depth > 0)
    return ncclSuccess;
  const Group ended = std::exchange(group, {});
  require(!ended.hasInitialization || !ended.queue, "a group both initializes and exchanges");
  if (!ended.queue)
    return ended.hasInitialization ? ncclInProgress : ncclSuccess;

  thread_local uint64_t groups = 0;
  if (groups++ % 3 != 0) {
    enqueue(ended);
    return ncclSuccess;
  }
  // The work reaches its stream only when every communicator has been asked about it.
  const auto unasked = std::make_shared<size_t>(ended.launches.size());
  for (const Launch &launch : ended.launches)
    launch.comm->unfinished = [ended, unasked] {
      if (--*unasked == 0)
        enqueue(ended);
      return true;
    };
  return ncclInProgress;
}

bool meet(std::span<const std::byte> first, std::span<const std::byte> second) {
  return overlap(first.data(), first.size(), second.data(), second.size());
}

void addToGroup(const Operation &operation, ncclComm_t comm) {
  // They run at once, and NCCL sorts them by size.
  for (const Launch &launch : group.launches)
    for (const Operation &other : launch.operations)
      require(!meet(operation.destination, other.destination) &&
                  !meet(operation.destination, other.source) &&
                  !meet(operation.source, other.destination),
              "a receive buffer overlaps a buffer of another call of the group");
  auto launch = std::ranges::find(group.launches, comm, &Launch::comm);
  if (launch == group.launches.end())
    launch = group.launches.insert(launch, {comm, {}});
  launch->operations.push_back(operation);
}

/// A call outside a group is a group of its own.
ncclResult_t exchange(const char *call, ncclComm_t comm, cudaStream_t stream,
                      const std::function<Operation()> &makeOperation) {
  return answer(call, [&] {
    requireReady(comm);
    const std::shared_ptr<Queue> queue = findQueue(stream).shared_from_this();
    require(queue->device == comm->peers->device, "the stream is not of the communicator's device");
    require(!group.queue || group.queue == queue, "a group on several streams is not emulated");
    const Operation operation = makeOperation();
    // NCCL drops an empty collective, but not an empty transfer.
    if (operation.isCollective() && operation.signature.count == 0)
      return ncclSuccess;
    addToGroup(operation, comm);
    group.queue = queue;
    ++group.depth;
    return endGroup();
  });
}

template <typename Byte, typename Void>
std::span<Byte> checkBuffer(Void *buffer, size_t count, ncclDataType_t type, ncclComm_t comm) {
  const size_t bytes = count * sizeOf(type);
  const char *what = std::is_const_v<Byte> ? "the send buffer" : "the receive buffer";
  requireInside(buffer, bytes, comm->peers->device, what);
  require(reinterpret_cast<uintptr_t>(buffer) % sizeOf(type) == 0, what, " is misaligned");
  return {static_cast<Byte *>(buffer), bytes};
}

Operation makeTransfer(size_t count, ncclDataType_t type, int peer, ncclComm_t comm) {
  require(peer >= 0 && peer < comm->peers->size, "there is no rank ", peer);
  require(peer != comm->peers->rank, "a rank's transfer to itself is not emulated");
  return {{Signature::Transfer, type, ncclSum, 0, static_cast<int64_t>(count)}, {}, {}, peer};
}

/// Rings follow from the topology. An NVSwitch sums in an order that can change from run to run.
SumOrder chooseOrder(const ncclComm &comm) {
  if (comm.buffers.hasNvls())
    return {comm.runKey, /*roundsOnce=*/true};
  return {comm.peers->getTopologyKey()};
}

Operation makeCollective(Signature::Kind kind, const void *source, void *destination, size_t count,
                         ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm) {
  const bool gathers = kind == Signature::AllGather;
  const bool scatters = kind == Signature::ReduceScatter;
  if (!gathers)
    requireReducible(type, op);
  const size_t size = comm->peers->size;
  const Operation operation{
      .signature = {kind, type, op, 0, static_cast<int64_t>(count)},
      .source = checkBuffer<const std::byte>(source, count * (scatters ? size : 1), type, comm),
      .destination = checkBuffer<std::byte>(destination, count * (gathers ? size : 1), type, comm),
      .order = chooseOrder(*comm)};

  const size_t ownOffset = comm->peers->rank * count * sizeOf(type);
  const bool isInPlace = operation.source.data() + (scatters ? ownOffset : 0) ==
                         operation.destination.data() + (gathers ? ownOffset : 0);
  require(isInPlace || !meet(operation.source, operation.destination),
          "the buffers overlap, but the ", operation.getName(), " is not in place");
  return operation;
}

} // namespace

const char *ncclGetErrorString(ncclResult_t result) {
  switch (result) {
  case ncclSuccess:
    return "no error";
  case ncclInProgress:
    return "NCCL operation in progress";
  case ncclRemoteError:
    return "remote process exited or there was a network error";
  case kViolated:
    return "invalid usage";
  default:
    return "unknown result code";
  }
}

const char *ncclGetLastError(ncclComm_t comm) { return violation().c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
  return answer(__func__, [&] {
    static int count = 0;
    const long long time = std::chrono::steady_clock::now().time_since_epoch().count();
    *uniqueId = {};
    std::snprintf(uniqueId->internal, sizeof(uniqueId->internal), "graft-nccl-%d-%d-%llx", getpid(),
                  count++, time);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config) {
  return answer(__func__, [&] {
    const ncclConfig_t initialized = NCCL_CONFIG_INITIALIZER;
    require(config && config->magic == initialized.magic, "the config is not initialized");
    require(config->blocking == 0, "only non-blocking communicators are emulated");
    require(rank >= 0 && rank < nranks, "there is no rank ", rank);
    const std::string id(commId.internal, strnlen(commId.internal, sizeof(commId.internal)));
    require(id.starts_with("graft-nccl-"), "the id is not from ncclGetUniqueId");

    *comm = new ncclComm(id, nranks, rank, *config);
    (*comm)->unfinished = [created = *comm] {
      if (!created->peers->tryToConnect())
        return false;
      created->buffers.initialize();
      logLaunch({created, {}}, created->buffers.getBytes());
      return true;
    };
    group.hasInitialization = group.depth > 0;
    return group.depth > 0 ? ncclSuccess : ncclInProgress;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
  *asyncError = answer(__func__, [&] {
    require(comm, "the communicator is null");
    if (comm->unfinished && comm->unfinished())
      comm->unfinished = nullptr;
    if (comm->peers->lostPeer)
      return ncclRemoteError;
    return comm->unfinished ? ncclInProgress : ncclSuccess;
  });
  if (*asyncError == ncclInProgress)
    yieldToPeers();
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return answer(__func__, [&] {
    requireReady(comm);
    comm->isFinalized = true;
    comm->unfinished = [comm] { return comm->lastExchange.poll(); };
    return ncclInProgress;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm)
    serveAlways([&] {
      comm->peers->leave();
      delete comm;
    });
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const bool isClean = !comm || serveUntil(__func__, [&] {
    require(!comm->unfinished, "the communicator's last call is still in progress");
    return comm->lastExchange.poll();
  });
  return isClean ? ncclCommAbort(comm) : kViolated;
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const ncclResult_t result = answer(__func__, endGroup);
  if (result == kViolated)
    group = {};
  return result;
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return exchange(__func__, comm, stream, [&] {
    Operation operation = makeTransfer(count, datatype, peer, comm);
    operation.source = checkBuffer<const std::byte>(sendbuff, count, datatype, comm);
    operation.sends = true;
    return operation;
  });
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return exchange(__func__, comm, stream, [&] {
    Operation operation = makeTransfer(count, datatype, peer, comm);
    operation.destination = checkBuffer<std::byte>(recvbuff, count, datatype, comm);
    return operation;
  });
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
  return exchange(__func__, comm, stream, [&] {
    return makeCollective(Signature::AllGather, sendbuff, recvbuff, sendcount, datatype, ncclSum,
                          comm);
  });
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return exchange(__func__, comm, stream, [&] {
    return makeCollective(Signature::ReduceScatter, sendbuff, recvbuff, recvcount, datatype, op,
                          comm);
  });
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
  return exchange(__func__, comm, stream, [&] {
    return makeCollective(Signature::AllReduce, sendbuff, recvbuff, count, datatype, op, comm);
  });
}
