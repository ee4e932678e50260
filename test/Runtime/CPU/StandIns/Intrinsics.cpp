// The intrinsics of `immintrin.h`, a lane at a time, as Intel's manual defines them.

#include "Numbers.h"
#include "immintrin.h"

#include <cstddef>
#include <cstring>

using namespace graft::runtime::cpu::emulated;

namespace {

constexpr uint32_t kAllLanes = ~0U;

bool isSet(uint32_t mask, size_t lane) { return (mask >> lane) % 2 != 0; }

template <typename Lane> Lane laneAt(const void *start, size_t lane) {
  Lane value;
  std::memcpy(&value, static_cast<const std::byte *>(start) + lane * sizeof value, sizeof value);
  return value;
}

template <typename Lane> void setLane(void *start, size_t lane, Lane value) {
  std::memcpy(static_cast<std::byte *>(start) + lane * sizeof value, &value, sizeof value);
}

/// Replaces each lane in the mask with `valueOf(lane)`, whose type is that of the lanes.
template <typename Vector, typename ValueOf>
Vector merge(Vector vector, uint32_t mask, ValueOf valueOf) {
  for (size_t lane = 0; lane < sizeof vector / sizeof valueOf(lane); ++lane)
    if (isSet(mask, lane))
      setLane(&vector, lane, valueOf(lane));
  return vector;
}

template <typename Vector, typename Lane> Vector loadLanes(uint32_t mask, const void *source) {
  return merge(Vector{}, mask, [&](size_t lane) { return laneAt<Lane>(source, lane); });
}

template <typename Lane, typename Vector>
void storeLanes(void *target, uint32_t mask, const Vector &values) {
  for (size_t lane = 0; lane < sizeof values / sizeof(Lane); ++lane)
    if (isSet(mask, lane))
      setLane(target, lane, laneAt<Lane>(&values, lane));
}

/// Interleaves two lanes of each quarter, from `first` on.
__m512 unpack(uint32_t mask, __m512 even, __m512 odd, size_t first) {
  return merge(__m512{}, mask, [&](size_t lane) {
    return laneAt<float>(lane % 2 == 0 ? &even : &odd, lane / 4 * 4 + first + lane % 4 / 2);
  });
}

float widenHalf(uint16_t bits) {
  constexpr uint32_t kInfinity = 0x7f800000, kQuiet = 0x00400000;
  const uint32_t exponent = (bits >> 10) % 32, fraction = bits % 1024;
  uint32_t size = (exponent + 127 - 15) << 23 | fraction << 13;
  if (exponent == 0)
    size = __builtin_bit_cast(uint32_t, static_cast<float>(fraction) * 0x1p-24F);
  else if (exponent == 31)
    size = kInfinity | fraction << 13 | (fraction != 0 ? kQuiet : 0);
  return __builtin_bit_cast(float, size | (bits & 0x8000U) << 16);
}

} // namespace

__m128 _mm_loadu_ps(const float *source) { return laneAt<__m128>(source, 0); }

__m512 _mm512_maskz_loadu_ps(__mmask16 mask, const void *source) {
  return loadLanes<__m512, float>(mask, source);
}

__m256i _mm256_maskz_loadu_epi16(__mmask16 mask, const void *source) {
  return loadLanes<__m256i, uint16_t>(mask, source);
}

__m512i _mm512_maskz_loadu_epi16(__mmask32 mask, const void *source) {
  return loadLanes<__m512i, uint16_t>(mask, source);
}

void _mm512_storeu_si512(void *target, __m512i values) { setLane(target, 0, values); }

void _mm512_mask_storeu_ps(void *target, __mmask16 mask, __m512 values) {
  storeLanes<float>(target, mask, values);
}

void _mm512_mask_storeu_epi16(void *target, __mmask32 mask, __m512i values) {
  storeLanes<uint16_t>(target, mask, values);
}

__m512i _mm512_setzero_si512() { return __m512i{}; }

__m512 _mm512_mask_broadcast_f32x4(__m512 others, __mmask16 mask, __m128 quarter) {
  return merge(others, mask, [&](size_t lane) { return laneAt<float>(&quarter, lane % 4); });
}

__m512 _mm512_maskz_broadcast_f32x4(__mmask16 mask, __m128 quarter) {
  return _mm512_mask_broadcast_f32x4(__m512{}, mask, quarter);
}

__m512i _mm512_mask_broadcast_i32x4(__m512i others, __mmask16 mask, __m128i quarter) {
  return merge(others, mask, [&](size_t lane) { return laneAt<uint32_t>(&quarter, lane % 4); });
}

__m512i _mm512_maskz_broadcast_i32x4(__mmask16 mask, __m128i quarter) {
  return _mm512_mask_broadcast_i32x4(__m512i{}, mask, quarter);
}

__m512i _mm512_inserti32x4(__m512i values, __m128i quarter, int place) {
  setLane(&values, place % 4, quarter);
  return values;
}

__m256i _mm512_maskz_extracti64x4_epi64(__mmask8 mask, __m512i values, int half) {
  const size_t first = half % 2 == 0 ? 0 : 4;
  return merge(__m256i{}, mask,
               [&](size_t lane) { return laneAt<uint64_t>(&values, first + lane); });
}

__m512 _mm512_maskz_unpacklo_ps(__mmask16 mask, __m512 even, __m512 odd) {
  return unpack(mask, even, odd, 0);
}

__m512 _mm512_maskz_unpackhi_ps(__mmask16 mask, __m512 even, __m512 odd) {
  return unpack(mask, even, odd, 2);
}

__m512 _mm512_maskz_shuffle_ps(__mmask16 mask, __m512 low, __m512 high, int choices) {
  return merge(__m512{}, mask, [&](size_t lane) {
    const size_t choice = (choices >> (lane % 4 * 2)) % 4;
    return laneAt<float>(lane % 4 < 2 ? &low : &high, lane / 4 * 4 + choice);
  });
}

__m512i _mm512_shuffle_epi8(__m512i table, __m512i indices) {
  __m512i result{};
  for (size_t lane = 0; lane < sizeof result; ++lane)
    if (const auto index = laneAt<uint8_t>(&indices, lane); index < 128)
      setLane(&result, lane, laneAt<uint8_t>(&table, lane / 16 * 16 + index % 16));
  return result;
}

__m512 _mm512_maskz_permutexvar_ps(__mmask16 mask, __m512i indices, __m512 table) {
  return merge(__m512{}, mask, [&](size_t lane) {
    return laneAt<float>(&table, laneAt<uint32_t>(&indices, lane) % 16);
  });
}

__m512i _mm512_permutexvar_epi16(__m512i indices, __m512i table) {
  return _mm512_permutex2var_epi16(table, indices, table);
}

__m512i _mm512_permutex2var_epi16(__m512i low, __m512i indices, __m512i high) {
  return merge(__m512i{}, kAllLanes, [&](size_t lane) {
    const auto index = laneAt<uint16_t>(&indices, lane);
    return laneAt<uint16_t>(index % 64 < 32 ? &low : &high, index % 32);
  });
}

__m512i _mm512_maskz_cvtepu8_epi32(__mmask16 mask, __m128i values) {
  return merge(__m512i{}, mask,
               [&](size_t lane) -> uint32_t { return laneAt<uint8_t>(&values, lane); });
}

__m512i _mm512_maskz_cvtepu16_epi32(__mmask16 mask, __m256i values) {
  return merge(__m512i{}, mask,
               [&](size_t lane) -> uint32_t { return laneAt<uint16_t>(&values, lane); });
}

__m512 _mm512_maskz_cvtph_ps(__mmask16 mask, __m256i values) {
  return merge(__m512{}, mask,
               [&](size_t lane) { return widenHalf(laneAt<uint16_t>(&values, lane)); });
}

__m512bh _mm512_cvtne2ps_pbh(__m512 high, __m512 low) {
  return merge(__m512bh{}, kAllLanes, [&](size_t lane) {
    return roundToBFloat16(laneAt<float>(lane < 16 ? &low : &high, lane % 16));
  });
}

__m512 _mm512_dpbf16_ps(__m512 sums, __m512bh lhs, __m512bh rhs) {
  return merge(__m512{}, kAllLanes, [&](size_t lane) {
    const auto left = laneAt<uint32_t>(&lhs, lane), right = laneAt<uint32_t>(&rhs, lane);
    const float sum = addProduct(flushed(laneAt<float>(&sums, lane)), highOf(left), highOf(right));
    return addProduct(sum, lowOf(left), lowOf(right));
  });
}
