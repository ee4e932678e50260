// The axes of a mesh, and their names in the IR and in programs.

#ifndef GRAFT_SUPPORT_AXIS_H
#define GRAFT_SUPPORT_AXIS_H

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace graft {

/// One axis, or the product of several. Ranks are numbered along the lowest bit first.
enum class Axis : uint8_t {
  None = 0,
  Tensor = 1,
  /// The data-parallel ranks that share out one copy of what ZeRO shards.
  DataShard = 2,
  /// The data-parallel ranks that hold the same shard.
  DataReplica = 4,
  Data = DataShard | DataReplica,
  Pipeline = 8,
  All = Tensor | Data | Pipeline
};

constexpr Axis operator|(Axis lhs, Axis rhs) {
  return static_cast<Axis>(static_cast<uint8_t>(lhs) | static_cast<uint8_t>(rhs));
}

constexpr Axis operator-(Axis lhs, Axis rhs) {
  return static_cast<Axis>(static_cast<uint8_t>(lhs) & ~static_cast<uint8_t>(rhs));
}

constexpr bool includes(Axis axis, Axis part) { return (axis | part) == axis; }

/// A product comes before its factors, so that it is printed by its own name.
inline constexpr std::array<std::pair<std::string_view, Axis>, 6> kAxisNames = {
    {{"all", Axis::All},
     {"pp", Axis::Pipeline},
     {"dp", Axis::Data},
     {"dp_replica", Axis::DataReplica},
     {"dp_shard", Axis::DataShard},
     {"tp", Axis::Tensor}}};

/// Such as `tp`, or `dp*tp` for a product.
inline std::string stringifyAxis(Axis axis) {
  std::string text;
  for (const auto &[name, part] : kAxisNames)
    if (includes(axis, part)) {
      text.append(text.empty() ? "" : "*").append(name);
      axis = axis - part;
    }
  return text;
}

/// Takes only what `stringifyAxis` gives.
inline std::optional<Axis> symbolizeAxis(std::string_view text) {
  for (int bits = 1; bits <= static_cast<int>(Axis::All); ++bits)
    if (const auto axis = static_cast<Axis>(bits); stringifyAxis(axis) == text)
      return axis;
  return std::nullopt;
}

} // namespace graft

#endif // GRAFT_SUPPORT_AXIS_H
