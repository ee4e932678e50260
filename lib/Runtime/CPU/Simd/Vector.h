// The vectors of the instruction set that this file is compiled for, which `GRAFT_ISA` names.
//
// The linker keeps one copy of an inline function, and might pick the one compiled for AVX-512. So
// everything in this folder lives in the instruction set's own namespace, and calls no inline
// function from outside it, not even `std::min`.

#ifndef GRAFT_LIB_RUNTIME_CPU_SIMD_VECTOR_H
#define GRAFT_LIB_RUNTIME_CPU_SIMD_VECTOR_H

#include "Simd.h"

#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace graft::runtime::cpu::GRAFT_ISA {

#if defined(__AVX512F__)
inline constexpr int64_t kLanes = 16;
#elif defined(__AVX2__)
inline constexpr int64_t kLanes = 8;
#else
inline constexpr int64_t kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = uint16_t __attribute__((vector_size(2 * kLanes)));

/// The vectors in a row of a matmul's register block. Without AVX2, only attention and skinny
/// matmuls use such blocks.
inline constexpr int kBlockVectors = kLanes == 8 ? 2 : 4;
inline constexpr int64_t kPanelColumns = kBlockVectors * kLanes;

inline constexpr float kInfinity = __builtin_inff();

void installAttention(Simd &table);
void installConversions(Simd &table);
void installElementwise(Simd &table);
void installPanels(Simd &table);
void installMatmul(Simd &table);
void installQuantization(Simd &table);
void installRows(Simd &table);

void transpose(const float *source, int64_t sourceStride, float *result, int64_t resultStride,
               int64_t rows, int64_t columns);

template <typename T> T lesser(T lhs, T rhs) { return lhs < rhs ? lhs : rhs; }
/// Gives `rhs` if either is NaN, as does `lesser`.
template <typename T> T greater(T lhs, T rhs) { return lhs > rhs ? lhs : rhs; }

/// Unlike adding zero, subtracting it changes no value, so it compiles to a plain broadcast.
inline Floats splat(float value) { return value - Floats{}; }
inline Bits bitsOf(Floats values) { return __builtin_bit_cast(Bits, values); }
inline Floats fromBits(Bits bits) { return __builtin_bit_cast(Floats, bits); }
inline Floats magnitude(Floats values) { return fromBits(bitsOf(values) & 0x7fffffffU); }

template <typename Vector> Vector loadAs(const void *source) {
  Vector values;
  std::memcpy(&values, source, sizeof values);
  return values;
}

inline Floats load(const float *source) { return loadAs<Floats>(source); }

inline void store(float *target, Floats values) {
  // On the name: on the type, Clang ignores it.
  using Unaligned [[gnu::aligned(4)]] = Floats;
  *reinterpret_cast<Unaligned *>(target) = values;
}

// Compilers split the portable form into halves.
inline Bits extend(Shorts values) {
#if defined(__AVX512F__)
  return __builtin_bit_cast(
      Bits, _mm512_maskz_cvtepu16_epi32(0xffff, __builtin_bit_cast(__m256i, values)));
#elif defined(__AVX2__)
  return __builtin_bit_cast(Bits, _mm256_cvtepu16_epi32(__builtin_bit_cast(__m128i, values)));
#else
  return __builtin_convertvector(values, Bits);
#endif
}

inline Ints laneIndices() {
  static constexpr int32_t kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return loadAs<Ints>(kIndices);
}

/// By halves, so that few additions wait for each other.
inline float sumOfLanes(Floats values) {
  float sums[kLanes];
  store(sums, values);
#pragma GCC unroll 4
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
#pragma GCC unroll 8
    for (int lane = 0; lane < distance; ++lane)
      sums[lane] += sums[lane + distance];
  return sums[0];
}

template <typename Scalar> Floats mapLanes(Floats values, Scalar function) {
  for (int lane = 0; lane < kLanes; ++lane)
    values[lane] = function(values[lane]);
  return values;
}

/// A whole vector's place in some arrays.
struct Whole {
  // NOLINTNEXTLINE(readability-identifier-naming): generic code reads it as it does a `Tail`'s.
  static constexpr int64_t count = kLanes;
  int64_t first;

  Floats load(const float *array) const { return GRAFT_ISA::load(array + first); }
  void store(float *array, Floats values) const { GRAFT_ISA::store(array + first, values); }
  static Floats padWith(float filler, Floats values) { return values; }
};

/// The place of the elements after the last whole vector. The other lanes load as zeros.
struct Tail {
  int64_t count;
  int64_t first;

  Ints mask() const { return laneIndices() < static_cast<int32_t>(count); }
  Floats padWith(float filler, Floats values) const { return mask() ? values : splat(filler); }

#if defined(__AVX512F__)
  __mmask16 maskBits() const { return static_cast<__mmask16>((1U << count) - 1); }
  Floats load(const float *array) const { return _mm512_maskz_loadu_ps(maskBits(), array + first); }
  void store(float *array, Floats values) const {
    _mm512_mask_storeu_ps(array + first, maskBits(), values);
  }
#elif defined(__AVX2__)
  Floats load(const float *array) const {
    return _mm256_maskload_ps(array + first, __builtin_bit_cast(__m256i, mask()));
  }
  void store(float *array, Floats values) const {
    _mm256_maskstore_ps(array + first, __builtin_bit_cast(__m256i, mask()), values);
  }
#else
  Floats load(const float *array) const {
    Floats values{};
    std::memcpy(&values, array + first, count * sizeof(float));
    return values;
  }
  void store(float *array, Floats values) const {
    std::memcpy(array + first, &values, count * sizeof(float));
  }
#endif
};

/// Calls `body` with each `Whole` in [first, last), then with the `Tail`.
template <typename Body>
[[gnu::flatten]] void forEachVector(int64_t first, int64_t last, Body body) {
  for (; first + kLanes <= last; first += kLanes)
    body(Whole{first});
  if (first < last)
    body(Tail{last - first, first});
}

template <typename Body> void forEachVector(int64_t count, Body body) {
  forEachVector(0, count, body);
}

/// Adds up `term` at every place. Short runs keep one large term from swallowing many small ones.
template <typename Term> [[gnu::flatten]] double sumOver(int64_t count, Term term) {
  constexpr int64_t kRun = 64 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < count; first += kRun) {
    Floats sums{};
    forEachVector(first, lesser(count, first + kRun),
                  [&](auto at) { sums += at.padWith(0, term(at)); });
    total += sumOfLanes(sums);
  }
  return total;
}

/// The largest `term` at any place that is not NaN.
template <typename Term> [[gnu::flatten]] float largestOver(int64_t count, Term term) {
  Floats maxima = splat(-kInfinity);
  forEachVector(count,
                [&](auto at) { maxima = greater(at.padWith(-kInfinity, term(at)), maxima); });
  float largest = maxima[0];
  for (int lane = 1; lane < kLanes; ++lane)
    largest = greater<float>(maxima[lane], largest);
  return largest;
}

} // namespace graft::runtime::cpu::GRAFT_ISA

#endif // GRAFT_LIB_RUNTIME_CPU_SIMD_VECTOR_H
