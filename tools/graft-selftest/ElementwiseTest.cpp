#include "Harness.h"

#include <numbers>
#include <numeric>

namespace graft::runtime::selftest {
namespace {

struct FunctionCase {
  const char *name;
  double (*value)(double);
  double lowest = -6;
  bool isStepwise = false;

  std::string attributes() const { return std::string(R"({"function": ")") + name + "\"}"; }
  double slope(double x) const {
    return isStepwise ? 0 : (value(x + 1e-6) - value(x - 1e-6)) / 2e-6;
  }
};

constexpr auto kFunctions = std::to_array<FunctionCase>({
    {"neg", [](double x) { return -x; }},
    {"exp", [](double x) { return std::exp(x); }},
    {"log", [](double x) { return std::log(x); }, 0.1},
    {"sqrt", [](double x) { return std::sqrt(x); }, 0.1},
    {"rsqrt", [](double x) { return 1 / std::sqrt(x); }, 0.1},
    {"sin", [](double x) { return std::sin(x); }},
    {"cos", [](double x) { return std::cos(x); }},
    {"tanh", [](double x) { return std::tanh(x); }},
    {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"relu", [](double x) { return std::max(x, 0.0); }},
    {"silu", [](double x) { return x / (1 + std::exp(-x)); }},
    {"gelu", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"gelu_tanh",
     [](double x) {
       double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
       return x * (1 + std::tanh(inner)) / 2;
     }},
    {"erf", [](double x) { return std::erf(x); }},
    {"log1p", [](double x) { return std::log1p(x); }, -0.9},
    {"expm1", [](double x) { return std::expm1(x); }},
    {"softplus", [](double x) { return x > 700 ? x : std::log1p(std::exp(x)); }},
    {"floor", [](double x) { return std::floor(x); }, -6, true},
});

template <typename Function> Values mapped(Values values, Function function) {
  std::ranges::transform(values, values.begin(), function);
  return values;
}

Values times(Values lhs, const Values &rhs) {
  std::ranges::transform(lhs, rhs, lhs.begin(), std::multiplies());
  return lhs;
}

using Elementwise = KernelTest;

TEST_F(Elementwise, ArithmeticMixesTypesAndWorksInPlace) {
  using Operation = std::function<double(double, double)>;
  for (const auto &[op, apply] : {std::pair<const char *, Operation>{"add", std::plus()},
                                  {"sub", std::minus()},
                                  {"mul", std::multiplies()},
                                  {"div", std::divides()}}) {
    for (size_t i = 0; i < kFloatTypes.size(); ++i) {
      Tensor lhs = random(kFloatTypes[i], {kT, 1031});
      Tensor rhs = random(kFloatTypes[(i + 1) % 3], {kT, 1031}, 0.5, 2);
      Values expected = read(lhs);
      std::ranges::transform(expected, read(rhs), expected.begin(), apply);
      Tensor result = poisoned(kFloatTypes[(i + 2) % 3], {kT, 1031});
      Tensor lhsCopy = copyOf(lhs);
      run({op, {lhs, rhs}, {result}});
      run({op, {lhsCopy, rhs}, {lhsCopy}});
      run({op, {lhs, rhs}, {rhs}});
      for (const Tensor &tensor : {result, lhsCopy, rhs})
        EXPECT_TRUE(holds(tensor, expected)) << op;
    }
  }
}

TEST_F(Elementwise, ArithmeticBroadcastsBothOperands) {
  setRows({2});
  Tensor result = poisoned(F32, {kT, 2, 3});
  run({"sub", {filled(BF16, {kT, 2, 1}, {10, 20, 30, 40}), filled(F32, {3}, {1, 2, 3})}, {result}});
  EXPECT_EQ(read(result), Values({9, 8, 7, 19, 18, 17, 29, 28, 27, 39, 38, 37}));
  run({"div", {scalar(12), filled(F16, {kT, 1, 3}, {1, 2, 3, 4, 6, 12})}, {result}});
  EXPECT_EQ(read(result), Values({12, 6, 4, 12, 6, 4, 3, 2, 1, 3, 2, 1}));
  EXPECT_TRUE(refuses({"add", {random(F32, {kT}), scalar(1)}, {result}}, "does not broadcast"));
  EXPECT_TRUE(refuses({"add", {random(F32, {2}), scalar(1)}, {result}}, "does not broadcast"));
}

TEST_F(Elementwise, SelectMixesTypes) {
  for (int64_t width : {64, 1031}) {
    for (size_t i = 0; i < kFloatTypes.size(); ++i) {
      Tensor condition = random(kFloatTypes[i], {kT, width});
      Tensor onPositive = random(kFloatTypes[(i + 1) % 3], {kT, width});
      Tensor otherwise = random(kFloatTypes[(i + 2) % 3], {kT, width});
      Values signs = read(condition), chosen = read(onPositive), expected = read(otherwise);
      for (size_t place = 0; place < signs.size(); ++place)
        if (signs[place] > 0)
          expected[place] = chosen[place];
      Tensor result = poisoned(condition.type);
      run({"select", {condition, onPositive, otherwise}, {result}});
      EXPECT_TRUE(holds(result, expected, 0));
    }
  }
}

TEST_F(Elementwise, SelectBroadcastsAndIgnoresWhatItDoesNotChoose) {
  setRows({2});
  Tensor condition = filled(F32, {5}, {1e-30, 0, -1, NAN, INFINITY});
  Tensor result = poisoned(F32, {kT, 5});
  run({"select", {condition, filled(BF16, {kT, 1}, {2, NAN}), scalar(-HUGE_VAL)}, {result}});
  EXPECT_TRUE(holds(
      result, {2, -INFINITY, -INFINITY, -INFINITY, 2, NAN, -INFINITY, -INFINITY, -INFINITY, NAN}));
  EXPECT_TRUE(refuses({"select", {condition, scalar(1), random(F32, {2})}, {result}},
                      "does not broadcast"));
}

TEST_F(Elementwise, FunctionsAndTheirGradients) {
  for (const FunctionCase &function : kFunctions) {
    for (auto [type, width] : {std::pair{F32, 59}, {BF16, 59}, {BF16, 56}, {F16, 59}}) {
      SCOPED_TRACE(function.name);
      Tensor x = random(type, {kT, width}, function.lowest, 6);
      Tensor up = random(type, {kT, width});
      Tensor gradient = random(type, {kT, width});
      Values values = mapped(read(x), function.value);
      Values slopes = mapped(read(x), [&](double point) { return function.slope(point); });

      Tensor result = poisoned(x.type);
      run({"unary", {x}, {result}, function.attributes()});
      EXPECT_TRUE(holds(result, values));
      run({"unary_grad", {gradient, x}, {result}, function.attributes()});
      EXPECT_TRUE(holds(result, times(slopes, read(gradient))));
      result = copyOf(up);
      run({"gated", {x, result}, {result}, function.attributes()});
      EXPECT_TRUE(holds(result, times(values, read(up))));

      Values gateGradient = times(times(slopes, read(up)), read(gradient));
      run({"gated_grad", {gradient, x, up}, {x, up}, function.attributes()});
      EXPECT_TRUE(holds(x, gateGradient));
      EXPECT_TRUE(holds(up, times(values, read(gradient))));
    }
  }
}

TEST_F(Elementwise, FunctionsTakeExtremeValues) {
  for (const FunctionCase &function : kFunctions) {
    for (double x :
         {-1e4, -100.0, -1e-5, 0.0, 1e-20, 0.29, 88.0, 100.0, 1e4, double{INFINITY}, double{NAN}}) {
      Tensor value = scalar(x);
      run({"unary", {value}, {value}, function.attributes()});
      Values expected = {roundTo(F32, function.value(roundTo(F32, x)))};
      // Below the normal numbers only the size is right.
      if (std::abs(expected[0]) < 1e-38)
        EXPECT_LT(std::abs(read(value)[0]), 1e-38) << function.name << " of " << x;
      else
        EXPECT_TRUE(holds(value, expected)) << function.name << " of " << x;
    }
  }
  EXPECT_TRUE(refuses({"unary", {scalar(1)}, {scalar(1)}, R"({"function": "tan"})"}, "'tan'"));
}

TEST_F(Elementwise, Pow) {
  for (double exponent : {2.0, 3.0, -0.5}) {
    Tensor x = random(BF16, {kT, 7}, exponent > 0 ? -2 : 0.1, 2);
    Values expected = mapped(read(x), [=](double base) { return std::pow(base, exponent); });
    run({"pow", {x}, {x}, R"({"exponent": )" + std::to_string(exponent) + "}"});
    EXPECT_TRUE(holds(x, expected));
  }
}

TEST_F(Elementwise, ClampPassesTheGradientOnlyInsideItsBounds) {
  setRows({1});
  for (ElementType type : kFloatTypes) {
    Tensor x = filled(type, {kT, 6}, {-3, -1, 0.5, 2, 5, NAN});
    Tensor gradient = filled(type, {kT, 6}, {1, 2, 3, 4, 5, 6});
    Tensor result = poisoned(x.type);
    run({"clamp", {x}, {result}, R"({"lower": -1, "upper": 2})"});
    EXPECT_TRUE(holds(result, {-1, -1, 0.5, 2, 2, NAN}));
    run({"clamp_grad", {gradient, x}, {result}, R"({"lower": -1, "upper": 2})"});
    EXPECT_TRUE(holds(result, {0, 0, 3, 0, 0, 0}));
    run({"clamp", {x}, {x}, R"({"upper": 2})"});
    EXPECT_TRUE(holds(x, {-3, -1, 0.5, 2, 2, NAN}));
  }
}

TEST_F(Elementwise, CastWidensEveryShortExactly) {
  for (ElementType type : {BF16, F16}) {
    Tensor all = poisoned(type, {1 << 16});
    std::vector<uint16_t> patterns(1 << 16);
    std::iota(patterns.begin(), patterns.end(), 0);
    upload(all.data, patterns);
    Tensor wide = poisoned(F32, {1 << 16});
    run({"cast", {all}, {wide}});
    EXPECT_TRUE(holds(wide, read(all), 0));
  }
}

TEST_F(Elementwise, CastRoundsToNearestEven) {
  // Every exponent, with fractions at and around the ties of both types.
  std::vector<uint32_t> patterns;
  for (uint32_t top = 0; top < 512; ++top)
    for (uint32_t tie : {0x1000, 0x3000, 0x8000, 0x18000, 0x400000, 0x7f8000, 0x7ff000, 0x7fffff})
      patterns.insert(patterns.end(),
                      {(top << 23) + tie - 1, (top << 23) + tie, (top << 23) + tie + 1});
  Tensor wide = poisoned(F32, {std::ssize(patterns)});
  upload(wide.data, patterns);
  for (ElementType type : {BF16, F16}) {
    Tensor narrow = poisoned(type, wide.type.shape);
    run({"cast", {wide}, {narrow}});
    EXPECT_TRUE(areClose(read(narrow), roundTo(type, read(wide)), F32, 0));
  }
}

TEST_F(Elementwise, CastTakesIntegers) {
  setRows({3});
  Tensor result = poisoned(BF16, {kT});
  run({"cast", {filled(I32, {kT}, {-100, 0, 257})}, {result}});
  EXPECT_EQ(read(result), Values({-100, 0, 256}));
}

TEST_F(Elementwise, WriteAndAccumulate) {
  for (ElementType type : kFloatTypes) {
    Tensor value = random(F32, {3, 701});
    Tensor state = poisoned(type, {3, 701});
    run({"write", {value}, {state}});
    EXPECT_EQ(read(state), roundTo(type, read(value)));
    Values expected = read(state);
    std::ranges::transform(expected, read(value), expected.begin(), std::plus());
    run({"accumulate", {value}, {state}});
    EXPECT_TRUE(holds(state, expected));
    EXPECT_TRUE(refuses({"accumulate", {random(F32, {3})}, {state}}, "must be 3x701xf32"));
  }
}

class Dropout : public KernelTest {
protected:
  static constexpr int64_t kWidth = 2104;

  Values mask(int site = 3, ElementType type = F32) {
    Tensor ones = random(type, {kT, kWidth}, 1, 1);
    run({"dropout",
         {ones},
         {ones},
         R"({"probability": 0.75, "site": )" + std::to_string(site) + "}"});
    return read(ones);
  }

  /// The share of the places where the masks agree, with `rhs` moved along by `shift`.
  static double agreement(const Values &lhs, const Values &rhs, size_t shift = 0) {
    double same = 0;
    for (size_t i = shift; i < lhs.size(); ++i)
      same += lhs[i] == rhs[i - shift] ? 1 : 0;
    return same / static_cast<double>(lhs.size() - shift);
  }
};

TEST_F(Dropout, KeepsTheRightShareAndScalesIt) {
  Values factors = mask();
  auto kept = std::ranges::count(factors, 4);
  EXPECT_EQ(kept + std::ranges::count(factors, 0), std::ssize(factors));
  EXPECT_NEAR(static_cast<double>(kept) / static_cast<double>(factors.size()), 0.25, 0.01);
  EXPECT_EQ(mask(3, BF16), factors);
}

TEST_F(Dropout, MasksAreIndependent) {
  constexpr double kByChance = 0.25 * 0.25 + 0.75 * 0.75;
  Values first = mask();
  for (size_t shift : {size_t{1}, size_t{16}, size_t{1024}, size_t{kWidth}})
    EXPECT_NEAR(agreement(first, first, shift), kByChance, 0.01) << shift;
  EXPECT_NEAR(agreement(first, mask(4)), kByChance, 0.01);
  setRows({5, 1, 13}, {7, 8, 9});
  EXPECT_NEAR(agreement(first, mask()), kByChance, 0.01);
}

TEST_F(Dropout, DoesNotDependOnPacking) {
  setRows({4, 0, 7});
  Values packed = mask();
  setRows({7});
  EXPECT_EQ(Values(packed.begin() + 4 * kWidth, packed.end()), mask());
}

} // namespace
} // namespace graft::runtime::selftest
