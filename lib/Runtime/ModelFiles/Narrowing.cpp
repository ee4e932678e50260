#include "Narrowing.h"

#include "graft/Runtime/Random.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace graft::runtime {
namespace {

/// The values of a 16-bit float.
struct Grid {
  /// The distance between neighbours, from 1 to 2 and among the subnormals.
  float epsilon, smallestStep;
  float largest;
};

constexpr Grid kBFloat16{0x1p-7F, 0x1p-133F, 0x1.fep127F};
constexpr Grid kFloat16{0x1p-10F, 0x1p-24F, 65504};

/// `draw` is uniform in [0, 1). All the arithmetic is exact, since a step is a power of two.
float roundTo(const Grid &grid, float value, float draw) {
  constexpr uint32_t kExponentBits = 0x7f800000;
  const float magnitude = std::abs(value);
  // The writer reports what is out of range.
  if (std::isnan(value) || magnitude >= grid.largest)
    return value;
  const auto powerOfTwo = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & kExponentBits);
  const float step = std::max(powerOfTwo * grid.epsilon, grid.smallestStep);
  const float steps = magnitude / step;
  const auto below = static_cast<float>(static_cast<int32_t>(steps));
  return std::copysign((below + (draw < steps - below ? 1.0F : 0.0F)) * step, value);
}

} // namespace

ElementReader roundStochastically(ElementReader read, ElementType type, uint64_t key) {
  if (type == ElementType::F32)
    return read;
  const Grid grid = type == ElementType::BF16 ? kBFloat16 : kFloat16;
  return [read = std::move(read), grid, key](int64_t first, std::span<float> values) {
    read(first, values);
    for (float &value : values)
      value = roundTo(grid, value, uniformOf(deriveKey(key, first++)));
  };
}

} // namespace graft::runtime
