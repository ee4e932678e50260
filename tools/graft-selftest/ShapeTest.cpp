#include "Harness.h"

namespace graft::runtime::selftest {
namespace {

class Shapes : public KernelTest {
protected:
  /// Calls `body(flat, index)` for each element of a tensor.
  void forEachIndex(const Tensor &tensor, const std::function<void(int64_t, Shape)> &body) const {
    const Shape &shape = tensor.type.shape;
    for (int64_t flat = 0; flat < tensor.type.elements(tokens()); ++flat) {
      Shape index(shape.size());
      int64_t rest = flat;
      for (int64_t dim = tensor.type.rank() - 1; dim >= 0; --dim) {
        int64_t extent = shape[dim] == kT ? tokens() : shape[dim];
        index[dim] = rest % extent;
        rest /= extent;
      }
      body(flat, index);
    }
  }

  /// Where an index falls in a tensor that is broadcast to it.
  static int64_t flatten(const Tensor &tensor, const Shape &index) {
    int64_t flat = 0;
    size_t dim = index.size() - tensor.type.shape.size();
    for (int64_t extent : tensor.type.shape) {
      flat = flat * extent + (extent == 1 ? 0 : index[dim]);
      ++dim;
    }
    return flat;
  }

  /// Whether each element of `result` is the one of `source` that `move` takes its index to.
  testing::AssertionResult isMoved(const Tensor &result, const Tensor &source,
                                   const std::function<void(Shape &)> &move) const {
    Values values = read(source);
    Values expected;
    forEachIndex(result, [&](int64_t, Shape index) {
      move(index);
      expected.push_back(values[flatten(source, index)]);
    });
    return holds(result, expected, 0);
  }
};

TEST_F(Shapes, Transpose) {
  for (ElementType type : kFloatTypes) {
    Tensor input = random(type, {kT, 3, 5, 7});
    Tensor result = poisoned(F32, {kT, 5, 7, 3});
    run({"transpose", {input}, {result}, R"({"permutation": [0, 2, 3, 1]})"});
    EXPECT_TRUE(isMoved(result, input, [](Shape &i) { i = {i[0], i[3], i[1], i[2]}; }));
    input = random(F32, {4, 3, 5});
    result = poisoned(type, {3, 4, 5});
    run({"transpose", {input}, {result}, R"({"permutation": [1, 0, 2]})"});
    EXPECT_TRUE(isMoved(result, input, [](Shape &i) { std::swap(i[0], i[1]); }));
  }
}

TEST_F(Shapes, Slice) {
  for (ElementType type : kFloatTypes) {
    Tensor input = random(type, {kT, 5, 41});
    Tensor result = poisoned(type, {kT, 5, 11});
    run({"slice", {input}, {result}, R"({"dim": 2, "start": 30})"});
    EXPECT_TRUE(isMoved(result, input, [](Shape &index) { index[2] += 30; }));
    result = poisoned(F32, {kT, 2, 41});
    run({"slice", {input}, {result}, R"({"dim": 1, "start": 1})"});
    EXPECT_TRUE(isMoved(result, input, [](Shape &index) { index[1] += 1; }));
  }
}

TEST_F(Shapes, PadAndConcat) {
  setRows({2});
  Tensor narrow = filled(BF16, {kT, 1, 2}, {1, 2, 3, 4});
  Tensor wide = filled(F32, {kT, 2, 2}, {5, 6, 7, 8, 9, 10, 11, 12});
  for (ElementType type : kFloatTypes) {
    Tensor result = poisoned(type, {kT, 3, 2});
    run({"pad", {narrow}, {result}, R"({"dim": 1, "start": 1})"});
    EXPECT_EQ(read(result), Values({0, 0, 1, 2, 0, 0, 0, 0, 3, 4, 0, 0}));
    run({"concat", {wide, narrow}, {result}, R"({"dim": 1})"});
    EXPECT_EQ(read(result), Values({5, 6, 7, 8, 1, 2, 9, 10, 11, 12, 3, 4}));
    result = poisoned(type, {3});
    run({"concat", {filled(F16, {1}, {1}), filled(F32, {2}, {2, 3})}, {result}, R"({"dim": 0})"});
    EXPECT_EQ(read(result), Values({1, 2, 3}));
  }
}

TEST_F(Shapes, BroadcastAndItsSums) {
  const Shape whole = {kT, 3, 350};
  for (const Shape &part :
       {Shape{}, {350}, {3, 1}, {1, 3, 350}, {kT, 1, 1}, {kT, 3, 1}, {kT, 1, 350}, whole}) {
    for (ElementType type : {F32, BF16}) {
      Tensor small = random(type, part);
      Tensor large = poisoned(type, whole);
      SCOPED_TRACE(small.type.str());
      run({"broadcast", {small}, {large}});
      EXPECT_TRUE(isMoved(large, small, [](Shape &) {}));

      large = random(type, whole, -1, 2);
      Values terms = read(large);
      Values expected(small.type.elements(tokens()));
      forEachIndex(large, [&](int64_t flat, const Shape &index) {
        expected[flatten(small, index)] += terms[flat];
      });
      run({"sum", {large}, {small}});
      EXPECT_TRUE(holds(small, expected));

      if (!small.type.hasTokenDim()) {
        EXPECT_TRUE(refuses({"mean", {large}, {small}}, "cannot average over tokens"));
        continue;
      }
      for (double &value : expected)
        value *= static_cast<double>(expected.size()) / static_cast<double>(terms.size());
      run({"mean", {large}, {small}});
      EXPECT_TRUE(holds(small, expected));
    }
  }
}

TEST_F(Shapes, Max) {
  const Shape whole = {kT, 3, 1350};
  for (const Shape &part : {Shape{kT, 1, 1}, {kT, 3, 1}, {kT, 1, 1350}, whole}) {
    for (ElementType type : kFloatTypes) {
      const Tensor terms = random(type, whole, -3, -1);
      const Tensor result = poisoned(F32, part);
      const Values values = read(terms);
      Values expected(result.type.elements(tokens()), -HUGE_VAL);
      forEachIndex(terms, [&](int64_t flat, const Shape &index) {
        double &largest = expected[flatten(result, index)];
        largest = std::max(largest, values[flat]);
      });
      run({"max", {terms}, {result}});
      EXPECT_EQ(read(result), expected) << result.type.str();
    }
  }
  EXPECT_TRUE(refuses({"max", {random(F32, {kT, 3})}, {poisoned(F32, {3})}}, "over tokens"));
}

TEST_F(Shapes, MaxKeepsNanAndInfinities) {
  const Tensor terms =
      filled(F32, {3, 3}, {NAN, -HUGE_VAL, 1, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, 2, -HUGE_VAL, NAN});
  for (const Shape &part : {Shape{3, 1}, {1, 3}}) {
    const Tensor result = random(F32, part);
    run({"max", {terms}, {result}});
    EXPECT_TRUE(holds(result, {NAN, -INFINITY, NAN}));
  }
}

TEST_F(Shapes, SumsTheGradientOfANormOverManyTokens) {
  // A GPU takes three rounds for these.
  setRows({300, 50});
  for (const int64_t width : {13, 16}) {
    const Tensor terms = random(BF16, {kT, 3, width}, -1, 2);
    Values expected(width);
    for (size_t index = 0; const double term : read(terms))
      expected[index++ % width] += term;
    const Tensor result = poisoned(F32, {width});
    run({"sum", {terms}, {result}});
    EXPECT_TRUE(holds(result, expected));
  }
}

TEST_F(Shapes, SumsAtTheSmallestSizes) {
  setRows({});
  for (const Shape &shape : {Shape{}, Shape{3}}) {
    Tensor result = poisoned(F32, shape);
    run({"sum", {poisoned(F32, {kT, 3})}, {result}});
    EXPECT_EQ(read(result), Values(result.type.staticElements(), 0));
  }
  setRows({1});
  capacity = 1;
  Tensor result = poisoned(F32, {kT, 1});
  run({"sum", {filled(F32, {kT, 3}, {1, 2, 3})}, {result}});
  EXPECT_EQ(read(result), Values({6}));
}

TEST_F(Shapes, RefusesWhatWouldLeaveATensor) {
  Tensor wide = random(F32, {kT, 6});
  Tensor narrow = random(F32, {kT, 4});
  EXPECT_TRUE(refuses({"slice", {wide}, {narrow}, R"({"dim": 1, "start": 3})"}, "does not fit"));
  EXPECT_TRUE(refuses({"slice", {wide}, {narrow}, R"({"dim": 0, "start": 0})"}, "static dim"));
  EXPECT_TRUE(refuses({"slice", {wide}, {narrow}, R"({"dim": 2, "start": 0})"}, "static dim"));
  EXPECT_TRUE(refuses({"pad", {narrow}, {wide}, R"({"dim": 1, "start": 9223372036854775807})"},
                      "does not fit"));
  EXPECT_TRUE(refuses({"concat", {narrow, narrow}, {wide}, R"({"dim": 1})"}, "does not fit"));
  EXPECT_TRUE(refuses({"concat", {narrow}, {wide}, R"({"dim": 1})"}, "do not fill"));
  EXPECT_TRUE(refuses({"broadcast", {narrow}, {wide}}, "does not broadcast"));
  EXPECT_TRUE(refuses({"sum", {wide}, {narrow}}, "does not broadcast"));
  for (auto [permutation, message] : {std::pair{"[0]", "an entry for each"},
                                      {"[1, 1]", "once"},
                                      {"[0, 2]", "once"},
                                      {"[1, 0]", "must be 6x?"}})
    EXPECT_TRUE(refuses({"transpose",
                         {wide},
                         {copyOf(wide)},
                         std::string(R"({"permutation": )") + permutation + "}"},
                        message));
}

} // namespace
} // namespace graft::runtime::selftest
