// Loops over one token's features.

#include "Simd/Math.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

double sum(const float *values, int64_t count) {
  return sumOver(count, [=](auto at) { return at.load(values); });
}

double dot(const float *lhs, const float *rhs, int64_t count) {
  return sumOver(count, [=](auto at) { return at.load(lhs) * at.load(rhs); });
}

template <typename Term> float meanOver(int64_t count, Term term) {
  return static_cast<float>(sumOver(count, term) / static_cast<double>(count));
}

/// Gives a norm's input with its statistics taken out.
class Standardized {
public:
  Standardized(const NormSettings &norm, const float *input) : input(input) {
    if (norm.centered)
      mean = meanOver(norm.width, [=](auto at) { return at.load(input); });
    float variance = meanOver(norm.width, [&](auto at) {
      Floats deviation = at.load(input) - mean;
      return deviation * deviation;
    });
    factor = 1 / __builtin_sqrtf(variance + norm.epsilon);
  }

  template <typename Place> Floats operator()(Place at) const {
    return (at.load(input) - mean) * factor;
  }
  float inverseDeviation() const { return factor; }

private:
  const float *input;
  float mean = 0;
  float factor;
};

void normalize(const NormSettings &norm, const float *input, const float *weight, const float *bias,
               float *result) {
  Standardized standardized(norm, input);
  forEachVector(norm.width, [=](auto at) {
    Floats values = weight ? standardized(at) * at.load(weight) : standardized(at);
    at.store(result, bias ? values + at.load(bias) : values);
  });
}

/// With g = gradient * weight and z the standardized input, the result is
/// (g - z * mean(g * z) - mean(g)) / deviation. The last mean is there only if the norm is
/// centered.
void normalizeGrad(const NormSettings &norm, const float *gradient, const float *input,
                   const float *weight, const float *addend, float *result) {
  Standardized standardized(norm, input);
  auto weighted = [=](auto at) {
    return weight ? at.load(gradient) * at.load(weight) : at.load(gradient);
  };
  float projection = meanOver(norm.width, [=](auto at) { return weighted(at) * standardized(at); });
  float mean = norm.centered ? meanOver(norm.width, weighted) : 0;
  forEachVector(norm.width, [=](auto at) {
    Floats values =
        (weighted(at) - standardized(at) * projection - mean) * standardized.inverseDeviation();
    at.store(result, addend ? values + at.load(addend) : values);
  });
}

void rotateHalves(const float *input, const float *cosines, const float *sines, float sign,
                  float *result, int64_t heads, int64_t headSize, int64_t pairs) {
  for (int64_t head = 0; head < heads; ++head, input += headSize, result += headSize) {
    forEachVector(pairs, [=](auto at) {
      Floats front = at.load(input);
      Floats back = at.load(input + pairs);
      Floats cosine = at.load(cosines);
      Floats sine = at.load(sines) * sign;
      at.store(result, front * cosine - back * sine);
      at.store(result + pairs, back * cosine + front * sine);
    });
  }
}

Floats swapNeighbours(Floats values) {
  using Couples = uint64_t __attribute__((vector_size(sizeof(Floats))));
  const auto couples = __builtin_bit_cast(Couples, values);
  return __builtin_bit_cast(Floats, couples << 32 | couples >> 32);
}

void rotateNeighbours(const float *input, const float *cosines, const float *sines, float *result,
                      int64_t heads, int64_t headSize, int64_t pairs) {
  for (int64_t head = 0; head < heads; ++head, input += headSize, result += headSize) {
    forEachVector(2 * pairs, [=](auto at) {
      Floats values = at.load(input);
      at.store(result, values * at.load(cosines) + swapNeighbours(values) * at.load(sines));
    });
  }
}

void capLogits(const float *logits, float factor, float softcap, float *result, int64_t count) {
  forEachVector(count, [=](auto at) {
    at.store(result, hyperbolicTangent(at.load(logits) * factor) * softcap);
  });
}

float largest(const float *values, int64_t count) {
  return largestOver(count, [=](auto at) { return at.load(values); });
}

/// Unlike `weighLogits` it keeps tiny weights, since a model may take their logarithm.
void softmax(const float *input, float *result, int64_t count) {
  float shift = largest(input, count);
  double total = sumOver(count, [=](auto at) {
    Floats terms = exponential(at.load(input) - shift);
    at.store(result, terms);
    return terms;
  });
  auto factor = static_cast<float>(1 / total);
  forEachVector(count, [=](auto at) { at.store(result, at.load(result) * factor); });
}

double weighLogits(const float *logits, float largest, float *weights, int64_t count) {
  // The difference of two infinities is NaN, though other parts of the row may be finite.
  float shift = largest == -kInfinity ? 0 : largest;
  return sumOver(count, [=](auto at) {
    Floats terms = softmaxWeight(at.load(logits) - shift);
    if (weights)
      at.store(weights, terms);
    return terms;
  });
}

void logitGradient(const LogitSlope &slope, const float *weights, const float *logits,
                   float *result, int64_t count) {
  float perWeight = slope.perWeight;
  float uniform = slope.uniform;
  float inverseCap = slope.inverseCap;
  forEachVector(count, [=](auto at) {
    Floats gradient = at.load(weights) * perWeight - uniform;
    if (inverseCap != 0) {
      Floats tangent = at.load(logits) * inverseCap;
      gradient *= 1 - tangent * tangent;
    }
    at.store(result, gradient);
  });
}

} // namespace

void installRows(Simd &table) {
  table.sum = sum;
  table.dot = dot;
  table.normalize = normalize;
  table.normalizeGrad = normalizeGrad;
  table.softmax = softmax;
  table.rotateHalves = rotateHalves;
  table.rotateNeighbours = rotateNeighbours;
  table.capLogits = capLogits;
  table.largest = largest;
  table.weighLogits = weighLogits;
  table.logitGradient = logitGradient;
}

} // namespace graft::runtime::cpu::GRAFT_ISA
