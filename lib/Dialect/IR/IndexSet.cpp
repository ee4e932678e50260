#include "graft/Dialect/IndexSet.h"

#include "graft/Support/Layout.h"

#include "llvm/ADT/STLExtras.h"

using namespace graft;

int64_t IndexSet::size() const { return empty() ? 0 : countBelow(intervals.back().end); }

int64_t IndexSet::countBelow(int64_t index) const {
  int64_t count = 0;
  for (Interval interval : intervals)
    count += std::clamp(index, interval.begin, interval.end) - interval.begin;
  return count;
}

void IndexSet::insert(Interval interval) {
  if (interval.size() <= 0)
    return;
  // Most sets are built in ascending order.
  if (empty() || intervals.back().end < interval.begin) {
    intervals.push_back(interval);
    return;
  }
  if (intervals.back().begin <= interval.begin) {
    intervals.back().end = std::max(intervals.back().end, interval.end);
    return;
  }
  auto *first =
      llvm::partition_point(intervals, [&](Interval old) { return old.end < interval.begin; });
  auto *last = first;
  for (; last != intervals.end() && last->begin <= interval.end; ++last)
    interval = {.begin = std::min(interval.begin, last->begin),
                .end = std::max(interval.end, last->end)};
  intervals.insert(intervals.erase(first, last), interval);
}

IndexSet IndexSet::operator|(const IndexSet &other) const {
  IndexSet result = *this;
  for (Interval interval : other.intervals)
    result.insert(interval);
  return result;
}

IndexSet IndexSet::operator&(const IndexSet &other) const {
  IndexSet result;
  for (Interval own : intervals)
    for (Interval others : other.intervals)
      result.insert(
          {.begin = std::max(own.begin, others.begin), .end = std::min(own.end, others.end)});
  return result;
}

IndexSet IndexSet::operator-(const IndexSet &other) const {
  IndexSet result;
  for (Interval rest : intervals) {
    for (Interval removed : other.intervals) {
      result.insert({.begin = rest.begin, .end = std::min(rest.end, removed.begin)});
      rest.begin = std::max(rest.begin, removed.end);
    }
    result.insert(rest);
  }
  return result;
}

llvm::hash_code graft::hash_value(const Parts &parts) {
  llvm::SmallVector<int64_t, 16> bounds;
  for (const IndexSet &part : parts)
    for (Interval interval : part.getIntervals())
      bounds.append({interval.begin, interval.end});
  return llvm::hash_combine_range(bounds);
}

Parts graft::splitEvenly(int64_t extent, int64_t ranks, int64_t granularity) {
  int64_t units = ceilDiv(extent, granularity);
  auto boundary = [&](int64_t rank) {
    return std::min(extent, ceilDiv(units * rank, ranks) * granularity);
  };
  Parts parts;
  for (int64_t rank = 0; rank < ranks; ++rank)
    parts.emplace_back(boundary(rank), boundary(rank + 1));
  return parts;
}

IndexSet graft::findCovered(llvm::ArrayRef<IndexSet> parts) {
  IndexSet covered;
  for (const IndexSet &part : parts)
    for (Interval interval : part.getIntervals())
      covered.insert(interval);
  return covered;
}

IndexSet graft::findShared(llvm::ArrayRef<IndexSet> parts) {
  IndexSet covered;
  IndexSet shared;
  for (const IndexSet &part : parts) {
    if (const IndexSet both = covered & part; !both.empty())
      shared = shared | both;
    for (Interval interval : part.getIntervals())
      covered.insert(interval);
  }
  return shared;
}

IndexSet graft::findOwned(llvm::ArrayRef<IndexSet> parts, int64_t rank) {
  return parts[rank] - findCovered(parts.take_front(rank));
}
