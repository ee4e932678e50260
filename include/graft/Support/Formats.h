// The formats of quantized weights: their elements, their scales, and how many elements share a
// scale. The compiler's sizes and every back end's kernels follow from this one description.

#ifndef GRAFT_SUPPORT_FORMATS_H
#define GRAFT_SUPPORT_FORMATS_H

#include "graft/Support/Layout.h"

#include <numeric>
#include <string_view>

namespace graft {

inline constexpr int kTableCodes = 16;

enum class CodeKind : uint8_t {
  /// The index of a value.
  Table,
  /// A sign, an exponent and a mantissa, from the highest bit down, with OCP's semantics.
  SmallFloat,
};

/// What an element's code stands for, and where it lies.
struct ElementCoding {
  CodeKind kind = CodeKind::SmallFloat;
  /// Even, and at most 16.
  int bits = 0;
  /// The largest finite value.
  float largest = 1;
  /// Whether the first of a byte's two codes takes its high half.
  bool isHighHalfFirst = false;

  /// Only for small floats.
  int exponentBits = 0;
  int mantissaBits = 0;
  /// Without the sign. The codes above it are not finite.
  uint32_t largestCode = 0;
  bool hasInfinity = false;

  /// The values by code, if `hasLevels`.
  float levels[kTableCodes] = {};
  /// A table's codes by value.
  uint32_t ascendingCodes[kTableCodes] = {};

  /// So few values are quickest to look up, whatever their kind.
  [[gnu::always_inline]] constexpr bool hasLevels() const { return bits == 4; }
  [[gnu::always_inline]] constexpr int bias() const { return (1 << (exponentBits - 1)) - 1; }

  /// Where a code starts, counting each byte from its lowest bit.
  [[gnu::always_inline]] constexpr int64_t firstBitOf(int64_t element) const {
    return (isHighHalfFirst ? element ^ 1 : element) * bits;
  }

  /// Of a small float's code from 0 to `largestCode`.
  constexpr float magnitudeOf(uint32_t code) const {
    const uint32_t binade = 1U << mantissaBits;
    const uint32_t exponent = code / binade;
    const uint64_t steps =
        exponent == 0 ? code : uint64_t{binade + code % binade} << (exponent - 1);
    return static_cast<float>(2 * steps) / static_cast<float>(uint64_t{binade} << bias());
  }
};

/// How a block's scale is chosen and stored.
enum class ScaleKind : uint8_t {
  /// The block's largest magnitude, in fp32, or in 8 bits under double quantization.
  Largest,
  /// That over the elements' largest value, in fp32.
  Ratio,
  /// That ratio, rounded up to a power of two, in one byte: OCP's E8M0.
  PowerOfTwo,
};

/// A block is so many neighbours in the flattened tensor.
struct Granularity {
  int64_t usualBlock = 0;
  /// Whether the format's standard allows no other. A rank's part may still have smaller ones.
  bool isFixed = false;
};

/// An element is the value of its code times the scale of its block.
struct Format : ElementCoding {
  const char *name = "";
  ScaleKind scaleKind = ScaleKind::Ratio;
  Granularity granularity = {};
  /// Whether files hold it as bitsandbytes does, which alone has double quantization.
  bool isOfBitsandbytes = false;

  /// Without double quantization.
  [[gnu::always_inline]] constexpr int64_t scaleBytes() const {
    return scaleKind == ScaleKind::PowerOfTwo ? 1 : 4;
  }

  /// Where files have a scale for each tile of a matrix, each block repeats its tile's, so it must
  /// lie in one tile. A `tileColumns` of 0 is whole rows.
  constexpr int64_t blockInTiles(int64_t tileColumns, int64_t columns) const {
    return std::gcd(granularity.usualBlock, std::gcd(tileColumns, columns));
  }
};

/// With the block that Transformers has bitsandbytes use.
constexpr Format makeBitsandbytesFormat(const char *name, const float (&levels)[kTableCodes],
                                        float divisor) {
  ElementCoding coding{.kind = CodeKind::Table, .bits = 4, .isHighHalfFirst = true};
  for (int code = 0; code < kTableCodes; ++code) {
    int rank = 0;
    for (int other = 0; other < kTableCodes; ++other)
      if (levels[other] < levels[code] || (levels[other] == levels[code] && other < code))
        ++rank;
    coding.levels[code] = levels[code] / divisor;
    coding.ascendingCodes[rank] = code;
  }
  return {coding, name, ScaleKind::Largest, {.usualBlock = 64}, /*isOfBitsandbytes=*/true};
}

/// What a small float's highest codes stand for.
enum class TopCodes : uint8_t { Finite, OneNaN, InfinityAndNaNs };

constexpr ElementCoding makeSmallFloat(int exponentBits, int mantissaBits, TopCodes topCodes) {
  ElementCoding coding{.bits = 1 + exponentBits + mantissaBits,
                       .exponentBits = exponentBits,
                       .mantissaBits = mantissaBits,
                       .hasInfinity = topCodes == TopCodes::InfinityAndNaNs};
  const uint32_t binade = 1U << mantissaBits;
  const uint32_t signBit = binade << exponentBits;
  coding.largestCode = signBit - 1;
  if (topCodes != TopCodes::Finite)
    coding.largestCode -= coding.hasInfinity ? binade : 1;
  coding.largest = coding.magnitudeOf(coding.largestCode);
  for (uint32_t code = 0; coding.hasLevels() && code < signBit; ++code) {
    coding.levels[code] = coding.magnitudeOf(code);
    coding.levels[signBit + code] = -coding.magnitudeOf(code);
  }
  return coding;
}

/// An exponent of three bits or more copes with a wide spread of values, so it needs few scales.
inline constexpr Granularity kWideBlocks = {.usualBlock = 128};
inline constexpr Granularity kMicroscalingBlocks = {.usualBlock = 32, .isFixed = true};

/// In the order of the runtime's `ElementType`.
inline constexpr Format kFormats[] = {
    makeBitsandbytesFormat("nf4",
                           {-1.0F, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F,
                            -0.18477343F, -0.091050036F, 0.0F, 0.0795803F, 0.1609302F, 0.2461123F,
                            0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1.0F},
                           /*divisor=*/1),
    makeBitsandbytesFormat("fp4",
                           {0, 0.0625F, 8, 12, 4, 6, 2, 3, 0, -0.0625F, -8, -12, -4, -6, -2, -3},
                           /*divisor=*/12),
    {makeSmallFloat(3, 2, TopCodes::Finite), "fp6", ScaleKind::Ratio, kWideBlocks},
    {makeSmallFloat(4, 3, TopCodes::OneNaN), "fp8", ScaleKind::Ratio, kWideBlocks},
    {makeSmallFloat(5, 2, TopCodes::InfinityAndNaNs), "fp8_e5m2", ScaleKind::Ratio, kWideBlocks},
    {makeSmallFloat(4, 7, TopCodes::Finite), "fp12", ScaleKind::Ratio, kWideBlocks},
    {makeSmallFloat(2, 1, TopCodes::Finite), "mxfp4", ScaleKind::PowerOfTwo, kMicroscalingBlocks},
};
inline constexpr int kFormatCount = sizeof(kFormats) / sizeof(Format);

/// Null if there is none.
constexpr const Format *findFormat(std::string_view name) {
  for (const Format &format : kFormats)
    if (name == format.name)
      return &format;
  return nullptr;
}

/// So many codes fill whole bytes in any format.
inline constexpr int64_t kCodesPerWord = 8;

/// The parts of a quantized buffer, in bytes from its start. The codes come first, and at least 16
/// bytes follow them, so a kernel may read that far past the last.
struct PackedLayout {
  int64_t codeBytes;
  int64_t blocks;
  /// Zero without double quantization.
  int64_t nestedBlocks;
  /// A scale for each block: as the format says, or an 8-bit code under double quantization.
  int64_t scalesOffset;
  /// Under double quantization, an fp32 scale for each nested block, then the scales' fp32 mean.
  int64_t nestedScalesOffset;
  int64_t bytes;

  constexpr PackedLayout(const Format &format, int64_t elements, int64_t block, int64_t nested)
      : codeBytes(ceilDiv(elements * format.bits, 8)), blocks(ceilDiv(elements, block)),
        nestedBlocks(nested != 0 ? ceilDiv(blocks, nested) : 0),
        scalesOffset(roundUp(codeBytes, 16)),
        nestedScalesOffset(scalesOffset +
                           roundUp(blocks * (nested != 0 ? 1 : format.scaleBytes()), 16)),
        bytes(nestedScalesOffset + (nested != 0 ? 4 * (nestedBlocks + 1) : 0)) {}
};

} // namespace graft

#endif // GRAFT_SUPPORT_FORMATS_H
