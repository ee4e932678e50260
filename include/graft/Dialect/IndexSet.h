#ifndef GRAFT_DIALECT_INDEXSET_H
#define GRAFT_DIALECT_INDEXSET_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace graft {

/// The indices from `begin` up to, but not including, `end`.
struct Interval {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  bool operator==(const Interval &) const = default;
};

/// A set of indices along one dim, as ascending intervals with gaps between them.
class IndexSet {
public:
  IndexSet() = default;
  IndexSet(int64_t begin, int64_t end) { insert({.begin = begin, .end = end}); }

  llvm::ArrayRef<Interval> getIntervals() const { return intervals; }
  bool empty() const { return intervals.empty(); }
  /// The lowest index. The set must not be empty.
  int64_t front() const { return intervals.front().begin; }
  int64_t size() const;
  /// How many of the indices are below `index`: its place in a tensor that holds this set.
  int64_t countBelow(int64_t index) const;
  bool contains(const IndexSet &other) const { return (other - *this).empty(); }

  void insert(Interval interval);

  IndexSet operator|(const IndexSet &other) const;
  IndexSet operator&(const IndexSet &other) const;
  IndexSet operator-(const IndexSet &other) const;
  bool operator==(const IndexSet &) const = default;

private:
  llvm::SmallVector<Interval, 1> intervals;
};

/// The indices that each rank holds.
using Parts = llvm::SmallVector<IndexSet, 8>;

// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks it up by this name.
llvm::hash_code hash_value(const Parts &parts);

/// Consecutive parts, whose sizes are as equal as multiples of `granularity` allow.
Parts splitEvenly(int64_t extent, int64_t ranks, int64_t granularity);

/// The indices that some rank holds.
IndexSet findCovered(llvm::ArrayRef<IndexSet> parts);
/// The indices that several ranks hold.
IndexSet findShared(llvm::ArrayRef<IndexSet> parts);
/// The indices that no rank before `rank` holds too.
IndexSet findOwned(llvm::ArrayRef<IndexSet> parts, int64_t rank);

} // namespace graft

#endif // GRAFT_DIALECT_INDEXSET_H
