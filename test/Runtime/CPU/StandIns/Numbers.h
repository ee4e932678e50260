// The arithmetic of the bf16 instructions, for one lane. It rounds to nearest even, and takes
// subnormal operands and results as zeros.

#ifndef GRAFT_TEST_RUNTIME_CPU_STANDINS_NUMBERS_H
#define GRAFT_TEST_RUNTIME_CPU_STANDINS_NUMBERS_H

#include <cstdint>

namespace graft::runtime::cpu::emulated {

inline float flushed(uint32_t bits) {
  constexpr uint32_t kSign = 0x80000000, kExponent = 0x7f800000;
  const uint32_t kept = (bits & kExponent) != 0 ? bits : bits & kSign;
  return __builtin_bit_cast(float, kept);
}

inline float flushed(float value) { return flushed(__builtin_bit_cast(uint32_t, value)); }

inline float lowOf(uint32_t pair) { return flushed(pair << 16); }
inline float highOf(uint32_t pair) { return flushed(pair & 0xffff0000); }

/// The product is exact in double precision, which also has bits enough that rounding the sum twice
/// is the same as rounding it once.
inline float addProduct(float sum, float lhs, float rhs) {
  return flushed(static_cast<float>(sum + static_cast<double>(lhs) * rhs));
}

inline uint16_t roundToBFloat16(float value) {
  constexpr uint32_t kQuiet = 0x40;
  const auto bits = __builtin_bit_cast(uint32_t, flushed(value));
  return __builtin_isnan(value) ? (bits >> 16) | kQuiet : (bits + 0x7fff + (bits >> 16) % 2) >> 16;
}

} // namespace graft::runtime::cpu::emulated

#endif // GRAFT_TEST_RUNTIME_CPU_STANDINS_NUMBERS_H
