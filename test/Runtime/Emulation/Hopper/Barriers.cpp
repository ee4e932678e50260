// The rules are those of the PTX ISA's sections "mbarrier", "bar" and "barrier.cluster".

#include "CUDA/Hopper/Barriers.h"

#include <map>
#include <vector>

namespace graft::runtime::cuda {
namespace {

using namespace emulation;

/// What an initialized barrier holds. Its real state is kept aside.
constexpr uint64_t kInitialized = 0x6d62617272696572;
constexpr int kSignals = 16;

struct Landing {
  int bytes;
  std::function<void()> land;
};

struct BarrierState {
  int arrivals = 0;
  int missingArrivals = 0;
  /// Negative if bytes have come before they were announced.
  int missingBytes = 0;
  int parity = 0;
  std::vector<Landing> landings;

  void endPhaseIfComplete() {
    if (missingArrivals == 0 && missingBytes == 0) {
      missingArrivals = arrivals;
      parity ^= 1;
    }
  }
};

std::map<const hopper::Barrier *, BarrierState> &states() {
  static auto &all = *new std::map<const hopper::Barrier *, BarrierState>;
  return all;
}

BarrierState &stateOf(const hopper::Barrier &barrier) {
  if (barrier.state != kInitialized)
    failKernel("a barrier is used before it is initialized");
  return states()[&barrier];
}

void count(hopper::Barrier &barrier, int bytes) {
  BarrierState &state = stateOf(barrier);
  if (state.missingArrivals-- == 0)
    failKernel("a barrier gets more arrivals than a phase has");
  state.missingBytes += bytes;
  state.endPhaseIfComplete();
}

/// Returns the number of the round that the calling thread has joined.
uint64_t join(Gathering &gathering, int threads) {
  const uint64_t round = gathering.rounds;
  if (++gathering.threads == threads)
    gathering = {.threads = 0, .rounds = round + 1};
  return round;
}

void attend(Gathering &gathering, int threads) {
  const uint64_t round = join(gathering, threads);
  waitUntil([&] { return gathering.rounds != round; });
}

Gathering &findSignal(int number, int threads) {
  if (number < 1 || number >= kSignals || threads % kLanes != 0)
    failKernel("a numbered barrier must be one of 1 to 15, for whole warps");
  return blockGathering(number);
}

} // namespace

void emulation::landAt(hopper::Barrier &barrier, int bytes, std::function<void()> land) {
  stateOf(barrier).landings.push_back({bytes, std::move(land)});
}

void *emulation::placeInBlock(void *own, int block) {
  const ptrdiff_t offset = static_cast<std::byte *>(own) - static_cast<std::byte *>(sharedMemory());
  return static_cast<std::byte *>(sharedMemoryOf(block)) + offset;
}

uint32_t hopper::sharedAddress(const void *pointer) {
  if (!isInSharedMemory(pointer, 1))
    failKernel("an address outside shared memory is taken for one inside");
  return kSharedStart + static_cast<uint32_t>(static_cast<const std::byte *>(pointer) -
                                              static_cast<std::byte *>(emulation::sharedMemory()));
}

void hopper::initBarrier(Barrier &barrier, int arrivals) {
  barrier.state = kInitialized;
  states()[&barrier] = {arrivals, arrivals, 0, 0, {}};
}

void hopper::arrive(Barrier &barrier) {
  count(barrier, 0);
  // Whoever waited can now overwrite what this thread has released too early.
  waitUntil([] { return true; });
}

void hopper::arriveInBlock(Barrier &barrier, int block) {
  arrive(*static_cast<Barrier *>(placeInBlock(&barrier, block)));
}

void hopper::arriveExpecting(Barrier &barrier, int bytes) { count(barrier, bytes); }

void hopper::awaitPhase(Barrier &barrier, int parity) {
  BarrierState &state = stateOf(barrier);
  const auto isOver = [&] {
    if (state.parity != parity)
      return true;
    for (const Landing &landing : std::exchange(state.landings, {})) {
      landing.land();
      state.missingBytes -= landing.bytes;
      state.endPhaseIfComplete();
    }
    return state.parity != parity;
  };
  if (!isOver())
    waitUntil(isOver);
}

void hopper::awaitSignal(int number, int threads) { attend(findSignal(number, threads), threads); }
void hopper::sendSignal(int number, int threads) { join(findSignal(number, threads), threads); }
void hopper::syncCluster() { attend(clusterGathering(), countClusterThreads()); }

} // namespace graft::runtime::cuda
