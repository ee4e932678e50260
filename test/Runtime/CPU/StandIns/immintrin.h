// Stands in for the compiler's header, with only the intrinsics that the AVX-512 loops use.
//
// They are not inline, since the loops are unrolled so far that they would take long to compile.

#ifndef GRAFT_TEST_RUNTIME_CPU_STANDINS_IMMINTRIN_H
#define GRAFT_TEST_RUNTIME_CPU_STANDINS_IMMINTRIN_H

#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are Intel's.

using __m128 = float __attribute__((vector_size(16)));
using __m512 = float __attribute__((vector_size(64)));
using __m128i = long long __attribute__((vector_size(16)));
using __m256i = long long __attribute__((vector_size(32)));
using __m512i = long long __attribute__((vector_size(64)));
using __m512bh = short __attribute__((vector_size(64)));
using __mmask8 = uint8_t;
using __mmask16 = uint16_t;
using __mmask32 = uint32_t;

// Loads and stores. They do not touch the memory of lanes outside the mask.
__m128 _mm_loadu_ps(const float *source);
__m512 _mm512_maskz_loadu_ps(__mmask16 mask, const void *source);
__m256i _mm256_maskz_loadu_epi16(__mmask16 mask, const void *source);
__m512i _mm512_maskz_loadu_epi16(__mmask32 mask, const void *source);
void _mm512_storeu_si512(void *target, __m512i values);
void _mm512_mask_storeu_ps(void *target, __mmask16 mask, __m512 values);
void _mm512_mask_storeu_epi16(void *target, __mmask32 mask, __m512i values);

// Parts of vectors.
__m512i _mm512_setzero_si512();
__m512 _mm512_mask_broadcast_f32x4(__m512 others, __mmask16 mask, __m128 quarter);
__m512 _mm512_maskz_broadcast_f32x4(__mmask16 mask, __m128 quarter);
__m512i _mm512_mask_broadcast_i32x4(__m512i others, __mmask16 mask, __m128i quarter);
__m512i _mm512_maskz_broadcast_i32x4(__mmask16 mask, __m128i quarter);
__m512i _mm512_inserti32x4(__m512i values, __m128i quarter, int place);
__m256i _mm512_maskz_extracti64x4_epi64(__mmask8 mask, __m512i values, int half);

// Shuffles within each quarter of a vector.
__m512 _mm512_maskz_unpacklo_ps(__mmask16 mask, __m512 even, __m512 odd);
__m512 _mm512_maskz_unpackhi_ps(__mmask16 mask, __m512 even, __m512 odd);
__m512 _mm512_maskz_shuffle_ps(__mmask16 mask, __m512 low, __m512 high, int choices);
__m512i _mm512_shuffle_epi8(__m512i table, __m512i indices);

// Shuffles of whole vectors.
__m512 _mm512_maskz_permutexvar_ps(__mmask16 mask, __m512i indices, __m512 table);
__m512i _mm512_permutexvar_epi16(__m512i indices, __m512i table);
__m512i _mm512_permutex2var_epi16(__m512i low, __m512i indices, __m512i high);

// Conversions and matmuls.
__m512i _mm512_maskz_cvtepu8_epi32(__mmask16 mask, __m128i values);
__m512i _mm512_maskz_cvtepu16_epi32(__mmask16 mask, __m256i values);
__m512 _mm512_maskz_cvtph_ps(__mmask16 mask, __m256i values);
__m512bh _mm512_cvtne2ps_pbh(__m512 high, __m512 low);
__m512 _mm512_dpbf16_ps(__m512 sums, __m512bh lhs, __m512bh rhs);

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#endif // GRAFT_TEST_RUNTIME_CPU_STANDINS_IMMINTRIN_H
