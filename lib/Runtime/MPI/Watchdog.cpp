#include "Watchdog.h"

#include "IO/File.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include <unistd.h>

namespace graft::runtime::mpi {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kTag = static_cast<int>(Tag::Watchdog);
/// Short, since mpirun kills the other ranks a second after one has died.
constexpr auto kTick = 50ms;
constexpr double kMaxTickSeconds = 0.5;
constexpr double kHeartbeatSeconds = 0.2;
/// MPI's own start and end show no progress, and are slow on a busy machine.
constexpr double kMinSetupSeconds = 30;
/// How long the judge waits to see whether all ranks find the same bad input.
constexpr double kAgreementSeconds = 2;
constexpr double kVerdictSeconds = 5;
/// Long enough for all ranks to stop reading each other's memory before any of it goes.
constexpr auto kLinger = 200ms;

template <typename... Parts> Failure failureOf(const Parts &...parts) {
  return {Error(parts...).what()};
}

Failure blame(int rank, const Failure &failure) {
  return {"rank " + std::to_string(rank) + ": " + failure.cause, failure.status};
}

} // namespace

Watchdog::Watchdog(SharedState &shared, double timeoutSeconds, FailureHandler handler)
    : shared(shared), timeoutSeconds(timeoutSeconds), handler(std::move(handler)),
      launcher(::getppid()), thread([this] { run(); }) {}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex);
    phase = Phase::Stopped;
  }
  stopped.notify_one();
  thread.join();
}

void Watchdog::connect(int ownRank, int size, std::map<int, pid_t> watched) {
  const std::scoped_lock lock(mutex);
  rank = ownRank;
  processes = std::move(watched);
  peers.resize(size);
  for (Peer &peer : peers)
    peer.heardAt = peer.progressedAt = now;
  reachedAt = now;
  phase = Phase::Connected;
}

void Watchdog::disconnect(Engine &engine) {
  {
    const std::scoped_lock lock(mutex);
    reachedAt = now;
    phase = Phase::Finishing;
  }
  // The thread now leaves `peers` alone, and bounds these waits.
  static constexpr Signal kFarewell{.kind = Signal::Kind::Farewell};
  Messages farewells(engine, std::ssize(peers), 0);
  for (int peer = 0; peer < std::ssize(peers); ++peer)
    if (tradesHeartbeatsWith(peer))
      farewells.send(peer, kTag, reinterpret_cast<const std::byte *>(&kFarewell), sizeof(Signal));
  engine.add(farewells);
  for (int peer = 0; peer < std::ssize(peers); ++peer)
    if (tradesHeartbeatsWith(peer) && !peers[peer].hasSaidFarewell)
      awaitFarewell(peer, engine);
  engine.wait(farewells);
  for (Peer &peer : peers)
    check(MPI_Wait(&peer.sending, MPI_STATUS_IGNORE));
}

void Watchdog::awaitFarewell(int peer, Engine &engine) const {
  Messages inbox(engine, 1, 0);
  for (Message message; message.signal.kind != Signal::Kind::Farewell;) {
    inbox.receive(peer, kTag, reinterpret_cast<std::byte *>(&message), sizeof(message));
    engine.add(inbox);
    engine.wait(inbox);
    if (message.signal.kind == Signal::Kind::Verdict)
      leave(message.signal.status);
  }
}

void Watchdog::fail(const Failure &failure) {
  {
    const std::scoped_lock lock(mutex);
    if (phase != Phase::Connected)
      giveUp(failure);
    ownFailure = failure;
  }
  while (true)
    std::this_thread::sleep_for(1s);
}

void Watchdog::run() {
  std::unique_lock lock(mutex);
  Clock::time_point last = Clock::now();
  while (!stopped.wait_for(lock, kTick, [&] { return phase == Phase::Stopped; })) {
    const Clock::time_point time = Clock::now();
    now += std::min(std::chrono::duration<double>(time - last).count(), kMaxTickSeconds);
    last = time;
    try {
      tick();
    } catch (...) {
      giveUp(blame(rank, describeFailure(std::current_exception())));
    }
  }
}

void Watchdog::tick() {
  if (::getppid() != launcher)
    giveUp(blame(rank, failureOf("its launcher has died")));
  if (phase != Phase::Connected) {
    const double limit = std::max(timeoutSeconds, kMinSetupSeconds);
    if (now - reachedAt > limit)
      giveUp(failureOf("the ranks did not all ", phase == Phase::Starting ? "start" : "finish",
                       " within ", limit, " seconds"));
    return;
  }

  const std::unique_lock lock(shared.mutex, kTick);
  if (!lock.owns_lock()) {
    if (now - reachedAt > timeoutSeconds + kVerdictSeconds)
      giveUp(blame(rank, failureOf("stalled inside MPI for ", timeoutSeconds, " seconds")));
    return;
  }
  reachedAt = now;
  hear(rank, {.isWaiting = shared.isWaiting, .progress = shared.progress + countFileOperations()});
  readInbox();
  sendHeartbeats();
  checkProcesses();
  if (ownFailure)
    accuse(rank, *ownFailure);
  checkDeadlines();
  judge();
}

void Watchdog::hear(int peer, const Signal &signal) {
  Peer &known = peers[peer];
  if (signal.progress != known.lastHeard.progress)
    known.progressedAt = now;
  known.lastHeard = signal;
  known.heardAt = now;
  known.hasSaidFarewell = signal.kind == Signal::Kind::Farewell;
}

void Watchdog::readInbox() {
  // A probe that finds nothing may yet have brought something in, so it takes two in a row.
  for (int misses = 0; misses < 2;) {
    int isPresent = 0;
    MPI_Status status;
    check(MPI_Iprobe(MPI_ANY_SOURCE, kTag, MPI_COMM_WORLD, &isPresent, &status));
    misses = isPresent != 0 ? 0 : misses + 1;
    if (isPresent == 0)
      continue;
    Message message;
    check(MPI_Recv(&message, sizeof(message), MPI_BYTE, status.MPI_SOURCE, kTag, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE));
    const Signal &signal = message.signal;
    if (signal.kind == Signal::Kind::Verdict)
      leave(signal.status);
    if (signal.kind != Signal::Kind::Charge) {
      hear(status.MPI_SOURCE, signal);
      continue;
    }
    if (charges.empty())
      firstChargeAt = now;
    charges.push_back({signal.culprit, {message.cause.data(), signal.status}});
  }
}

void Watchdog::sendHeartbeats() {
  if (now < nextHeartbeatAt)
    return;
  nextHeartbeatAt = now + kHeartbeatSeconds;
  for (int index = 0; index < std::ssize(peers); ++index) {
    if (!tradesHeartbeatsWith(index))
      continue;
    Peer &peer = peers[index];
    int isSent = 0;
    check(MPI_Test(&peer.sending, &isSent, MPI_STATUS_IGNORE));
    if (isSent == 0)
      continue;
    peer.outgoing = peers[rank].lastHeard;
    check(MPI_Isend(&peer.outgoing, sizeof(Signal), MPI_BYTE, index, kTag, MPI_COMM_WORLD,
                    &peer.sending));
  }
}

void Watchdog::checkProcesses() {
  for (const auto &[peer, process] : processes)
    if (::kill(process, 0) != 0 && errno == ESRCH)
      accuse(peer, failureOf("its process died; it crashed, or was killed, perhaps for memory"));
}

void Watchdog::checkDeadlines() {
  const auto isOverdue = [&](double time) { return now - time > timeoutSeconds; };
  // Of the ranks that wait for each other, the one to blame is the one that is not waiting.
  const int watched = rank == 0 ? static_cast<int>(peers.size()) : 1;
  for (int index = 0; index < watched; ++index)
    if (isOverdue(peers[index].heardAt))
      accuse(index, failureOf("stalled: it has not answered for ", timeoutSeconds, " seconds"));
  if (rank != 0)
    return;
  // Its last progress may be a little older than its last answer, so give silence time to show.
  for (int index = 0; index < watched; ++index)
    if (!peers[index].lastHeard.isWaiting && isOverdue(peers[index].progressedAt + 1))
      accuse(index, failureOf("stalled: it has made no progress for ", timeoutSeconds, " seconds"));
  const auto isStuck = [&](const Peer &peer) { return isOverdue(peer.progressedAt + 2); };
  if (std::ranges::all_of(peers, isStuck))
    accuse(0, failureOf("all ranks have waited for each other for ", timeoutSeconds, " seconds"));
}

void Watchdog::accuse(int culprit, const Failure &failure) {
  if (std::exchange(hasAccused, true))
    return;
  charge.signal = {.kind = Signal::Kind::Charge, .culprit = culprit, .status = failure.status};
  failure.cause.copy(charge.cause.data(), charge.cause.size() - 1);
  if (charges.empty())
    firstChargeAt = now;
  charges.push_back({culprit, {charge.cause.data(), failure.status}});
  if (const int judgeRank = culprit == 0 && rank != 0 ? 1 : 0; judgeRank != rank)
    post(judgeRank, charge);
}

void Watchdog::judge() {
  if (charges.empty())
    return;
  const Charge &first = charges.front();
  const double waited = now - firstChargeAt;
  if (rank == 0 && first.failure.status == kBadInput) {
    if (std::ranges::count(charges, first.failure, &Charge::failure) == std::ssize(peers))
      announce(first.failure);
    if (waited < kAgreementSeconds && charges.size() < peers.size())
      return;
  }
  // The delay grows with the rank, so that the first to give up tells the rest.
  if (rank == 0 || (rank == 1 && first.culprit == 0) ||
      waited > kVerdictSeconds + std::min(rank * kHeartbeatSeconds, kVerdictSeconds))
    announce(blame(first.culprit, first.failure));
}

void Watchdog::post(int peer, const Message &message) const {
  // The peer may be dead. Then it needs no message, so errors are of no interest.
  MPI_Request request = MPI_REQUEST_NULL;
  const int bytes = message.signal.kind == Signal::Kind::Charge ? sizeof(Message) : sizeof(Signal);
  if (MPI_Isend(&message, bytes, MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &request) == MPI_SUCCESS)
    MPI_Request_free(&request);
}

void Watchdog::announce(const Failure &failure) {
  handler.report(failure.cause);
  verdict.signal = {.kind = Signal::Kind::Verdict, .status = failure.status};
  for (int peer = 0; peer < std::ssize(peers); ++peer)
    if (peer != rank)
      post(peer, verdict);
  leave(failure.status);
}

/// MPI's mutex stays locked, which holds the working thread.
void Watchdog::leave(int status) const {
  shared.hasFailed = true;
  std::this_thread::sleep_for(kLinger);
  handler.exit(status);
  std::terminate();
}

void Watchdog::giveUp(const Failure &failure) const {
  handler.report(failure.cause);
  leave(failure.status);
}

} // namespace graft::runtime::mpi
