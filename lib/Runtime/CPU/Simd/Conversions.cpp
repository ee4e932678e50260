// Changes of type and layout.

#include "Simd/Vector.h"

#include <utility>

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

constexpr uint32_t kFloatInfinity = 0x7f800000;
constexpr uint32_t kHalfInfinity = 0x7c00;
/// Kernels widen a piece, compute on it and narrow it. Meanwhile the next piece can be on its way.
constexpr int64_t kFetchLead = 4096;

Floats fromBFloat16(Bits bits) { return fromBits(bits << 16); }

/// Drops the low `count` bits, rounding to nearest even.
Bits shiftRounded(Bits bits, int count) {
  return (bits + ((1U << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

/// The result is in the high half of each lane.
Bits roundToBFloat16(Floats values) {
  Bits bits = bitsOf(values);
  // NOLINTNEXTLINE(misc-redundant-expression): this finds NaN.
  return values != values ? Bits{} + codec::kNaNBits : bits + 0x7fff + ((bits >> 16) & 1);
}

Bits toBFloat16(Floats values) { return roundToBFloat16(values) >> 16; }

template <int... Lanes>
auto highHalves(Bits first, Bits second, std::integer_sequence<int, Lanes...>) {
  using Halves = uint16_t __attribute__((vector_size(sizeof(Bits))));
  return __builtin_shufflevector(__builtin_bit_cast(Halves, first),
                                 __builtin_bit_cast(Halves, second), (2 * Lanes + 1)...);
}

Floats fromHalf(Bits bits) {
  Bits unsignedBits = bits & 0x7fff;
  // The product moves the exponent's bias from 15 to 127, and normalizes subnormals.
  Bits widened = bitsOf(fromBits(unsignedBits << 13) * 0x1p112F);
  widened = unsignedBits >= kHalfInfinity ? widened | kFloatInfinity : widened;
  return fromBits(widened | ((bits & 0x8000) << 16));
}

Bits toHalf(Floats values) {
  Floats size = magnitude(values);
  Bits normal = shiftRounded(bitsOf(size) - (112U << 23), 13);
  // The last place of one half is worth the smallest subnormal, so the sum does the rounding.
  Bits subnormal = bitsOf(size + 0.5F) - bitsOf(splat(0.5F));
  Bits bits = size < 0x1p-14F ? subnormal : lesser(normal, Bits{} + kHalfInfinity);
  bits = bitsOf(size) > kFloatInfinity ? Bits{} + 0x7e00 : bits;
  return bits | ((bitsOf(values) >> 16) & 0x8000);
}

template <Floats (*Decode)(Bits)>
void widenShorts(const std::byte *source, float *result, int64_t count) {
  forEachVector(count, [=](auto at) {
    __builtin_prefetch(source + 2 * at.first + kFetchLead);
    Shorts shorts{};
    std::memcpy(&shorts, source + 2 * at.first, 2 * at.count);
    at.store(result, Decode(extend(shorts)));
  });
}

template <Bits (*Encode)(Floats)>
void narrowToShorts(const float *source, std::byte *result, int64_t count) {
  forEachVector(count, [=](auto at) {
    Shorts shorts = __builtin_convertvector(Encode(at.load(source)), Shorts);
    std::memcpy(result + 2 * at.first, &shorts, 2 * at.count);
  });
}

/// Two vectors at a time fill a whole one, with a single shuffle.
void narrowToBFloat16(const float *source, std::byte *result, int64_t count) {
  int64_t done = 0;
  for (; done + 2 * kLanes <= count; done += 2 * kLanes) {
    __builtin_prefetch(result + 2 * done + kFetchLead, 1);
    auto both = highHalves(roundToBFloat16(load(source + done)),
                           roundToBFloat16(load(source + done + kLanes)),
                           std::make_integer_sequence<int, 2 * kLanes>());
    std::memcpy(result + 2 * done, &both, sizeof both);
  }
  narrowToShorts<toBFloat16>(source + done, result + 2 * done, count - done);
}

void widen(ElementType type, const std::byte *source, float *result, int64_t count) {
  if (type == ElementType::BF16) {
    widenShorts<fromBFloat16>(source, result, count);
  } else if (type == ElementType::F16) {
    widenShorts<fromHalf>(source, result, count);
  } else if (type == ElementType::I32) {
    for (int64_t i = 0; i < count; ++i)
      result[i] = static_cast<float>(loadAs<int32_t>(source + 4 * i));
  } else {
    std::memmove(result, source, count * sizeof(float));
  }
}

void narrow(ElementType type, const float *source, std::byte *result, int64_t count) {
  if (type == ElementType::BF16)
    narrowToBFloat16(source, result, count);
  else if (type == ElementType::F16)
    narrowToShorts<toHalf>(source, result, count);
  else
    std::memmove(result, source, count * sizeof(float));
}

#if defined(__AVX512F__)
constexpr int64_t kTransposedBlock = 16;

/// Loads put the quarters in their places, so no shuffle has to cross between them.
void transposeBlock(const float *source, int64_t sourceStride, float *result,
                    int64_t resultStride) {
  constexpr __mmask16 kAll = 0xffff;
#pragma GCC unroll 4
  for (int quarter = 0; quarter < 16; quarter += 4) {
    __m512 rows[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const auto partOf = [=](int row) {
        return _mm_loadu_ps(source + row * sourceStride + quarter);
      };
      rows[i] = _mm512_maskz_broadcast_f32x4(kAll, partOf(i));
      rows[i] = _mm512_mask_broadcast_f32x4(rows[i], 0x00f0, partOf(i + 4));
      rows[i] = _mm512_mask_broadcast_f32x4(rows[i], 0x0f00, partOf(i + 8));
      rows[i] = _mm512_mask_broadcast_f32x4(rows[i], 0xf000, partOf(i + 12));
    }
    __m512 low[] = {_mm512_maskz_unpacklo_ps(kAll, rows[0], rows[1]),
                    _mm512_maskz_unpacklo_ps(kAll, rows[2], rows[3])};
    __m512 high[] = {_mm512_maskz_unpackhi_ps(kAll, rows[0], rows[1]),
                     _mm512_maskz_unpackhi_ps(kAll, rows[2], rows[3])};
    float *to = result + quarter * resultStride;
    store(to, _mm512_maskz_shuffle_ps(kAll, low[0], low[1], 0x44));
    store(to + resultStride, _mm512_maskz_shuffle_ps(kAll, low[0], low[1], 0xee));
    store(to + 2 * resultStride, _mm512_maskz_shuffle_ps(kAll, high[0], high[1], 0x44));
    store(to + 3 * resultStride, _mm512_maskz_shuffle_ps(kAll, high[0], high[1], 0xee));
  }
}
#elif defined(__AVX2__)
constexpr int64_t kTransposedBlock = 8;

/// Loads put the halves in their places, so no shuffle has to cross between them.
void transposeBlock(const float *source, int64_t sourceStride, float *result,
                    int64_t resultStride) {
#pragma GCC unroll 2
  for (int half = 0; half < 8; half += 4) {
    __m256 rows[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i)
      rows[i] = _mm256_loadu2_m128(source + (i + 4) * sourceStride + half,
                                   source + i * sourceStride + half);
    __m256 low[] = {_mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpacklo_ps(rows[2], rows[3])};
    __m256 high[] = {_mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3])};
    float *to = result + half * resultStride;
    _mm256_storeu_ps(to, _mm256_shuffle_ps(low[0], low[1], 0x44));
    _mm256_storeu_ps(to + resultStride, _mm256_shuffle_ps(low[0], low[1], 0xee));
    _mm256_storeu_ps(to + 2 * resultStride, _mm256_shuffle_ps(high[0], high[1], 0x44));
    _mm256_storeu_ps(to + 3 * resultStride, _mm256_shuffle_ps(high[0], high[1], 0xee));
  }
}
#else
constexpr int64_t kTransposedBlock = 4;

void transposeBlock(const float *source, int64_t sourceStride, float *result,
                    int64_t resultStride) {
  using Quad = float __attribute__((vector_size(16)));
  Quad rows[4];
  for (int i = 0; i < 4; ++i)
    rows[i] = loadAs<Quad>(source + i * sourceStride);
  // Interleaving the two halves twice is a transpose.
  for (int pass = 0; pass < 2; ++pass) {
    Quad mixed[] = {__builtin_shufflevector(rows[0], rows[2], 0, 4, 1, 5),
                    __builtin_shufflevector(rows[0], rows[2], 2, 6, 3, 7),
                    __builtin_shufflevector(rows[1], rows[3], 0, 4, 1, 5),
                    __builtin_shufflevector(rows[1], rows[3], 2, 6, 3, 7)};
    for (int i = 0; i < 4; ++i)
      rows[i] = mixed[i];
  }
  for (int i = 0; i < 4; ++i)
    std::memcpy(result + i * resultStride, &rows[i], sizeof(Quad));
}
#endif

} // namespace

void transpose(const float *source, int64_t sourceStride, float *result, int64_t resultStride,
               int64_t rows, int64_t columns) {
  int64_t wholeRows = rows / kTransposedBlock * kTransposedBlock;
  int64_t wholeColumns = columns / kTransposedBlock * kTransposedBlock;
  for (int64_t row = 0; row < wholeRows; row += kTransposedBlock)
    for (int64_t column = 0; column < wholeColumns; column += kTransposedBlock)
      transposeBlock(source + row * sourceStride + column, sourceStride,
                     result + column * resultStride + row, resultStride);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = row < wholeRows ? wholeColumns : 0; column < columns; ++column)
      result[column * resultStride + row] = source[row * sourceStride + column];
}

void installConversions(Simd &table) {
  table.widen = widen;
  table.narrow = narrow;
  table.transpose = transpose;
}

} // namespace graft::runtime::cpu::GRAFT_ISA
