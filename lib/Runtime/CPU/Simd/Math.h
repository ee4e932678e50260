// Functions of vectors, accurate to a few units in the last place unless they say otherwise.

#ifndef GRAFT_LIB_RUNTIME_CPU_SIMD_MATH_H
#define GRAFT_LIB_RUNTIME_CPU_SIMD_MATH_H

#include "Simd/Vector.h"

#include <numbers>

namespace graft::runtime::cpu::GRAFT_ISA {

/// The coefficients start with the constant term.
template <typename... Rest> Floats polynomial(Floats x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0)
    return splat(constant);
  else
    return polynomial(x, rest...) * x + constant;
}

/// x in units of ln 2, rounded to a whole number n. Then e^x is 2^n times e to a small rest.
class Doublings {
public:
  explicit Doublings(Floats x) : rounded(x * std::numbers::log2e_v<float> + kRounder) {}

  Floats count() const { return rounded - kRounder; }
  /// 2^n, for n from -126 to 127. The next gives infinity.
  Floats power() const { return fromBits(bitsOf(rounded) << 23); }

  /// x - n * ln 2, without a rounding that grows with x.
  Floats restOf(Floats x) const {
    // So short that its product with n is exact.
    constexpr float kLn2High = 0x1.62ep-1F;
    constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
    return x - count() * kLn2High - count() * kLn2Low;
  }

private:
  /// Adding this leaves the nearest integer in the low bits, with the bias of an exponent field.
  static constexpr float kRounder = 0x1.8p23F + 127;

  Floats rounded;
};

/// e^x within ln 2 / 2 of zero, as a minimax fit with a relative error below 1e-7.
inline Floats exponentialOfRest(Floats x) {
  return polynomial(x, 1.0F, 0.9999997F, 0.49999148F, 0.16667639F, 0.04189816F, 0.008290272F);
}

inline Floats exponential(Floats x) {
  x = lesser(splat(89), greater(splat(-104), x));
  const Doublings doublings(x);
  // Two factors reach the largest numbers and the subnormals, which one exponent field cannot.
  const Ints whole = __builtin_convertvector(doublings.count(), Ints), half = whole >> 1;
  const auto powerOfTwo = [](Ints exponent) {
    return fromBits((__builtin_bit_cast(Bits, exponent) + 127) << 23);
  };
  return exponentialOfRest(doublings.restOf(x)) * powerOfTwo(half) * powerOfTwo(whole - half);
}

/// e^x for x below 88. Weights too small to matter become zeros, since subnormal numbers would
/// slow down the matmuls that they go into.
inline Floats softmaxWeight(Floats x) {
  const Doublings doublings(x);
  // x is a rounded difference, so a more exact rest would gain nothing.
  const Floats rest = x - doublings.count() * std::numbers::ln2_v<float>;
  return x < -64 ? Floats{} : exponentialOfRest(rest) * doublings.power();
}

/// Results that would be subnormal may be zeros.
inline Floats sigmoid(Floats x) {
  const Floats exponent = lesser(splat(89), greater(splat(-87), -x));
  const Doublings doublings(exponent);
  return 1 / (1 + exponentialOfRest(doublings.restOf(exponent)) * doublings.power());
}

inline Floats hyperbolicTangent(Floats x) {
  // The closed form cancels near zero.
  Floats series = x * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return magnitude(x) < 0.3F ? series : 1 - 2 / (exponential(2 * x) + 1);
}

inline Floats squareRoot(Floats x) {
  return mapLanes(x, [](float value) { return __builtin_sqrtf(value); });
}

inline Floats normalDensity(Floats x) {
  constexpr auto kPeak = static_cast<float>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return kPeak * exponential(-0.5F * x * x);
}

/// The standard normal distribution function, as a rational fit with an absolute error near 1e-7.
inline Floats normalDistribution(Floats x) {
  Floats t = 1 / (1 + 0.2316419F * magnitude(x));
  Floats tail = normalDensity(x) * t *
                polynomial(t, 0.31938153F, -0.35656378F, 1.7814779F, -1.821256F, 1.3302744F);
  return x < 0 ? tail : 1 - tail;
}

/// What dropout multiplies each element by. Each lane hashes its index with a 64-bit key.
inline Floats dropoutFactors(DropoutRate rate, Bits keyLow, Bits keyHigh, Bits indices) {
  return getDropoutBits(keyLow, keyHigh, indices) >= rate.threshold ? splat(rate.scale) : Floats{};
}

} // namespace graft::runtime::cpu::GRAFT_ISA

#endif // GRAFT_LIB_RUNTIME_CPU_SIMD_MATH_H
