// The codes of each quantized format. The arithmetic is that of `Codec.h`, on vectors.

#include "Simd/Nibbles.h"

#include <utility>

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

/// As integers, magnitudes keep their order, and NaN comes last.
uint32_t largestMagnitudeBits(const float *values, int64_t count) {
  Ints maxima{};
  forEachVector(count, [&](auto at) {
    maxima = greater(maxima, __builtin_bit_cast(Ints, magnitude(at.load(values))));
  });
  int32_t largest = 0;
  for (int lane = 0; lane < kLanes; ++lane)
    largest = greater<int32_t>(maxima[lane], largest);
  return largest;
}

#ifdef __AVX2__
/// The bits of two vectors of fp16.
using Halves = int16_t __attribute__((vector_size(4 * kLanes)));

/// Decodes a small float as the fp16 with the same fields, which the processor widens in one step.
template <int Index> struct ThroughHalves {
  static constexpr Format kFormat = kFormats[Index];
  static constexpr int kBits = kFormat.bits;
  static constexpr int kExponentBits = 5, kMantissaBits = 10, kBias = 15;
  /// Only a format with all of fp16's exponents has its infinity.
  static constexpr bool kApplies = !kFormat.hasLevels() && kFormat.exponentBits <= kExponentBits &&
                                   kFormat.mantissaBits <= kMantissaBits &&
                                   kFormat.hasInfinity == (kFormat.exponentBits == kExponentBits);

  template <typename At> static Halves eachLane(const At &at) {
    return [&]<int... Lanes>(std::integer_sequence<int, Lanes...>) {
      return Halves{static_cast<int16_t>(at(Lanes))...};
    }(std::make_integer_sequence<int, 2 * kLanes>());
  }

  /// Each code at the top of its lane, with other codes' bits below it.
  static Halves codesAt(const uint8_t *start) {
    // Each eight lanes take their codes from a word of their own, and each lane two bytes of that.
    const auto wordAt = [=](int64_t index) { return loadAs<__m128i>(start + index * kBits); };
    const Halves sources =
        eachLane([](int lane) { return lane % 8 * kBits / 8 * 0x0101 + 0x0100; });
#ifdef __AVX512F__
    // A masked load would be shorter, but is slow on AMD's processors where it misses the cache.
    __m512i words = _mm512_maskz_broadcast_i32x4(0xffff, wordAt(0));
    words = _mm512_inserti32x4(words, wordAt(1), 1);
    words = _mm512_inserti32x4(words, wordAt(2), 2);
    words = _mm512_inserti32x4(words, wordAt(3), 3);
    const __m512i pairs = _mm512_shuffle_epi8(words, __builtin_bit_cast(__m512i, sources));
#else
    const __m256i words = _mm256_set_m128i(wordAt(1), wordAt(0));
    const __m256i pairs = _mm256_shuffle_epi8(words, __builtin_bit_cast(__m256i, sources));
#endif
    using Unsigned = uint16_t __attribute__((vector_size(sizeof(Halves))));
    const Halves shifts = eachLane([](int lane) { return 1 << (16 - kBits - lane * kBits % 8); });
    return __builtin_bit_cast(Halves, __builtin_bit_cast(Unsigned, pairs) *
                                          __builtin_bit_cast(Unsigned, shifts));
  }

  static void storeScaled(Halves halves, float factor, float *result) {
#ifdef __AVX512F__
    const auto both = __builtin_bit_cast(__m512i, halves);
    const Floats low = _mm512_maskz_cvtph_ps(0xffff, _mm512_maskz_extracti64x4_epi64(0xf, both, 0));
    const Floats high =
        _mm512_maskz_cvtph_ps(0xffff, _mm512_maskz_extracti64x4_epi64(0xf, both, 1));
#else
    const auto both = __builtin_bit_cast(__m256i, halves);
    const Floats low = _mm256_cvtph_ps(_mm256_castsi256_si128(both));
    const Floats high = _mm256_cvtph_ps(_mm256_extracti128_si256(both, 1));
#endif
    store(result, low * factor);
    store(result + kLanes, high * factor);
  }

  /// Takes pairs of vectors, and returns how many of the `count` elements that was.
  static int64_t decode(const uint8_t *codes, float scale, float *result, int64_t count) {
    // Making up for the other bias is exact, unless it overflows.
    const float factor = scale * codec::powerOfTwo(kBias - kFormat.bias());
    if (!__builtin_isfinite(factor))
      return 0;
    constexpr int kShift = kMantissaBits - kFormat.mantissaBits;
    constexpr int16_t kSizeMask = ((1 << (kBits - 1)) - 1) << kShift;
    constexpr int16_t kLargest = kFormat.largestCode << kShift;
    constexpr int16_t kFields = INT16_MIN | kSizeMask;
    constexpr int16_t kNaN = 0x7e00;
    int64_t done = 0;
    for (; done + 2 * kLanes <= count; done += 2 * kLanes, codes += 2 * kLanes * kBits / 8) {
      // The shift leaves the sign where it is.
      Halves halves = (codesAt(codes) >> (kExponentBits - kFormat.exponentBits)) & kFields;
      if constexpr (kLargest != kSizeMask && !kFormat.hasInfinity)
        halves = (halves & kSizeMask) > kLargest ? halves | kNaN : halves;
      storeScaled(halves, factor, result + done);
    }
    return done;
  }
};
#endif

template <int Index> struct Loops {
  static constexpr Format kFormat = kFormats[Index];
  static constexpr int kBits = kFormat.bits;
  /// Every so many codes, one starts a byte.
  static constexpr int64_t kCodesToAlign = kBits % 8 == 0 ? 1 : (kBits % 4 == 0 ? 2 : 4);

  static void encode(const float *values, const codec::BlockScale &scale, const uint32_t *noise,
                     uint8_t *codes, int64_t count) {
    constexpr int64_t kStep = kLanes > kCodesPerWord ? kLanes : kCodesPerWord;
    constexpr uint32_t kPadding = codec::paddingCode(kFormat);
    for (int64_t first = 0; first < count; first += kStep) {
      const int64_t length = lesser(kStep, count - first);
      uint32_t unpacked[kStep];
      forEachVector(length, [&](auto at) {
        const Floats part = at.load(values + first);
        Bits random{};
        if (noise)
          std::memcpy(&random, noise + first + at.first, at.count * sizeof(uint32_t));
        const Bits encoded = noise ? codec::encode(kFormat, scale, part, true, random)
                                   : codec::encode(kFormat, scale, part, false, random);
        std::memcpy(unpacked + at.first, &encoded, sizeof encoded);
      });
      for (int64_t index = length; index < kStep; ++index)
        unpacked[index] = kPadding;
      for (int64_t word = 0; word < length; word += kCodesPerWord)
        codec::writeWord(kFormat, codes + (first + word) * kBits / 8,
                         lesser(kCodesPerWord, length - word),
                         [&](int index) { return unpacked[word + index]; });
    }
  }

  static Bits someCodes(const uint8_t *codes, int64_t first, int64_t count) {
    Bits unpacked{};
    for (int lane = 0; lane < count; ++lane)
      unpacked[lane] = codec::readCode(kFormat, codes, first + lane);
    return unpacked;
  }

  /// A vector of codes that starts at a whole byte. Other codes' bits lie above each.
  static Bits codesAt(const uint8_t *start) {
    if constexpr (kFormat.hasLevels())
      return nibblesAt<kFormat.isHighHalfFirst>(start);
#ifdef __AVX2__
    // Each eight lanes take their codes from a word of their own.
    const Bits place = __builtin_bit_cast(Bits, laneIndices()) % 8;
    const Bits firstBit = place * kBits;
    // A lane gets the two bytes that its code lies in.
    static_assert(kBits <= 12 || kBits == 16);
    const Bits sources = firstBit / 8 * 0x0101 + 0x80800100;
#endif
#if defined(__AVX512F__)
    if constexpr (kBits == 8)
      return __builtin_bit_cast(Bits, _mm512_maskz_cvtepu8_epi32(0xffff, loadAs<__m128i>(start)));
    __m512i words = _mm512_maskz_broadcast_i32x4(0xffff, loadAs<__m128i>(start));
    words = _mm512_mask_broadcast_i32x4(words, 0xff00, loadAs<__m128i>(start + kBits));
    words = _mm512_shuffle_epi8(words, __builtin_bit_cast(__m512i, sources));
    return __builtin_bit_cast(Bits, words) >> (firstBit % 8);
#elif defined(__AVX2__)
    __m256i words = _mm256_broadcastsi128_si256(loadAs<__m128i>(start));
    words = _mm256_shuffle_epi8(words, __builtin_bit_cast(__m256i, sources));
    return __builtin_bit_cast(Bits, words) >> (firstBit % 8);
#else
    const auto word = loadAs<uint64_t>(start);
    const auto codeAt = [&](int lane) {
      return static_cast<uint32_t>(word >> kFormat.firstBitOf(lane));
    };
    return Bits{codeAt(0), codeAt(1), codeAt(2), codeAt(3)};
#endif
  }

  static Floats valuesOf(Bits codes) {
    if constexpr (!kFormat.hasLevels())
      return codec::decodeSmallFloat<Floats>(kFormat, codes);
    return lookUp(kFormat.levels, codes);
  }

  [[gnu::flatten]] static void decode(const uint8_t *codes, int64_t first, int64_t block,
                                      const float *scales, float *result, int64_t count) {
    int64_t element = first;
    const int64_t last = first + count;
    for (int64_t blockEnd = (first / block + 1) * block; element < last; blockEnd += block) {
      const float scale = *scales++;
      const int64_t end = lesser(blockEnd, last);
      const auto decodeSome = [&](int64_t length) {
        if (length == 0)
          return;
        Tail{length, 0}.store(result, valuesOf(someCodes(codes, element, length)) * scale);
        element += length;
        result += length;
      };
      decodeSome(lesser(-element & (kCodesToAlign - 1), end - element));
#ifdef __AVX2__
      if constexpr (ThroughHalves<Index>::kApplies) {
        const int64_t done = ThroughHalves<Index>::decode(codes + ((element * kBits) >> 3), scale,
                                                          result, end - element);
        element += done;
        result += done;
      }
#endif
      const uint8_t *next = codes + ((element * kBits) >> 3);
      for (; element + kLanes <= end; element += kLanes, result += kLanes) {
        store(result, valuesOf(codesAt(next)) * scale);
        next += kLanes * kBits / 8;
      }
      decodeSome(end - element);
    }
  }
};

template <int... Indices> void installFormats(Simd &table, std::integer_sequence<int, Indices...>) {
  ((table.formats[Indices] = {Loops<Indices>::encode, Loops<Indices>::decode}), ...);
}

} // namespace

void installQuantization(Simd &table) {
  table.largestMagnitudeBits = largestMagnitudeBits;
  installFormats(table, std::make_integer_sequence<int, kFormatCount>());
}

} // namespace graft::runtime::cpu::GRAFT_ISA
