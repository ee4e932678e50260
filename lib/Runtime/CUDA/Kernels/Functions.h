// The elementwise functions, with their derivatives.

#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_FUNCTIONS_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_FUNCTIONS_H

#include "CUDA/Elements.h"
#include "Operands/Arithmetic.h"

#include <cmath>
#include <numbers>

namespace graft::runtime::cuda {

struct Tangent {
  float value, slope;
};

struct Rotation {
  float sine, cosine;
};

/// `sincosf` keeps an array in local memory for large angles. Taking whole turns out in double
/// precision is as exact, up to angles far beyond any position.
__device__ __forceinline__ Rotation rotationBy(float angle) {
  const double halfTurns = angle * std::numbers::inv_pi;
  Rotation rotation{};
  sincospif(static_cast<float>(halfTurns - 2 * rint(halfTurns / 2)), &rotation.sine,
            &rotation.cosine);
  return rotation;
}

__device__ __forceinline__ float sigmoid(float x) { return __frcp_rn(1 + expf(-x)); }

/// x * sigmoid(inner), where `inner` is a function of x.
__device__ __forceinline__ Tangent selfGated(float x, Tangent inner) {
  const float gate = sigmoid(inner.value);
  return {x * gate, gate + x * gate * (1 - gate) * inner.slope};
}

__device__ __forceinline__ Tangent gelu(float x) {
  constexpr auto kInverseRoot2 = static_cast<float>(1 / std::numbers::sqrt2);
  constexpr auto kPeakDensity = static_cast<float>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  const float below = erfcf(-x * kInverseRoot2) / 2;
  return {x * below, below + x * kPeakDensity * expf(-x * x / 2)};
}

__device__ __forceinline__ Tangent geluTanh(float x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  constexpr auto kLinear = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  constexpr float kCubic = kLinear * 0.044715F;
  return selfGated(x, {x * (kLinear + kCubic * x * x), kLinear + 3 * kCubic * x * x});
}

__device__ __forceinline__ Tangent errorFunction(float x) {
  constexpr auto kSlopeAtZero = static_cast<float>(2 * std::numbers::inv_sqrtpi);
  return {erff(x), kSlopeAtZero * expf(-x * x)};
}

struct Tangents {
  Pack values, slopes;
};

/// The choice is made once for the pack, and what a caller leaves unused is never computed.
__device__ __forceinline__ Tangents evaluate(ScalarFunction function, const Pack &inputs) {
  const auto each = [&](auto tangentAt) {
    Tangents result;
    GRAFT_UNROLL
    for (int index = 0; index < kPackElements; ++index) {
      const Tangent tangent = tangentAt(inputs.values[index]);
      result.values.values[index] = tangent.value;
      result.slopes.values[index] = tangent.slope;
    }
    return result;
  };
  switch (function) {
  case ScalarFunction::Neg:
    return each([](float x) { return Tangent{-x, -1}; });
  case ScalarFunction::Exp:
    return each([](float x) { return Tangent{expf(x), expf(x)}; });
  case ScalarFunction::Log:
    return each([](float x) { return Tangent{logf(x), 1 / x}; });
  case ScalarFunction::Sqrt:
    return each([](float x) { return Tangent{sqrtf(x), 0.5F / sqrtf(x)}; });
  case ScalarFunction::Rsqrt:
    return each([](float x) { return Tangent{1 / sqrtf(x), -0.5F / (x * sqrtf(x))}; });
  case ScalarFunction::Sin:
    return each([](float x) { return Tangent{rotationBy(x).sine, rotationBy(x).cosine}; });
  case ScalarFunction::Cos:
    return each([](float x) { return Tangent{rotationBy(x).cosine, -rotationBy(x).sine}; });
  case ScalarFunction::Tanh:
    return each([](float x) { return Tangent{tanhf(x), 1 - tanhf(x) * tanhf(x)}; });
  case ScalarFunction::Sigmoid:
    return each([](float x) { return Tangent{sigmoid(x), sigmoid(x) * (1 - sigmoid(x))}; });
  case ScalarFunction::Relu:
    return each([](float x) { return x <= 0 ? Tangent{0, 0} : Tangent{x, 1}; });
  case ScalarFunction::Silu:
    return each([](float x) { return selfGated(x, {x, 1}); });
  case ScalarFunction::Gelu:
    return each([](float x) { return gelu(x); });
  case ScalarFunction::Erf:
    return each([](float x) { return errorFunction(x); });
  case ScalarFunction::Log1p:
    return each([](float x) { return Tangent{log1pf(x), 1 / (1 + x)}; });
  case ScalarFunction::Expm1:
    return each([](float x) { return Tangent{expm1f(x), expf(x)}; });
  case ScalarFunction::Softplus:
    return each([](float x) { return Tangent{fmaxf(x, 0) + log1pf(expf(-fabsf(x))), sigmoid(x)}; });
  case ScalarFunction::Floor:
    return each([](float x) { return Tangent{floorf(x), 0}; });
  case ScalarFunction::GeluTanh:
    break;
  }
  return each([](float x) { return geluTanh(x); });
}

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_FUNCTIONS_H
