// 4-bit codes, which index a table of levels.

#ifndef GRAFT_LIB_RUNTIME_CPU_SIMD_NIBBLES_H
#define GRAFT_LIB_RUNTIME_CPU_SIMD_NIBBLES_H

#include "Simd/Vector.h"

namespace graft::runtime::cpu::GRAFT_ISA {

/// A vector of codes. Other codes' bits lie above each.
template <bool IsHighHalfFirst> Bits nibblesAt(const void *start) {
  const Bits firstBit =
      ((__builtin_bit_cast(Bits, laneIndices()) % 8) ^ uint32_t{IsHighHalfFirst}) * 4;
#if defined(__AVX512F__)
  const void *second = static_cast<const std::byte *>(start) + 4;
  return (laneIndices() < 8 ? Bits{} + loadAs<uint32_t>(start)
                            : Bits{} + loadAs<uint32_t>(second)) >>
         firstBit;
#elif defined(__AVX2__)
  return (Bits{} + loadAs<uint32_t>(start)) >> firstBit;
#else
  return (Bits{} + loadAs<uint16_t>(start)) >> firstBit;
#endif
}

/// Reads only the low four bits of each lane.
inline Floats lookUp(const float *levels, Bits codes) {
#if defined(__AVX512F__)
  return _mm512_maskz_permutexvar_ps(0xffff, __builtin_bit_cast(__m512i, codes), load(levels));
#elif defined(__AVX2__)
  Floats low = _mm256_permutevar8x32_ps(load(levels), __builtin_bit_cast(__m256i, codes));
  Floats high = _mm256_permutevar8x32_ps(load(levels + 8), __builtin_bit_cast(__m256i, codes));
  return _mm256_blendv_ps(low, high, fromBits(codes << 28));
#else
  codes &= 15;
  return Floats{levels[codes[0]], levels[codes[1]], levels[codes[2]], levels[codes[3]]};
#endif
}

} // namespace graft::runtime::cpu::GRAFT_ISA

#endif // GRAFT_LIB_RUNTIME_CPU_SIMD_NIBBLES_H
