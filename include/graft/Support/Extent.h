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
  /// The micro-batch's tokens, or under context parallelism this rank's consecutive part of them.
  Tokens,
  /// Those of them that have a label.
  Selected,
  /// A row for each expert that a token has chosen, sorted by expert.
  Routed,
  /// The routed rows, of all expert-parallel ranks, that have chosen this rank's experts.
  Received,
  /// The tokens of all context-parallel ranks: the whole micro-batch.
  Context
};

inline constexpr auto kExtentKinds =
    std::to_array<std::pair<std::string_view, ExtentKind>>({{"tokens", ExtentKind::Tokens},
                                                            {"selected", ExtentKind::Selected},
                                                            {"routed", ExtentKind::Routed},
                                                            {"received", ExtentKind::Received},
                                                            {"context", ExtentKind::Context}});

/// Bounds the rows for each token, so that byte arithmetic stays inside 64 bits.
inline constexpr int64_t kMaxExtentFactor = kMaxTokenCapacity;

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
  /// Its rows for each of the rank's tokens. For received rows and the context, that is the mean
  /// over the ranks.
  int64_t factor = 1;
  /// Only for received rows: the most for each token of the capacity, whatever the tokens choose,
  /// and the routing that counts them.
  int64_t maxFactor = 0;
  int64_t site = 0;

  bool operator==(const Extent &) const = default;

  bool isShare() const { return shares > 1; }
  /// Whether it is known where its sequences start.
  bool hasRows() const { return kind == ExtentKind::Tokens || kind == ExtentKind::Context; }
  bool hasFactor() const { return isSortedByExpert() || kind == ExtentKind::Context; }
  bool isSortedByExpert() const {
    return kind == ExtentKind::Routed || kind == ExtentKind::Received;
  }
  Extent withTile(int64_t length) const { return {kind, shares, length, factor, maxFactor, site}; }
  Extent withoutTile() const { return withTile(0); }
  Extent whole() const { return {kind, 1, 0, factor, maxFactor, site}; }

  /// The longest that it gets, in micro-batches of at most `tokenCapacity` tokens.
  int64_t capacity(int64_t tokenCapacity) const {
    const int64_t share = ceilDiv(tokenCapacity * std::max(factor, maxFactor), shares);
    return tile != 0 ? std::min(tile, share) : share;
  }

  /// Such as `tokens`, `routed*8`, or `selected/2[64]` for a tile of 64 of one of two shares.
  std::string str() const {
    std::string text(nameOf(kind));
    if (factor != 1)
      text.append("*").append(std::to_string(factor));
    if (kind == ExtentKind::Received)
      text.append("@").append(std::to_string(site));
    if (isShare())
      text.append("/").append(std::to_string(shares));
    if (tile != 0)
      text.append("[").append(std::to_string(tile)).append("]");
    return text;
  }
};

} // namespace graft

#endif // GRAFT_SUPPORT_EXTENT_H
