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

/// One axis, or the product of several. Bit i stands for `kMeshAxes[i]`.
enum class Axis : uint8_t {
  None = 0,
  Tensor = 1,
  /// The ranks that take consecutive parts of one micro-batch.
  Context = 2,
  /// The data-parallel ranks that hold different experts.
  Expert = 4,
  /// The data-parallel ranks that hold the same experts, and share out one copy of them under ZeRO.
  ExpertShard = 8,
  /// The data-parallel ranks that share out one copy of whatever else ZeRO shards.
  DataShard = Expert | ExpertShard,
  /// The data-parallel ranks that hold the same shard.
  DataReplica = 16,
  Data = DataShard | DataReplica,
  Pipeline = 32,
  /// The ranks that apply the same weights to different tokens, and so sum their gradients.
  Batch = Context | Data,
  /// Those of them that share out one copy of what ZeRO shards. Split experts leave out `Expert`.
  Shard = Context | DataShard,
  All = Tensor | Batch | Pipeline
};

constexpr Axis operator|(Axis lhs, Axis rhs) {
  return static_cast<Axis>(static_cast<uint8_t>(lhs) | static_cast<uint8_t>(rhs));
}

constexpr Axis operator-(Axis lhs, Axis rhs) {
  return static_cast<Axis>(static_cast<uint8_t>(lhs) & ~static_cast<uint8_t>(rhs));
}

constexpr bool includes(Axis axis, Axis part) { return (axis | part) == axis; }

struct MeshAxis {
  Axis axis;
  std::string_view name;
  /// If its ranks have programs of their own, the attribute that gives a module's index along it.
  std::string_view indexAttribute = {};
};

/// Meshes, positions, groups and their text forms all follow from this table. Ranks are numbered
/// along its first axis first: tensor-parallel ranks talk the most, so they are neighbours.
inline constexpr auto kMeshAxes = std::to_array<MeshAxis>({
    {Axis::Tensor, "tp", "graft.tp_index"},
    {Axis::Context, "cp", "graft.cp_index"},
    {Axis::Expert, "ep"},
    {Axis::ExpertShard, "ep_shard"},
    {Axis::DataReplica, "dp_replica"},
    {Axis::Pipeline, "pp", "graft.stage"},
});

/// The products that have a name of their own, each before those that it includes.
inline constexpr auto kAxisProducts = std::to_array<MeshAxis>(
    {{Axis::All, "all"}, {Axis::Data, "dp"}, {Axis::DataShard, "dp_shard"}});

/// The axes whose ranks have programs of their own. Along the others, ranks share a program.
inline constexpr Axis kProgramAxes = [] {
  Axis axes = Axis::None;
  for (const MeshAxis &entry : kMeshAxes)
    axes = entry.indexAttribute.empty() ? axes : axes | entry.axis;
  return axes;
}();

/// Those along which the programs of one pipeline stage lie.
inline constexpr Axis kStageAxes = kProgramAxes - Axis::Pipeline;

/// Such as `tp`, or `dp*tp` for a product, which has its slowest axis first.
inline std::string stringifyAxis(Axis axis) {
  std::string text;
  for (size_t index = kMeshAxes.size(); index-- > 0;) {
    MeshAxis named = kMeshAxes[index];
    for (const MeshAxis &product : kAxisProducts)
      if (includes(product.axis, named.axis) && includes(axis, product.axis))
        named = product;
    if (includes(axis, named.axis))
      text.append(text.empty() ? "" : "*").append(named.name);
    axis = axis - named.axis;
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
