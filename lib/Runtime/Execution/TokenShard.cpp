#include "graft/Runtime/TokenShard.h"

#include "graft/Support/Layout.h"

#include <algorithm>

namespace graft::runtime {

TokenShard::TokenShard(int64_t index, int64_t shards, int64_t tokenCapacity)
    : index(index), shards(shards), cutter(tokenCapacity / shards) {}

Interval TokenShard::rangeOf(int64_t tokens) const {
  const int64_t share = ceilDiv(tokens, shards);
  return {std::min(index * share, tokens), std::min((index + 1) * share, tokens)};
}

int64_t TokenShard::countBytes(const TensorType &type, int64_t tokens) const {
  if (!type.hasTokenDim())
    return type.bytes(0);
  return type.elements(type.isTokenShard() ? rangeOf(tokens).size() : tokens) *
         elementBytes(type.element);
}

Rows RowCutter::cut(const Rows &rows, Interval range) {
  if (range.size() == 0) {
    offsets.assign(1, 0);
    return {offsets, {}, 0};
  }
  const auto first = std::ranges::upper_bound(rows.offsets, range.begin) - 1;
  offsets.clear();
  for (auto start = first; *start < range.end; ++start)
    offsets.push_back(*start - range.begin);
  offsets.push_back(range.size());
  return {offsets, rows.randomKeys.subspan(first - rows.offsets.begin(), offsets.size() - 1),
          std::min(rows.supervisedBound, range.size())};
}

} // namespace graft::runtime
