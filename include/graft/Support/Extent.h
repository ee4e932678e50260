// How long a tensor's dynamic dim is. The compiler sizes buffers by this, and the runtime counts by
// it.

#ifndef GRAFT_SUPPORT_EXTENT_H
#define GRAFT_SUPPORT_EXTENT_H

#include "graft/Support/Layout.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

namespace graft {

/// What a dynamic dim counts.
enum class ExtentKind : uint8_t {
  /// The micro-batch's tokens.
  Tokens,
  /// Those of them that have a label.
  Selected
};

inline constexpr std::array<std::pair<std::string_view, ExtentKind>, 2> kExtentKinds = {
    {{"tokens", ExtentKind::Tokens}, {"selected", ExtentKind::Selected}}};

constexpr std::string_view nameOf(ExtentKind kind) {
  return kExtentKinds[static_cast<size_t>(kind)].first;
}

/// All of a kind, or one rank's share of that, or one tile of either.
struct Extent {
  ExtentKind kind = ExtentKind::Tokens;
  /// The tensor-parallel ranks that divide it into equal shares, of which the last may be short.
  int64_t shares = 1;
  /// The length of a tile, or 0 outside a loop.
  int64_t tile = 0;

  bool operator==(const Extent &) const = default;

  bool isShare() const { return shares > 1; }
  Extent withoutTile() const { return {kind, shares}; }
  Extent whole() const { return {kind}; }

  /// The longest that it gets, in micro-batches of at most `tokenCapacity` tokens.
  int64_t capacity(int64_t tokenCapacity) const {
    const int64_t share = ceilDiv(tokenCapacity, shares);
    return tile != 0 ? std::min(tile, share) : share;
  }

  /// Such as `tokens`, or `selected/2[64]` for a tile of 64 of one of two shares.
  std::string str() const {
    std::string text(nameOf(kind));
    if (isShare())
      text.append("/").append(std::to_string(shares));
    if (tile != 0)
      text.append("[").append(std::to_string(tile)).append("]");
    return text;
  }
};

} // namespace graft

#endif // GRAFT_SUPPORT_EXTENT_H
