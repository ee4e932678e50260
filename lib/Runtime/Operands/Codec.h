// Between values and the codes of any `Format`. All back ends use these, and so give the same bits.
//
// `Floats` and `Bits` are `float` and `uint32_t`, or vectors of them. Everything is inlined, so a
// unit that is compiled for one instruction set leaves no copy for another to call.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_CODEC_H
#define GRAFT_LIB_RUNTIME_OPERANDS_CODEC_H

#include "graft/Support/Formats.h"

#include <cfloat>

namespace graft::runtime::codec {

inline constexpr int kFloatMantissaBits = 23;
inline constexpr int kFloatBias = 127;
inline constexpr uint32_t kMantissaMask = (1U << kFloatMantissaBits) - 1;
inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr uint32_t kInfinityBits = 0x7f800000;
inline constexpr uint32_t kNaNBits = 0x7fc00000;
/// What bitsandbytes divides by in place of a smaller scale.
inline constexpr float kSmallestDivisor = 1e-38F;
/// Stochastic rounding takes so many random bits for an element.
inline constexpr int kNoiseBits = 24;

[[gnu::always_inline]] constexpr uint32_t bitsOfPowerOfTwo(int exponent) {
  return static_cast<uint32_t>(kFloatBias + exponent) << kFloatMantissaBits;
}

[[gnu::always_inline]] constexpr float powerOfTwo(int exponent) {
  return __builtin_bit_cast(float, bitsOfPowerOfTwo(exponent));
}

/// The power of two whose last place in fp32 is worth the format's smallest subnormal.
[[gnu::always_inline]] constexpr int subnormalAnchor(const Format &format) {
  return 1 - format.bias() - format.mantissaBits + kFloatMantissaBits;
}

/// The value of a small float. Bits above the code's are ignored.
template <typename Floats, typename Bits>
[[gnu::always_inline]] constexpr Floats decodeSmallFloat(const Format &format, Bits codes) {
  const uint32_t sizeMask = (1U << (format.bits - 1)) - 1;
  const Bits size = codes & sizeMask;
  const Bits normal =
      (size << (kFloatMantissaBits - format.mantissaBits)) + bitsOfPowerOfTwo(-format.bias());
  // This way no subnormal of fp32 arises, which some processors take long over.
  const int anchor = subnormalAnchor(format);
  const Floats subnormal =
      __builtin_bit_cast(Floats, size | bitsOfPowerOfTwo(anchor)) - powerOfTwo(anchor);
  Bits bits = size < (1U << format.mantissaBits) ? __builtin_bit_cast(Bits, subnormal) : normal;
  if (format.largestCode != sizeMask)
    bits = size > format.largestCode ? Bits{} + kNaNBits : bits;
  if (format.hasInfinity)
    bits = size == format.largestCode + 1 ? Bits{} + kInfinityBits : bits;
  return __builtin_bit_cast(Floats, bits | ((codes << (32 - format.bits)) & kSignBit));
}

/// Saturates, and rounds to nearest even, or else up with the chance of the distance from below.
template <typename Floats, typename Bits>
[[gnu::always_inline]] constexpr Bits encodeSmallFloat(const Format &format, Floats values,
                                                       bool isStochastic, Bits noise) {
  const Bits bits = __builtin_bit_cast(Bits, values);
  Floats size = __builtin_bit_cast(Floats, bits & ~kSignBit);
  size = size < format.largest ? size : Floats{} + format.largest;

  const int dropped = kFloatMantissaBits - format.mantissaBits;
  const float smallestNormal = powerOfTwo(1 - format.bias());
  const Bits rebiased = __builtin_bit_cast(Bits, size) - bitsOfPowerOfTwo(-format.bias());
  Bits normal{};
  Bits subnormal{};
  if (isStochastic) {
    const Bits carry = noise >> (kNoiseBits - dropped);
    normal = (rebiased + carry) >> dropped;
    // The lowest normal numbers are as far apart as the subnormals.
    const Bits lifted = __builtin_bit_cast(Bits, size + smallestNormal);
    subnormal = (lifted - bitsOfPowerOfTwo(1 - format.bias()) + carry) >> dropped;
  } else {
    normal = (rebiased + ((1U << (dropped - 1)) - 1) + ((rebiased >> dropped) & 1)) >> dropped;
    // The sum does the rounding.
    const int anchor = subnormalAnchor(format);
    subnormal = __builtin_bit_cast(Bits, size + powerOfTwo(anchor)) - bitsOfPowerOfTwo(anchor);
  }
  return (size < smallestNormal ? subnormal : normal) | ((bits & kSignBit) >> (32 - format.bits));
}

/// As in bitsandbytes, a tie goes to the lower value.
template <typename Floats, typename Bits>
[[gnu::always_inline]] constexpr Bits encodeByTable(const Format &format, Floats values,
                                                    bool isStochastic, Bits noise) {
  const Bits fraction = noise >> (kNoiseBits - kFloatMantissaBits);
  const Floats uniform = __builtin_bit_cast(Floats, fraction | bitsOfPowerOfTwo(0)) - 1.0F;
  Bits codes = Bits{} + format.ascendingCodes[0];
  for (int rank = 1; rank < kTableCodes; ++rank) {
    const float below = format.levels[format.ascendingCodes[rank - 1]];
    const float above = format.levels[format.ascendingCodes[rank]];
    const auto goesUp =
        isStochastic ? values - below > uniform * (above - below) : values > (below + above) / 2;
    codes = goesUp ? Bits{} + format.ascendingCodes[rank] : codes;
  }
  return codes;
}

/// An E8M0 scale is fp32's exponent, but its lowest code is not zero, and its highest is NaN.
[[gnu::always_inline]] constexpr float decodePowerOfTwo(uint32_t code) {
  const uint32_t halfBit = code == 0 || code == 0xff ? 1U << (kFloatMantissaBits - 1) : 0;
  return __builtin_bit_cast(float, (code << kFloatMantissaBits) | halfBit);
}

/// `scales` are a tensor's, without double quantization.
[[gnu::always_inline]] constexpr float readScale(const Format &format, const void *scales,
                                                 int64_t block) {
  if (format.scaleKind == ScaleKind::PowerOfTwo)
    return decodePowerOfTwo(static_cast<const uint8_t *>(scales)[block]);
  return static_cast<const float *>(scales)[block];
}

[[gnu::always_inline]] constexpr void readScales(const Format &format, const void *scales,
                                                 int64_t firstBlock, int64_t count, float *result) {
  for (int64_t index = 0; index < count; ++index)
    result[index] = readScale(format, scales, firstBlock + index);
}

/// `scale` must be one that the format has.
[[gnu::always_inline]] constexpr void writeScale(const Format &format, void *scales, int64_t block,
                                                 float scale) {
  if (format.scaleKind == ScaleKind::PowerOfTwo)
    static_cast<uint8_t *>(scales)[block] =
        static_cast<uint8_t>(__builtin_bit_cast(uint32_t, scale) >> kFloatMantissaBits);
  else
    static_cast<float *>(scales)[block] = scale;
}

/// How a block's values become codes: those of `value * factor / divisor`.
struct BlockScale {
  /// What is stored.
  float scale;
  float factor, divisor;
};

/// `largest` is the block's largest magnitude. If that is not finite, the scale is NaN.
[[gnu::always_inline]] constexpr BlockScale scaleBlock(const Format &format, float largest,
                                                       bool isWhole) {
  if (__builtin_bit_cast(uint32_t, largest) >= kInfinityBits)
    return {__builtin_bit_cast(float, kNaNBits), 1, 1};
  if (format.scaleKind == ScaleKind::Largest) {
    // In a partial block bitsandbytes divides, which can round to another code.
    const float divisor = largest > kSmallestDivisor ? largest : kSmallestDivisor;
    return isWhole ? BlockScale{largest, 1 / divisor, 1} : BlockScale{divisor, 1, divisor};
  }
  float scale = largest / format.largest;
  if (scale < FLT_MIN)
    scale = FLT_MIN;
  const bool isPowerOfTwo = format.scaleKind == ScaleKind::PowerOfTwo;
  // Upwards, so that no element saturates.
  if (isPowerOfTwo)
    scale = __builtin_bit_cast(float, (__builtin_bit_cast(uint32_t, scale) + kMantissaMask) &
                                          ~kMantissaMask);
  // A scale that was rounded up must not take the largest element to infinity.
  if (scale * format.largest > FLT_MAX)
    scale *= isPowerOfTwo ? 0.5F : 1 - FLT_EPSILON;
  return {scale, 1, scale};
}

/// `noise` has `kNoiseBits`, and counts only if `isStochastic`.
template <typename Floats, typename Bits>
[[gnu::always_inline]] constexpr Bits encode(const Format &format, const BlockScale &block,
                                             Floats values, bool isStochastic, Bits noise) {
  const Floats scaled = values * block.factor / block.divisor;
  return format.kind == CodeKind::Table ? encodeByTable(format, scaled, isStochastic, noise)
                                        : encodeSmallFloat(format, scaled, isStochastic, noise);
}

/// Touches only the bytes that the code has a bit in, as does `writeCode`.
[[gnu::always_inline]] constexpr uint32_t readCode(const Format &format, const uint8_t *codes,
                                                   int64_t element) {
  const int64_t first = format.firstBitOf(element);
  const auto shift = static_cast<int>(first & 7);
  uint32_t window = 0;
  for (int byte = 0; 8 * byte < shift + format.bits; ++byte)
    window |= uint32_t{codes[(first >> 3) + byte]} << (8 * byte);
  return (window >> shift) & ((1U << format.bits) - 1);
}

[[gnu::always_inline]] constexpr void writeCode(const Format &format, uint8_t *codes,
                                                int64_t element, uint32_t code) {
  const int64_t first = format.firstBitOf(element);
  const auto shift = static_cast<int>(first & 7);
  const uint32_t others = ~(((1U << format.bits) - 1) << shift);
  for (int byte = 0; 8 * byte < shift + format.bits; ++byte) {
    uint8_t &target = codes[(first >> 3) + byte];
    target =
        static_cast<uint8_t>((target & (others >> (8 * byte))) | (code << shift >> (8 * byte)));
  }
}

/// Packs `codeAt(0)` to `codeAt(kCodesPerWord - 1)`, and writes the bytes of the first `count`.
template <typename CodeAt>
[[gnu::always_inline]] constexpr void writeWord(const Format &format, uint8_t *target,
                                                int64_t count, const CodeAt &codeAt) {
  // Half of the codes take whole bytes, and fit in 64 bits.
  constexpr int kHalf = kCodesPerWord / 2;
  const int halfBytes = format.bits / 2;
  const int64_t bytes = (count * format.bits + 7) / 8;
  for (int half = 0; half < 2; ++half) {
    uint64_t packed = 0;
    for (int index = 0; index < kHalf; ++index)
      packed |= uint64_t{codeAt(half * kHalf + index)} << format.firstBitOf(index);
    for (int byte = 0; byte < halfBytes && half * halfBytes + byte < bytes; ++byte)
      target[half * halfBytes + byte] = static_cast<uint8_t>(packed >> (8 * byte));
  }
}

/// What fills the last byte: the code of zero.
[[gnu::always_inline]] constexpr uint32_t paddingCode(const Format &format) {
  return encode(format, {1, 1, 1}, 0.0F, /*isStochastic=*/false, uint32_t{0});
}

} // namespace graft::runtime::codec

#endif // GRAFT_LIB_RUNTIME_OPERANDS_CODEC_H
