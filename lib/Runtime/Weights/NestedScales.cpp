#include "graft/Runtime/NestedScales.h"

#include "Operands/Codec.h"
#include "graft/Support/ScaleLevels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace graft::runtime {
namespace {

uint8_t nearestScaleCode(float value) {
  const ScaleLevels &levels = scaleLevels();
  int64_t above = std::lower_bound(levels.begin() + 1, levels.end() - 1, value) - levels.begin();
  return value - levels[above - 1] <= levels[above] - value ? above - 1 : above;
}

} // namespace

const ScaleLevels &scaleLevels() {
  static const ScaleLevels levels = makeScaleLevels();
  return levels;
}

void NestedScales::encode(std::span<const float> scales) const {
  const auto mean = static_cast<float>(std::accumulate(scales.begin(), scales.end(), 0.0) /
                                       static_cast<double>(blocks));
  nestedScales[ceilDiv(blocks, nested)] = mean;
  for (int64_t first = 0; first < blocks; first += nested) {
    const int64_t count = std::min(nested, blocks - first);
    float largest = 0;
    for (const float scale : scales.subspan(first, count))
      largest = std::max(largest, std::abs(scale - mean));
    nestedScales[first / nested] = largest;
    const float factor = 1 / std::max(largest, codec::kSmallestDivisor);
    for (int64_t index = first; index < first + count; ++index)
      codes[index] = nearestScaleCode((scales[index] - mean) * factor);
  }
}

void NestedScales::decode(int64_t firstBlock, std::span<float> scales) const {
  const ScaleLevels &levels = scaleLevels();
  const float mean = nestedScales[ceilDiv(blocks, nested)];
  const int64_t count = std::ssize(scales);
  for (int64_t done = 0, group = firstBlock / nested; done < count; ++group)
    for (const int64_t end = std::min(count, (group + 1) * nested - firstBlock); done < end; ++done)
      scales[done] = levels[codes[firstBlock + done]] * nestedScales[group] + mean;
}

} // namespace graft::runtime
