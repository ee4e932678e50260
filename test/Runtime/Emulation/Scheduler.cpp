// Clusters, which are mostly single blocks, run one after another. Each warp runs as far as it can,
// up to a barrier, before the next one starts, and so does each lane up to a meeting of its warp.
// Their order is forwards or backwards, and opposite in neighbouring clusters, so either side of a
// race comes first.
//
// A thread keeps a fiber only while it waits: one that ends hands its fiber to the next.

#include "Scheduler.h"

#include "Fiber.h"
#include "Machine.h"
#include "Memory.h"
#include "PlantedFault.h"
#include "Signals.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <vector>

namespace graft::runtime::cuda::emulation {
namespace {

constexpr size_t kSharedAlignment = 16;

struct AsyncCopy {
  std::byte *destination;
  std::array<std::byte, 16> data;
  size_t bytes;
  size_t group;
};

struct Block {
  Pages sharedPages{kMaxHopperSharedBytes + GuardedBytes::kMargin};
  std::optional<GuardedBytes> shared;
  uint3 index{};
  int runningThreads = 0;
  int threadsAtBarrier = 0;
  int barrierLine = 0;
  int tiles = 0;
  std::array<Gathering, 16> gatherings;
};

struct Thread {
  Block *block;
  uint3 index;
  int lane;
  Fiber *fiber;
  // The meeting of its warp that it waits at.
  unsigned mask;
  Combine combine;
  /// What it waits for, if it is among its warp's `polling`.
  const std::function<bool()> *isOver;

  BackgroundWork background;
  std::vector<AsyncCopy> copies;
  size_t committedGroups;
};

/// The masks have a bit for each lane.
struct Warp {
  std::array<Thread, kLanes> threads;
  std::array<void *, kLanes> records;
  unsigned present;
  unsigned ready;
  unsigned meeting;
  unsigned polling;
};

/// Even, odd, odd, even, ...: it has no period, so no loop keeps in step with it.
bool hasOddBits(uint64_t count) { return std::popcount(count) % 2 == 1; }

uint3 unflatten(uint64_t index, dim3 shape) {
  return {static_cast<unsigned>(index % shape.x), static_cast<unsigned>(index / shape.x % shape.y),
          static_cast<unsigned>(index / shape.x / shape.y)};
}

std::ostream &operator<<(std::ostream &out, uint3 index) {
  return out << '(' << index.x << ", " << index.y << ", " << index.z << ')';
}

/// Lets a test see that the blocks of a persistent kernel went round their loops. Other kernels
/// count no tiles.
void logTiles(const Grid &grid, const std::vector<int> &tilesOfBlocks) {
  const char *path = std::getenv("GRAFT_EMULATED_TILE_LOG");
  if (path != nullptr && std::ranges::max(tilesOfBlocks) > 0)
    std::ofstream(path, std::ios::app)
        << tilesOfBlocks.size() << ' ' << std::ranges::min(tilesOfBlocks) << ' '
        << describeCode(grid.kernel) << '\n';
}

class Scheduler {
public:
  void run(const Grid &launched);
  [[noreturn]] void fail(const char *cause);
  void meetBlock(int line);
  void meetWarp(unsigned mask, void *record, Combine combine);
  void waitUntil(const std::function<bool()> &isOver);

  Thread *current = nullptr;
  /// The running cluster.
  std::span<Block> blocks;
  Gathering gathering;
  int threadCount = 0;

private:
  void arrangeThreads();
  void runCluster(uint64_t firstBlock);
  void startPhase();
  bool wakeThreads();
  bool findReadyWarp();
  Thread *pickNext();
  Fiber &fiberOfCurrent();
  void wait();
  [[noreturn]] void serveThreads();

  const Grid *grid = nullptr;
  std::string failure;
  std::array<Block, kMaxClusterBlocks> allBlocks;
  Fiber host;
  std::deque<Fiber> fibers;
  std::vector<Fiber *> idleFibers;

  std::array<Warp, kMaxClusterBlocks * kMaxBlockThreads / kLanes> warps{};
  int warpCount = 0;
  uint64_t launches = 0;
  bool startsBackwards = false;

  // In a phase, each warp has one turn.
  uint64_t phase = 0;
  bool isBackwards = false;
  Warp *warp = nullptr;
  int warpsLeft = 0;
};

Scheduler *scheduler = nullptr;
thread_local bool isRunning = false;

void Scheduler::run(const Grid &launched) {
  grid = &launched;
  gridDim = grid->blocks;
  blockDim = grid->threads;
  blocks = std::span(allBlocks).first(grid->clusterBlocks);
  for (Block &block : blocks)
    block.shared.emplace(block.sharedPages, grid->sharedBytes, kSharedAlignment);
  arrangeThreads();

  const uint64_t clusters = uint64_t{gridDim.x} * gridDim.y * gridDim.z / blocks.size();
  const bool fromLast = hasOddBits(launches++);
  startsBackwards = fromLast;
  failure.clear();
  std::vector<int> tilesOfBlocks;
  isRunning = true;
  for (uint64_t cluster = 0; cluster < clusters && failure.empty(); ++cluster) {
    startsBackwards = !startsBackwards;
    runCluster((fromLast ? clusters - 1 - cluster : cluster) * blocks.size());
    for (const Block &block : blocks)
      tilesOfBlocks.push_back(block.tiles);
  }
  isRunning = false;
  logTiles(launched, tilesOfBlocks);

  for (const Block &block : blocks)
    if (failure.empty() && !block.shared->hasIntactMargins())
      failure = "a write out of bounds of shared memory";
  if (failure.empty() && !areMarginsIntact())
    failure = "a write out of bounds of an allocation";
  if (failure.empty())
    return;
  // Some have stopped in the middle of the kernel.
  idleFibers.clear();
  fibers.clear();
  throw Error(failure, ", in the kernel at ", describeCode(grid->kernel));
}

void Scheduler::arrangeThreads() {
  threadCount = static_cast<int>(blockDim.x * blockDim.y * blockDim.z);
  const int blockWarps = (threadCount + kLanes - 1) / kLanes;
  warpCount = 0;
  for (Warp &each : warps)
    each.present = each.meeting = each.polling = 0;
  for (Block &block : blocks) {
    for (int index = 0; index < threadCount; ++index) {
      Warp &owner = warps[warpCount + index / kLanes];
      Thread &thread = owner.threads[index % kLanes];
      thread.block = &block;
      thread.index = unflatten(index, blockDim);
      thread.lane = index % kLanes;
      thread.fiber = nullptr;
      thread.background = {};
      owner.present |= 1U << thread.lane;
    }
    warpCount += blockWarps;
  }
}

void Scheduler::runCluster(uint64_t firstBlock) {
  for (Block &block : blocks) {
    poison(block.shared->bytes().data(), block.shared->bytes().size());
    block.index = unflatten(firstBlock++, gridDim);
    block.runningThreads = threadCount;
    block.threadsAtBarrier = 0;
    block.tiles = 0;
    block.gatherings = {};
  }
  gathering = {};
  for (Warp &each : std::span(warps).first(warpCount))
    each.ready = each.present;
  phase = 0;
  startPhase();
  pickNext();
  host.switchTo(fiberOfCurrent());
}

void Scheduler::startPhase() {
  isBackwards = startsBackwards != hasOddBits(phase++);
  warp = &warps[isBackwards ? warpCount - 1 : 0];
  warpsLeft = warpCount - 1;
}

/// Returns whether any wait is over.
bool Scheduler::wakeThreads() {
  bool isAnyReady = false;
  for (Warp &each : std::span(warps).first(warpCount)) {
    if (each.threads[0].block->threadsAtBarrier == threadCount)
      each.ready = each.present;
    for (unsigned left = each.polling; left != 0; left &= left - 1)
      if (const int lane = std::countr_zero(left); (*each.threads[lane].isOver)())
        each.ready |= 1U << lane;
    each.polling &= ~each.ready;
    isAnyReady |= each.ready != 0;
  }
  for (Block &block : blocks)
    block.threadsAtBarrier %= threadCount;
  return isAnyReady;
}

/// False at the end of the cluster.
bool Scheduler::findReadyWarp() {
  while (warp->ready == 0) {
    if (warp->meeting != 0 && warp->polling == 0)
      fail("a divergent warp: not all lanes of a mask come to the same shuffle, vote or barrier");
    if (warpsLeft-- > 0)
      warp += isBackwards ? -1 : 1;
    else if (wakeThreads())
      startPhase();
    else if (std::ranges::any_of(warps, &Warp::polling))
      fail("a deadlock: threads wait at a barrier that nothing completes");
    else if (std::ranges::any_of(blocks, &Block::threadsAtBarrier))
      fail("a divergent barrier: some threads end while others wait at __syncthreads");
    else
      return false;
  }
  return true;
}

/// Makes the next thread the current one. Null at the end of the cluster.
Thread *Scheduler::pickNext() {
  if (!findReadyWarp())
    return nullptr;
  const int lane =
      isBackwards ? kLanes - 1 - std::countl_zero(warp->ready) : std::countr_zero(warp->ready);
  warp->ready &= ~(1U << lane);
  current = &warp->threads[lane];
  threadIdx = current->index;
  blockIdx = current->block->index;
  return current;
}

Fiber &Scheduler::fiberOfCurrent() {
  if (!current->fiber) {
    if (idleFibers.empty())
      idleFibers.push_back(&fibers.emplace_back([] { scheduler->serveThreads(); }));
    current->fiber = idleFibers.back();
    idleFibers.pop_back();
  }
  return *current->fiber;
}

void Scheduler::wait() {
  Thread *waiting = current;
  if (pickNext() != waiting)
    waiting->fiber->switchTo(fiberOfCurrent());
}

void Scheduler::serveThreads() {
  Fiber *self = current->fiber;
  while (true) {
    current->copies.clear();
    if (SecondTileFault *fault = SecondTileFault::ofThread())
      fault->noteThreadStart();
    grid->runThread();
    if (!current->background.isDone())
      fail("a thread ends before its matmuls or bulk stores do");
    --current->block->runningThreads;
    current->fiber = nullptr;

    Thread *next = pickNext();
    if (next && !next->fiber) {
      next->fiber = self;
    } else {
      idleFibers.push_back(self);
      self->switchTo(next ? *next->fiber : host);
    }
  }
}

void Scheduler::fail(const char *cause) {
  {
    std::ostringstream text;
    text << cause << ", in thread " << threadIdx << " of block " << blockIdx;
    failure = text.str();
  }
  Fiber().switchTo(host);
  __builtin_unreachable();
}

void Scheduler::meetBlock(int line) {
  Block &block = *current->block;
  if (block.threadsAtBarrier++ > 0 && line != block.barrierLine)
    fail("a divergent barrier: threads wait at different calls of __syncthreads");
  block.barrierLine = line;
  wait();
}

void Scheduler::waitUntil(const std::function<bool()> &isOver) {
  current->isOver = &isOver;
  warp->polling |= 1U << current->lane;
  wait();
}

void Scheduler::meetWarp(unsigned mask, void *record, Combine combine) {
  mask &= warp->present;
  const unsigned self = 1U << current->lane;
  if ((mask & self) == 0)
    fail("a lane is not in its own mask");
  current->mask = mask;
  current->combine = combine;
  warp->records[current->lane] = record;
  warp->meeting |= self;

  if ((warp->meeting & mask) == mask) {
    std::array<void *, kLanes> records{};
    bool isSameMeeting = true;
    for (unsigned left = mask; left != 0; left &= left - 1) {
      const Thread &other = warp->threads[std::countr_zero(left)];
      isSameMeeting &= other.mask == mask && other.combine == combine;
      records[other.lane] = warp->records[other.lane];
    }
    // Lanes that wait at another meeting may still come to this one.
    if (isSameMeeting) {
      combine(records.data());
      warp->meeting &= ~mask;
      warp->ready |= mask;
    }
  }
  wait();
}

struct Exchange {
  const void *mine;
  size_t bytes;
  void *all;

  static void combine(void *const *records) {
    const auto &first = *static_cast<Exchange *>(records[0]);
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto *other = static_cast<Exchange *>(records[lane]);
      if (!other || other->bytes != first.bytes)
        failKernel("a divergent warp: not all 32 lanes come to the same exchange");
      std::memcpy(static_cast<std::byte *>(first.all) + lane * first.bytes, other->mine,
                  first.bytes);
    }
    for (int lane = 1; lane < kLanes; ++lane)
      std::memcpy(static_cast<Exchange *>(records[lane])->all, first.all, kLanes * first.bytes);
  }
};

} // namespace

void runGrid(const Grid &grid) {
  if (!scheduler)
    scheduler = new Scheduler;
  scheduler->run(grid);
}

bool isInKernel() { return isRunning; }
void failKernel(const char *cause) { scheduler->fail(cause); }
void *sharedMemory() { return scheduler->current->block->shared->bytes().data(); }
int laneIndex() { return scheduler->current->lane; }
void countTile() { ++scheduler->current->block->tiles; }
void meetBlock(int line) { scheduler->meetBlock(line); }
void waitUntil(const std::function<bool()> &isOver) { scheduler->waitUntil(isOver); }
Gathering &blockGathering(int number) { return scheduler->current->block->gatherings[number]; }
Gathering &clusterGathering() { return scheduler->gathering; }
BackgroundWork &backgroundWork() { return scheduler->current->background; }

int countClusterThreads() {
  return static_cast<int>(scheduler->blocks.size()) * scheduler->threadCount;
}

void *sharedMemoryOf(int block) {
  if (block >= std::ssize(scheduler->blocks) || scheduler->blocks[block].runningThreads == 0)
    failKernel("an access to the shared memory of a block that is not running");
  return scheduler->blocks[block].shared->bytes().data();
}

bool isInSharedMemory(const void *address, size_t bytes) {
  return scheduler->current->block->shared->contains(address, bytes);
}

void meetWarp(unsigned mask, void *record, Combine combine) {
  scheduler->meetWarp(mask, record, combine);
}

void warpExchange(const void *mine, size_t bytes, void *all) {
  Exchange record{mine, bytes, all};
  meetWarp(kWholeWarp, &record, Exchange::combine);
}

void startCopy(void *destination, const void *source, size_t bytes, size_t zeroBytes) {
  if ((bytes != 4 && bytes != 8 && bytes != 16) || zeroBytes > bytes)
    failKernel("an asynchronous copy that is not of 4, 8 or 16 bytes");
  if ((reinterpret_cast<uintptr_t>(destination) | reinterpret_cast<uintptr_t>(source)) % bytes != 0)
    failKernel("a misaligned asynchronous copy");
  if (!isInSharedMemory(destination, bytes))
    failKernel("an asynchronous copy out of bounds of shared memory");

  Thread &thread = *scheduler->current;
  AsyncCopy copy{static_cast<std::byte *>(destination), {}, bytes, thread.committedGroups};
  if (zeroBytes < bytes)
    std::memcpy(copy.data.data(), source, bytes - zeroBytes);
  thread.copies.push_back(copy);
  poison(destination, bytes);
}

void commitCopies() { ++scheduler->current->committedGroups; }

void awaitCopies(size_t groupsLeft) {
  Thread &thread = *scheduler->current;
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group + groupsLeft < thread.committedGroups; ++copy)
    std::memcpy(copy->destination, copy->data.data(), copy->bytes);
  thread.copies.erase(thread.copies.begin(), copy);
}

} // namespace graft::runtime::cuda::emulation
