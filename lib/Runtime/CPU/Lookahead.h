// Lists memory that a kernel will need next, for its matmuls to fetch while they compute.
//
// A core has only a dozen misses in flight, so fetching a whole block at once stalls it as long as
// reading the block would. Between the steps of a matmul, the same fetches are free.

#ifndef GRAFT_LIB_RUNTIME_CPU_LOOKAHEAD_H
#define GRAFT_LIB_RUNTIME_CPU_LOOKAHEAD_H

#include "Elements.h"

#include <utility>

namespace graft::runtime::cpu {

class Lookahead {
public:
  /// `pace` is the pieces to fetch at a time.
  explicit Lookahead(int64_t pace = 1) : list{pieces.data(), pieces.data(), pace} {}
  Lookahead(const Lookahead &) = delete;
  Lookahead &operator=(const Lookahead &) = delete;

  /// The memory need not exist. Rows that the list has no room for are left out.
  void add(const std::byte *start, int64_t rows, int64_t strideBytes, int64_t bytes) {
    if (bytes == strideBytes)
      bytes *= std::exchange(rows, 1);
    const std::byte **end = list.end;
    for (; rows > 0 && (pieces.end() - end) * kFetchBytes >= bytes; --rows, start += strideBytes)
      for (int64_t offset = 0; offset < bytes; offset += kFetchBytes)
        *end++ = start + offset;
    list.end = end;
  }
  /// Adds `count` elements of each row, unless `first` is null.
  void addRows(Elements first, int64_t rows, int64_t stride, int64_t count) {
    if (first)
      add(first.data, rows, stride * first.bytes(), count * first.bytes());
  }

  void clear() { list.next = list.end = pieces.data(); }
  Fetches *fetches() { return &list; }

private:
  std::array<const std::byte *, 1024> pieces;
  Fetches list;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_LOOKAHEAD_H
