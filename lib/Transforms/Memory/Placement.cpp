// The best packing is NP-hard to find. This takes the buffers in some order and gives each the
// lowest place that is free. While the arena is well above the largest sum of live buffers, it
// tries again with those that stuck out moved ahead.

#include "Placement.h"

#include <numeric>

using namespace mlir;
using namespace graft;

/// A packing within one part in so many of the bound ends the search.
static constexpr int64_t kToleranceParts = 50;
/// Bounds the search's time: the rounds, and the pairs of buffers that all of them compare.
static constexpr int64_t kMaxRounds = 200;
static constexpr int64_t kMaxPairs = 200'000'000;

namespace {

struct Packing {
  /// By allocation.
  SmallVector<int64_t> offsets;
  int64_t arenaBytes = 0;
};

struct Placed {
  int64_t begin, end;
  Lifetime lifetime;
};

/// The buffers that have their places, by offset. Most live briefly, so there is also a list for
/// each window of time, which spares such a buffer a look at all the others.
class Arena {
public:
  int64_t findLowestOffset(const Allocation &allocation) const;
  void add(const Placed &buffer);

private:
  static constexpr int64_t kWindowInstructions = 256;

  std::vector<Placed> all;
  std::vector<std::vector<Placed>> windows;
};

} // namespace

int64_t Arena::findLowestOffset(const Allocation &allocation) const {
  const int64_t window = allocation.lifetime.first / kWindowInstructions;
  if (window >= std::ssize(windows))
    return 0;
  const bool isBrief = allocation.lifetime.last / kWindowInstructions == window;
  int64_t offset = 0;
  for (const Placed &other : isBrief ? windows[window] : all) {
    if (other.begin >= offset + allocation.bytes)
      break;
    if (other.lifetime.overlaps(allocation.lifetime))
      offset = std::max(offset, other.end);
  }
  return offset;
}

void Arena::add(const Placed &buffer) {
  auto addTo = [&](std::vector<Placed> &list) {
    auto isBelow = [&](const Placed &other) { return other.begin <= buffer.begin; };
    list.insert(llvm::partition_point(list, isBelow), buffer);
  };
  addTo(all);
  const int64_t last = buffer.lifetime.last / kWindowInstructions;
  windows.resize(std::max<size_t>(windows.size(), last + 1));
  for (int64_t window = buffer.lifetime.first / kWindowInstructions; window <= last; ++window)
    addTo(windows[window]);
}

/// No arena can be smaller. It stops counting above `kMaxArenaBytes`.
static int64_t measureLargestLiveSum(ArrayRef<Allocation> allocations) {
  SmallVector<std::pair<int64_t, int64_t>> changes;
  for (const Allocation &allocation : allocations) {
    changes.emplace_back(allocation.lifetime.first, allocation.bytes);
    changes.emplace_back(allocation.lifetime.last + 1, -allocation.bytes);
  }
  llvm::sort(changes);
  int64_t live = 0;
  int64_t largest = 0;
  for (auto [time, bytes] : changes) {
    live += bytes;
    largest = std::max(largest, live);
    if (largest > kMaxArenaBytes)
      break;
  }
  return largest;
}

static Packing pack(ArrayRef<Allocation> allocations, ArrayRef<size_t> order) {
  Packing packing{.offsets = SmallVector<int64_t>(allocations.size())};
  Arena arena;
  for (size_t index : order) {
    const Allocation &allocation = allocations[index];
    const int64_t offset = arena.findLowestOffset(allocation);
    packing.offsets[index] = offset;
    arena.add({.begin = offset, .end = offset + allocation.bytes, .lifetime = allocation.lifetime});
    packing.arenaBytes = std::max(packing.arenaBytes, offset + allocation.bytes);
    if (packing.arenaBytes > kMaxArenaBytes)
      break;
  }
  return packing;
}

/// Largest first, and longest-lived first. The second stacks saved values as they will be freed.
static std::array<SmallVector<size_t>, 2> listFirstOrders(ArrayRef<Allocation> allocations) {
  auto sortedBy = [&](auto priority) {
    SmallVector<size_t> order(allocations.size());
    std::iota(order.begin(), order.end(), 0);
    llvm::sort(order, [&](size_t a, size_t b) {
      return std::pair(priority(allocations[b]), a) < std::pair(priority(allocations[a]), b);
    });
    return order;
  };
  auto length = [](const Allocation &it) { return it.lifetime.last - it.lifetime.first; };
  return {sortedBy([&](const Allocation &it) { return std::pair(it.bytes, length(it)); }),
          sortedBy([&](const Allocation &it) { return std::pair(length(it), it.bytes); })};
}

/// Moves each buffer that ends above `limit` ahead of the one that it lies on.
static void promote(ArrayRef<Allocation> allocations, const Packing &packing, int64_t limit,
                    SmallVector<size_t> &order) {
  auto endOf = [&](size_t index) { return packing.offsets[index] + allocations[index].bytes; };
  for (auto *place = order.begin(); place != order.end(); ++place) {
    size_t index = *place;
    if (endOf(index) <= limit)
      continue;
    auto *support = std::find_if(order.begin(), place, [&](size_t other) {
      return endOf(other) == packing.offsets[index] &&
             allocations[other].lifetime.overlaps(allocations[index].lifetime);
    });
    std::rotate(support, place, place + 1);
  }
}

static int64_t searchOffsets(MutableArrayRef<Allocation> allocations) {
  int64_t bound = measureLargestLiveSum(allocations);
  if (bound > kMaxArenaBytes || allocations.empty())
    return bound;
  int64_t goal = bound + bound / kToleranceParts;
  int64_t count = std::ssize(allocations);
  int64_t rounds = std::clamp<int64_t>(kMaxPairs / (count * count), 2, kMaxRounds);

  std::array<SmallVector<size_t>, 2> orders = listFirstOrders(allocations);
  Packing best{.offsets = {}, .arenaBytes = std::numeric_limits<int64_t>::max()};
  for (int64_t round = 0; round < rounds && best.arenaBytes > goal; ++round) {
    SmallVector<size_t> &order = orders[round % orders.size()];
    Packing packing = pack(allocations, order);
    promote(allocations, packing, goal, order);
    if (packing.arenaBytes < best.arenaBytes)
      best = std::move(packing);
  }
  for (auto [allocation, offset] : llvm::zip(allocations, best.offsets))
    allocation.offsetBytes = offset;
  return best.arenaBytes;
}

int64_t Placer::assignOffsets(MutableArrayRef<Allocation> allocations) {
  std::vector<int64_t> problem;
  for (const Allocation &it : allocations)
    problem.insert(problem.end(), {it.bytes, it.lifetime.first, it.lifetime.last});
  std::unique_lock lock(mutex);
  Solution &solution = solutions[std::move(problem)];
  lock.unlock();

  std::call_once(solution.isFound, [&] {
    solution.allocations.assign(allocations.begin(), allocations.end());
    solution.arenaBytes = searchOffsets(solution.allocations);
  });
  for (auto [allocation, solved] : llvm::zip(allocations, solution.allocations))
    allocation.offsetBytes = solved.offsetBytes;
  return solution.arenaBytes;
}
