// Each rank of a collective hands every other the elements that it needs, and works out its own
// result. The order of a sum depends on nothing but the call, so all ranks get the same bits.

#include "Exchange.h"

#include "Emulation/Machine.h"

#include <algorithm>
#include <utility>

namespace graft::runtime::cuda::emulation {
namespace {

constexpr std::array<const char *, 4> kNames = {"transfer", "all-gather", "reduce-scatter",
                                                "all-reduce"};

std::string describe(const Signature &signature) {
  std::string text =
      Error(kNames[signature.kind], " of ", signature.count, " elements of type ", signature.type)
          .what();
  if (signature.kind != Signature::Transfer)
    text += Error(" with op ", signature.op, " in a group of ", signature.grouped).what();
  return text;
}

std::span<const std::byte> inputFor(const Operation &operation, int rank) {
  if (operation.signature.kind != Signature::ReduceScatter)
    return operation.source;
  const size_t partBytes = operation.destination.size();
  return operation.source.subspan(rank * partBytes, partBytes);
}

void writeResult(const Operation &operation, const std::vector<std::vector<std::byte>> &inputs) {
  const Signature &signature = operation.signature;
  if (signature.kind == Signature::ReduceScatter || signature.kind == Signature::AllReduce) {
    reduce({inputs.begin(), inputs.end()}, operation.destination,
           static_cast<ncclDataType_t>(signature.type), static_cast<ncclRedOp_t>(signature.op),
           operation.order);
    return;
  }
  auto place = operation.destination.begin();
  for (const std::vector<std::byte> &input : inputs)
    place = std::copy(input.begin(), input.end(), place);
}

} // namespace

const char *Operation::getName() const {
  if (isCollective())
    return kNames[signature.kind];
  return sends ? "send" : "receive";
}

Exchange::Exchange(std::shared_ptr<Peers> peers, std::vector<Operation> operations)
    : peers(std::move(peers)), operations(std::move(operations)) {
  const auto collectives = std::ranges::count_if(this->operations, &Operation::isCollective);
  for (Operation &operation : this->operations)
    if (operation.isCollective())
      operation.signature.grouped = static_cast<int32_t>(collectives);
}

Exchange::Progress Exchange::begin(const Operation &operation) {
  Progress progress{{}, std::vector<std::vector<std::byte>>(peers->size)};
  if (!operation.isCollective()) {
    if (operation.sends)
      peers->linkTo(operation.peer).post(Topic::Transfer, operation.signature, operation.source);
    progress.awaited = {operation.peer};
    return progress;
  }
  for (int rank = 0; rank < peers->size; ++rank) {
    const std::span<const std::byte> input = inputFor(operation, rank);
    if (rank == peers->rank) {
      progress.inputs[rank].assign(input.begin(), input.end());
    } else {
      peers->linkTo(rank).post(Topic::Collective, operation.signature, input);
      progress.awaited.push_back(rank);
    }
  }
  return progress;
}

bool Exchange::tryToReceive(const Operation &operation, int peer, Progress &progress) {
  Link &link = peers->linkTo(peer);
  if (operation.sends)
    return link.take(Topic::Receipt).has_value();

  std::optional<Message> message =
      link.take(operation.isCollective() ? Topic::Collective : Topic::Transfer);
  if (!message)
    return false;
  if (message->signature != operation.signature)
    throw Error("rank ", peers->rank, "'s ", describe(operation.signature), " meets rank ", peer,
                "'s ", describe(message->signature));
  progress.inputs[peer] = std::move(message->data);
  if (!operation.isCollective())
    link.post(Topic::Receipt);
  return true;
}

bool Exchange::attempt() {
  if (peers->hasLeft())
    return true;
  const auto now = std::chrono::steady_clock::now();
  if (!start) {
    start = now;
    for (const Operation &operation : operations)
      progresses.push_back(begin(operation));
  }
  // Only here, so that messages go to the operations in their order.
  peers->pump();

  bool isDone = true;
  for (size_t index = 0; index < operations.size(); ++index) {
    const Operation &operation = operations[index];
    Progress &progress = progresses[index];
    std::erase_if(progress.awaited,
                  [&](int peer) { return tryToReceive(operation, peer, progress); });
    if (progress.awaited.empty() && !progress.inputs.empty())
      writeResult(operation, std::exchange(progress.inputs, {}));

    for (const int peer : progress.awaited) {
      isDone = false;
      // As on a GPU, the stream goes on waiting, until the communicator is aborted.
      if (peers->linkTo(peer).hasLostPeer())
        peers->lostPeer = peer;
      if (std::chrono::duration<double>(now - *start).count() > deadlockSeconds())
        throw Error("a deadlock: rank ", peers->rank, "'s ", operation.getName(),
                    " was not met by rank ", peer, " in ", deadlockSeconds(), " s");
    }
  }
  return peers->flush() && isDone;
}

} // namespace graft::runtime::cuda::emulation
