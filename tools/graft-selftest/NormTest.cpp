// Norms and rotary embeddings.

#include "Harness.h"

namespace graft::runtime::selftest {
namespace {

constexpr const char *kEpsilon = R"({"epsilon": 0.01})";

Values normalize(Values values, const Values &weight, const Values &bias, bool centered) {
  size_t width = weight.size();
  for (size_t first = 0; first < values.size(); first += width) {
    std::span<double> row(&values[first], width);
    double mean = 0;
    double variance = 0;
    for (double value : row)
      mean += centered ? value / static_cast<double>(width) : 0;
    for (double value : row)
      variance += (value - mean) * (value - mean) / static_cast<double>(width);
    for (size_t i = 0; i < width; ++i)
      row[i] = (row[i] - mean) / std::sqrt(variance + 0.01) * weight[i] + bias[i];
  }
  return values;
}

/// In closed form, for rows that are too wide for finite differences.
Values normalizationGradient(Values gradient, const Values &x, const Values &weight,
                             bool centered) {
  size_t width = weight.size();
  auto count = static_cast<double>(width);
  for (size_t first = 0; first < x.size(); first += width) {
    double mean = 0, variance = 0.01, meanPull = 0, meanSlope = 0;
    for (size_t i = 0; centered && i < width; ++i)
      mean += x[first + i] / count;
    for (size_t i = 0; i < width; ++i) {
      double deviation = x[first + i] - mean;
      gradient[first + i] *= weight[i];
      variance += deviation * deviation / count;
      meanPull += centered ? gradient[first + i] / count : 0;
      meanSlope += gradient[first + i] * deviation / count;
    }
    for (size_t i = first; i < first + width; ++i)
      gradient[i] =
          (gradient[i] - meanPull - (x[i] - mean) * meanSlope / variance) / std::sqrt(variance);
  }
  return gradient;
}

using Norms = KernelTest;

TEST_F(Norms, MatchTheReference) {
  for (ElementType type : kFloatTypes) {
    for (int64_t width : {1, 37, 64, 1100, 4096, 8200}) {
      Tensor x = random(type, {kT, 2, width}, -1, 3);
      Tensor weight = random(F32, {width});
      Tensor bias = random(type, {width});
      Values values = read(x);
      Values ones(width, 1);
      Values zeros(width, 0);

      Tensor result = poisoned(F32, x.type.shape);
      run({"rms_norm", {x}, {result}, kEpsilon});
      EXPECT_TRUE(holds(result, normalize(values, ones, zeros, false)));
      run({"layer_norm", {x, std::nullopt, bias}, {result}, kEpsilon});
      EXPECT_TRUE(holds(result, normalize(values, ones, read(bias), true)));
      result = poisoned(x.type);
      run({"rms_norm", {x, weight}, {result}, kEpsilon});
      EXPECT_TRUE(holds(result, normalize(values, read(weight), zeros, false)));
      run({"layer_norm", {x, weight, bias}, {result}, kEpsilon});
      EXPECT_TRUE(holds(result, normalize(values, read(weight), read(bias), true)));
      run({"rms_norm", {x, bias}, {x}, kEpsilon});
      EXPECT_TRUE(holds(x, normalize(values, read(bias), zeros, false)));
    }
  }
}

TEST_F(Norms, ALargeMeanDoesNotCancelTheVariance) {
  setRows({1});
  Tensor x = filled(F32, {kT, 4}, {9999, 10001, 9998, 10002});
  Values expected = normalize(read(x), Values(4, 1), Values(4, 0), true);
  run({"layer_norm", {x}, {x}, kEpsilon});
  EXPECT_TRUE(holds(x, expected));
}

TEST_F(Norms, GradientsMatchFiniteDifferences) {
  setRows({3});
  for (bool centered : {false, true}) {
    for (ElementType type : kFloatTypes) {
      std::string op = centered ? "layer_norm_grad" : "rms_norm_grad";
      Tensor x = random(type, {kT, 37}, -1, 3);
      Tensor gradient = random(type, {kT, 37});
      Tensor addend = random(type, {kT, 37});
      Tensor weight = random(BF16, {37});
      auto gradientWith = [&](const Values &weights) {
        auto forward = [&](const Values &point) {
          return normalize(point, weights, Values(37, 0), centered);
        };
        return differentiate(forward, read(x), read(gradient));
      };

      Values expected = gradientWith(read(weight));
      std::ranges::transform(expected, read(addend), expected.begin(), std::plus());
      run({op, {gradient, x, weight, addend}, {addend}, kEpsilon});
      EXPECT_TRUE(holds(addend, expected)) << op;
      expected = gradientWith(Values(37, 1));
      run({op, {gradient, x}, {gradient}, kEpsilon});
      EXPECT_TRUE(holds(gradient, expected)) << op;
    }
  }
}

TEST_F(Norms, GradientsTakeRowsOfWholeVectors) {
  setRows({2});
  for (int64_t width : {64, 4096, 8200}) {
    for (ElementType type : {F32, BF16}) {
      Tensor x = random(type, {kT, width}, -1, 3);
      Tensor gradient = random(type, {kT, width});
      Tensor weight = random(width == 4096 ? type : F32, {width});
      for (bool centered : {false, true}) {
        Tensor result = random(type, {kT, width});
        Values expected = normalizationGradient(read(gradient), read(x), read(weight), centered);
        std::ranges::transform(expected, read(result), expected.begin(), std::plus());
        run({centered ? "layer_norm_grad" : "rms_norm_grad",
             {gradient, x, weight, result},
             {result},
             kEpsilon});
        EXPECT_TRUE(holds(result, expected)) << width;
      }
    }
  }
}

TEST_F(Norms, RefuseMismatchedOperands) {
  Tensor x = random(F32, {kT, 8});
  Tensor y = random(F32, {kT, 8});
  EXPECT_TRUE(refuses({"rms_norm", {x, random(F32, {7})}, {y}, kEpsilon}, "weight must be 8xf32"));
  EXPECT_TRUE(
      refuses({"rms_norm", {random(F32, {kT})}, {poisoned(F32, {kT})}, kEpsilon}, "over tokens"));
  EXPECT_TRUE(refuses({"rms_norm_grad", {y, x}, {x}, kEpsilon}, "result overlaps input"));
}

using Softmax = KernelTest;

TEST_F(Softmax, MatchesTheReferenceAndWorksInPlace) {
  for (ElementType type : kFloatTypes) {
    for (int64_t width : {1, 37, 64, 4100}) {
      Tensor x = random(type, {kT, 2, width}, -4, 4);
      Values expected = read(x);
      for (auto first = expected.begin(); first != expected.end(); first += width) {
        std::span<double> row(first, width);
        double total = 0;
        for (double &value : row)
          total += value = std::exp(value);
        for (double &value : row)
          value /= total;
      }
      for (const Tensor &result : {poisoned(F32, x.type.shape), x}) {
        run({"softmax", {x}, {result}});
        EXPECT_TRUE(holds(result, expected)) << width;
      }
    }
  }
}

TEST_F(Softmax, TakesExtremeValues) {
  auto softmax = [&](const Values &values) {
    Tensor x = filled(F32, {std::ssize(values)}, values);
    run({"softmax", {x}, {x}});
    return x;
  };
  EXPECT_EQ(read(softmax({1e4, -INFINITY, 1e4, 0})), Values({0.5, 0, 0.5, 0}));
  EXPECT_EQ(read(softmax({-1e30, -1e30})), Values({0.5, 0.5}));
  EXPECT_NEAR(std::log(read(softmax({0, -80}))[1]), -80, 1e-5);
  EXPECT_TRUE(holds(softmax({-INFINITY, -INFINITY}), {NAN, NAN}));
  EXPECT_TRUE(holds(softmax({1, NAN}), {NAN, NAN}));
  EXPECT_TRUE(refuses({"softmax", {random(F32, {kT})}, {perToken()}}, "last dim that is static"));
  EXPECT_TRUE(refuses({"softmax", {scalar(1)}, {scalar(1)}}, "last dim that is static"));
}

using Rotary = KernelTest;

TEST_F(Rotary, TableKeepsDistantPositionsApart) {
  setRows({4});
  Values positions = {0, 1000, 1001, 131071};
  Tensor frequencies = filled(F32, {3}, {1, 0.31, 1e-4});
  Tensor cosines = poisoned(F32, {kT, 3});
  Tensor sines = poisoned(F32, {kT, 3});
  run({"rotary_table",
       {filled(I32, {kT}, positions), frequencies},
       {cosines, sines},
       R"({"scale": 1.5})"});
  Values expectedCosines;
  Values expectedSines;
  for (double position : positions) {
    for (double frequency : read(frequencies)) {
      expectedCosines.push_back(1.5 * std::cos(roundTo(F32, position * frequency)));
      expectedSines.push_back(1.5 * std::sin(roundTo(F32, position * frequency)));
    }
  }
  EXPECT_TRUE(holds(cosines, expectedCosines));
  EXPECT_TRUE(holds(sines, expectedSines));
}

/// Where in a head the pairs lie.
struct PairLayout {
  size_t headSize, start, pairs;
  bool isInterleaved;

  std::string attributes(bool isInverse) const {
    return R"({"start": )" + std::to_string(start) +
           (isInterleaved ? R"(, "interleaved": true)" : "") +
           (isInverse ? R"(, "inverse": true})" : "}");
  }

  Values rotate(const Values &x, const Values &cos, const Values &sin, double sign) const {
    const size_t heads = x.size() / headSize / (cos.size() / pairs);
    Values result = x;
    for (size_t head = 0; head < x.size() / headSize; ++head) {
      for (size_t pair = 0; pair < pairs; ++pair) {
        const size_t a = head * headSize + start + (isInterleaved ? 2 * pair : pair);
        const size_t b = a + (isInterleaved ? 1 : pairs);
        const size_t angle = head / heads * pairs + pair;
        result[a] = x[a] * cos[angle] - sign * x[b] * sin[angle];
        result[b] = x[b] * cos[angle] + sign * x[a] * sin[angle];
      }
    }
    return result;
  }
};

TEST_F(Rotary, RotatesAnyPartOfEachHeadInPlaceOrNot) {
  for (bool isInterleaved : {false, true}) {
    for (const PairLayout &layout : {PairLayout{64, 0, 32, isInterleaved},
                                     {38, 0, 19, isInterleaved},
                                     {32, 0, 5, isInterleaved},
                                     {48, 16, 16, isInterleaved},
                                     {24, 8, 4, isInterleaved},
                                     {32, 3, 11, isInterleaved}}) {
      SCOPED_TRACE(layout.attributes(false));
      Tensor cosines = random(F32, {kT, static_cast<int64_t>(layout.pairs)});
      Tensor sines = random(F32, cosines.type.shape);
      for (ElementType type : kFloatTypes) {
        Tensor x = random(type, {kT, 3, static_cast<int64_t>(layout.headSize)});
        for (auto [result, isInverse] : {std::pair{poisoned(F32, x.type.shape), false},
                                         {poisoned(x.type), true},
                                         {x, false}}) {
          Values expected = layout.rotate(read(x), read(cosines), read(sines), isInverse ? -1 : 1);
          run({"rope", {x, cosines, sines}, {result}, layout.attributes(isInverse)});
          EXPECT_TRUE(holds(result, expected));
        }
      }
    }
  }
}

TEST_F(Rotary, RotatesAndTheInverseIsItsGradient) {
  constexpr size_t kHalf = 19;
  setRows({3});
  Tensor cosines = random(F32, {kT, kHalf});
  Tensor sines = random(F32, {kT, kHalf});
  auto rotate = [cos = read(cosines), sin = read(sines)](const Values &x) {
    return PairLayout{2 * kHalf, 0, kHalf, false}.rotate(x, cos, sin, 1);
  };
  for (ElementType type : kFloatTypes) {
    Tensor x = random(type, {kT, 2, 2 * kHalf});
    Tensor result = poisoned(F32, x.type.shape);
    run({"rope", {x, cosines, sines}, {result}});
    EXPECT_TRUE(holds(result, rotate(read(x))));
    Values expected = differentiate(rotate, read(result), read(x));
    run({"rope", {x, cosines, sines}, {x}, R"({"inverse": true})"});
    EXPECT_TRUE(holds(x, expected));
  }
  Tensor odd = random(F32, {kT, 2, 2 * kHalf + 1});
  Tensor narrow = random(F32, {kT, 2, 2 * kHalf - 2});
  EXPECT_TRUE(refuses({"rope", {odd, cosines, sines}, {odd}}, "must be even"));
  EXPECT_TRUE(refuses({"rope", {narrow, cosines, sines}, {narrow}}, "cos must be ?x18xf32"));
  EXPECT_TRUE(refuses({"rope", {narrow, cosines, sines}, {narrow}, R"({"start": 5})"}, "?x15xf32"));
  EXPECT_TRUE(refuses({"rope", {narrow, cosines, sines}, {narrow}, R"({"start": 35})"}, "no pair"));
}

} // namespace
} // namespace graft::runtime::selftest
