// Loops that treat each element alone.

#include "Simd/Math.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

/// A function and its derivative at one point. The compiler drops whichever a loop does not use.
struct Tangent {
  Floats value, slope;
};

Floats sine(Floats x) {
  return mapLanes(x, [](float value) { return __builtin_sinf(value); });
}

Floats cosine(Floats x) {
  return mapLanes(x, [](float value) { return __builtin_cosf(value); });
}

Floats logarithm(Floats x) {
  return mapLanes(x, [](float value) { return __builtin_logf(value); });
}

Floats logarithmOfOnePlus(Floats x) {
  return mapLanes(x, [](float value) { return __builtin_log1pf(value); });
}

Floats roundDown(Floats x) {
  return mapLanes(x, [](float value) { return __builtin_floorf(value); });
}

/// Unlike exp(x) - 1, it does not cancel near 0.
Floats exponentialMinusOne(Floats x) { return hyperbolicTangent(x / 2) * (exponential(x) + 1); }

/// Unlike log(1 + exp(x)), it does not overflow.
Floats softplus(Floats x) {
  return greater(Floats{}, x) + logarithmOfOnePlus(exponential(-magnitude(x)));
}

/// x * sigmoid(inner), where `inner` is a function of x.
Tangent selfGated(Floats x, Tangent inner) {
  Floats gate = sigmoid(inner.value);
  return {x * gate, gate + x * gate * (1 - gate) * inner.slope};
}

Tangent geluTanh(Floats x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  constexpr auto kLinear = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  constexpr float kCubic = kLinear * 0.044715F;
  return selfGated(x, {x * (kLinear + kCubic * x * x), kLinear + 3 * kCubic * x * x});
}

Tangent errorFunction(Floats x) {
  constexpr auto kSlopeAtZero = static_cast<float>(2 * std::numbers::inv_sqrtpi);
  // The closed form cancels near zero.
  Floats series =
      kSlopeAtZero * x *
      polynomial(x * x, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
  Floats closed = 2 * normalDistribution(x * std::numbers::sqrt2_v<float>) - 1;
  return {magnitude(x) < 0.5F ? series : closed, kSlopeAtZero * exponential(-x * x)};
}

/// Calls `loop` with a callable from `Floats` to their `Tangent`.
template <typename Loop> void withFunction(ScalarFunction function, Loop loop) {
  switch (function) {
  case ScalarFunction::Neg:
    return loop([](Floats x) { return Tangent{-x, splat(-1)}; });
  case ScalarFunction::Exp:
    return loop([](Floats x) { return Tangent{exponential(x), exponential(x)}; });
  case ScalarFunction::Log:
    return loop([](Floats x) { return Tangent{logarithm(x), 1 / x}; });
  case ScalarFunction::Sqrt:
    return loop([](Floats x) { return Tangent{squareRoot(x), 0.5F / squareRoot(x)}; });
  case ScalarFunction::Rsqrt:
    return loop([](Floats x) { return Tangent{1 / squareRoot(x), -0.5F / (x * squareRoot(x))}; });
  case ScalarFunction::Sin:
    return loop([](Floats x) { return Tangent{sine(x), cosine(x)}; });
  case ScalarFunction::Cos:
    return loop([](Floats x) { return Tangent{cosine(x), -sine(x)}; });
  case ScalarFunction::Tanh:
    return loop([](Floats x) {
      Floats y = hyperbolicTangent(x);
      return Tangent{y, 1 - y * y};
    });
  case ScalarFunction::Sigmoid:
    return loop([](Floats x) {
      Floats y = sigmoid(x);
      return Tangent{y, y * (1 - y)};
    });
  case ScalarFunction::Relu:
    return loop(
        [](Floats x) { return Tangent{greater(Floats{}, x), x <= 0 ? Floats{} : splat(1)}; });
  case ScalarFunction::Silu:
    return loop([](Floats x) { return selfGated(x, {x, splat(1)}); });
  case ScalarFunction::Gelu:
    return loop([](Floats x) {
      Floats below = normalDistribution(x);
      return Tangent{x * below, below + x * normalDensity(x)};
    });
  case ScalarFunction::GeluTanh:
    return loop([](Floats x) { return geluTanh(x); });
  case ScalarFunction::Erf:
    return loop([](Floats x) { return errorFunction(x); });
  case ScalarFunction::Log1p:
    return loop([](Floats x) { return Tangent{logarithmOfOnePlus(x), 1 / (1 + x)}; });
  case ScalarFunction::Expm1:
    return loop([](Floats x) { return Tangent{exponentialMinusOne(x), exponential(x)}; });
  case ScalarFunction::Softplus:
    return loop([](Floats x) { return Tangent{softplus(x), sigmoid(x)}; });
  case ScalarFunction::Floor:
    return loop([](Floats x) { return Tangent{roundDown(x), Floats{}}; });
  }
}

void activate(ScalarFunction function, const float *input, const float *factors, float *result,
              int64_t count) {
  withFunction(function, [=](auto evaluate) {
    forEachVector(count, [=](auto at) {
      Floats values = evaluate(at.load(input)).value;
      at.store(result, factors ? values * at.load(factors) : values);
    });
  });
}

void activateGrad(ScalarFunction function, const float *gradient, const float *input, float *result,
                  int64_t count) {
  withFunction(function, [=](auto evaluate) {
    forEachVector(count, [=](auto at) {
      at.store(result, at.load(gradient) * evaluate(at.load(input)).slope);
    });
  });
}

void gatedGrad(ScalarFunction function, const float *gradient, const float *gate, const float *up,
               float *gateGradient, float *upGradient, int64_t count) {
  withFunction(function, [=](auto evaluate) {
    forEachVector(count, [=](auto at) {
      Tangent activation = evaluate(at.load(gate));
      Floats incoming = at.load(gradient);
      at.store(gateGradient, incoming * at.load(up) * activation.slope);
      at.store(upGradient, incoming * activation.value);
    });
  });
}

void combine(Arithmetic op, const float *lhs, const float *rhs, float *result, int64_t count) {
  auto loop = [=](auto apply) {
    forEachVector(count, [=](auto at) { at.store(result, apply(at.load(lhs), at.load(rhs))); });
  };
  switch (op) {
  case Arithmetic::Add:
    return loop([](Floats a, Floats b) { return a + b; });
  case Arithmetic::Sub:
    return loop([](Floats a, Floats b) { return a - b; });
  case Arithmetic::Mul:
    return loop([](Floats a, Floats b) { return a * b; });
  case Arithmetic::Div:
    return loop([](Floats a, Floats b) { return a / b; });
  }
}

void scale(const float *input, float factor, float *result, int64_t count) {
  forEachVector(count, [=](auto at) { at.store(result, at.load(input) * factor); });
}

void addScaled(const float *lhs, float lhsFactor, const float *rhs, float rhsFactor, float *result,
               int64_t count) {
  forEachVector(count, [=](auto at) {
    at.store(result, at.load(lhs) * lhsFactor + at.load(rhs) * rhsFactor);
  });
}

void multiplyAdd(const float *lhs, const float *rhs, const float *addend, float *result,
                 int64_t count) {
  forEachVector(count, [=](auto at) {
    at.store(result, at.load(lhs) * at.load(rhs) + (addend ? at.load(addend) : Floats{}));
  });
}

void select(const float *condition, const float *onPositive, const float *otherwise, float *result,
            int64_t count) {
  forEachVector(count, [=](auto at) {
    at.store(result, at.load(condition) > 0 ? at.load(onPositive) : at.load(otherwise));
  });
}

void maximum(const float *lhs, const float *rhs, float *result, int64_t count) {
  forEachVector(count, [=](auto at) {
    // Only NaN fails this comparison, and `greater` keeps one on its right.
    Floats left = at.load(lhs);
    at.store(result, left <= kInfinity ? greater(left, at.load(rhs)) : left);
  });
}

void dropout(DropoutRate rate, uint64_t randomKey, int64_t firstIndex, const float *input,
             float *result, int64_t count) {
  Bits keyLow = Bits{} + static_cast<uint32_t>(randomKey);
  Bits keyHigh = Bits{} + static_cast<uint32_t>(randomKey >> 32);
  forEachVector(count, [=](auto at) {
    Bits indices =
        __builtin_bit_cast(Bits, laneIndices()) + static_cast<uint32_t>(firstIndex + at.first);
    at.store(result, at.load(input) * dropoutFactors(rate, keyLow, keyHigh, indices));
  });
}

void adamW(const AdamWStep &step, float *parameter, float *gradient, float *average,
           float *squareAverage, int64_t count) {
  forEachVector(count, [=](auto at) {
    Floats clipped = at.load(gradient) * step.gradientFactor;
    Floats first = at.load(average) * step.beta1 + clipped * step.complement1;
    Floats second = at.load(squareAverage) * step.beta2 + clipped * clipped * step.complement2;
    Floats denominator = squareRoot(second) / step.rootCorrection + step.epsilon;
    at.store(parameter, at.load(parameter) * step.decay - step.stepSize * (first / denominator));
    at.store(average, first);
    at.store(squareAverage, second);
    at.store(gradient, Floats{});
  });
}

} // namespace

void installElementwise(Simd &table) {
  table.combine = combine;
  table.scale = scale;
  table.addScaled = addScaled;
  table.multiplyAdd = multiplyAdd;
  table.select = select;
  table.maximum = maximum;
  table.activate = activate;
  table.activateGrad = activateGrad;
  table.gatedGrad = gatedGrad;
  table.dropout = dropout;
  table.adamW = adamW;
}

} // namespace graft::runtime::cpu::GRAFT_ISA
