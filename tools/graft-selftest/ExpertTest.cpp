// Routers' choices, the way to the experts and back, the experts' matmuls, and their balance.

#include "Matrix.h"

#include <numeric>

namespace graft::runtime::selftest {
namespace {

/// The indices of `values`, stably sorted.
template <typename Precedes> Shape sortIndices(std::span<const double> values, Precedes precedes) {
  Shape order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, precedes, [&](int64_t index) { return values[index]; });
  return order;
}

class Choices : public KernelTest {
protected:
  Values chooseTop(const Tensor &scores, int64_t count) {
    Shape shape = scores.type.shape;
    shape.back() = count;
    const Tensor indices = poisoned(I32, shape);
    run({"top_k", {scores}, {indices}});
    return read(indices);
  }
};

TEST_F(Choices, TopKListsTheLargestFirst) {
  for (ElementType type : kFloatTypes) {
    for (auto [candidates, count] : {std::array{1, 1}, {8, 2}, {5, 5}, {33, 1}, {300, 40}}) {
      const Tensor scores = random(type, {kT, 2, candidates});
      const Values values = read(scores);
      Values expected;
      for (size_t first = 0; first < values.size(); first += candidates) {
        const Shape order =
            sortIndices(std::span(values).subspan(first, candidates), std::greater());
        expected.insert(expected.end(), order.begin(), order.begin() + count);
      }
      EXPECT_EQ(chooseTop(scores, count), expected) << scores.type.str();
    }
  }
}

TEST_F(Choices, TopKGivesTiesToTheFirstAndPutsNaNAboveAll) {
  constexpr double kInf = INFINITY, kNaN = NAN;
  setRows({4});
  for (ElementType type : kFloatTypes) {
    const Tensor scores =
        filled(type, {kT, 5}, {1,     2,     2,     1,     2, // Ties.
                               -0.0,  0,     -1,    -0.0,  0, // The zeros are equal.
                               kInf,  -kNaN, -kInf, kNaN,  3, // So are NaNs.
                               -kInf, -kInf, -5,    -kInf, -kInf});
    EXPECT_EQ(chooseTop(scores, 4), Values({1, 2, 4, 0, 0, 1, 3, 4, 1, 3, 0, 4, 2, 0, 1, 3}));
  }
  setRows({1});
  for (double value : {0.5, kNaN})
    EXPECT_EQ(chooseTop(filled(F32, {kT, 70}, Values(70, value)), 3), Values({0, 1, 2}));
}

TEST_F(Choices, GatherTakesAndScatterAdds) {
  setRows({150});
  for (ElementType type : kFloatTypes) {
    for (auto [candidates, count] : {std::array{1, 1}, {3, 7}, {70, 4}}) {
      const Tensor indices = random(I32, {kT, 2, count}, 0, candidates - 0.01);
      const Tensor all = random(type, {kT, 2, candidates}), shared = random(F32, {candidates});
      const Tensor terms = random(type, indices.type.shape);
      const Values places = read(indices), ofAll = read(all), ofShared = read(shared);
      const Values ofTerms = read(terms);
      Values taken, takenOfShared, sums(ofAll.size());
      for (size_t choice = 0; choice < places.size(); ++choice) {
        const auto index = static_cast<size_t>(places[choice]);
        taken.push_back(ofAll[choice / count * candidates + index]);
        takenOfShared.push_back(ofShared[index]);
        sums[choice / count * candidates + index] += ofTerms[choice];
      }
      const Tensor chosen = poisoned(terms.type), scattered = poisoned(all.type);
      run({"gather", {all, indices}, {chosen}});
      EXPECT_EQ(read(chosen), taken);
      run({"gather", {shared, indices}, {chosen}});
      EXPECT_TRUE(holds(chosen, takenOfShared, 0));
      run({"scatter", {terms, indices}, {scattered}});
      EXPECT_TRUE(holds(scattered, sums));
    }
  }
}

TEST_F(Choices, RefuseBadIndicesAndShapes) {
  setRows({2});
  const Tensor all = random(F32, {kT, 4}), chosen = random(F32, {kT, 1});
  for (double index : {-1.0, 4.0, 2e9}) {
    const Tensor indices = filled(I32, {kT, 1}, {0, index});
    EXPECT_TRUE(refuses({"gather", {all, indices}, {chosen}}, "outside a table of 4"));
    EXPECT_TRUE(refuses({"scatter", {chosen, indices}, {all}}, "outside a table of 4"));
    EXPECT_TRUE(refuses({"sort_choices", {indices}, {poisoned(indices.type), poisoned(I32, {5})}},
                        "outside a table of 4"));
  }
  EXPECT_TRUE(refuses({"top_k", {all}, {poisoned(I32, {kT, 5})}}, "cannot choose 5 of 4"));
  EXPECT_TRUE(refuses({"top_k", {all}, {poisoned(I32, {kT, 2, 1})}}, "input must be"));
}

class Routing : public KernelTest {
protected:
  static TensorType routedType(ElementType type, int64_t choices, int64_t width) {
    return {type, {kT, width}, 0, 0, {.kind = ExtentKind::Routed, .factor = choices}};
  }

  /// Returns the places.
  Tensor checkSort(const Tensor &choices, int64_t experts) {
    Tensor places = poisoned(choices.type);
    const Tensor starts = poisoned(I32, {experts + 1});
    run({"sort_choices", {choices}, {places, starts}});
    const Values chosen = read(choices);
    Values expected(chosen.size()), expectedStarts(experts + 1);
    double next = 0;
    for (int64_t index : sortIndices(chosen, std::less())) {
      expected[index] = next++;
      ++expectedStarts[static_cast<size_t>(chosen[index]) + 1];
    }
    std::partial_sum(expectedStarts.begin(), expectedStarts.end(), expectedStarts.begin());
    EXPECT_EQ(read(places), expected);
    EXPECT_EQ(read(starts), expectedStarts);
    return places;
  }

  void checkRoutes(ElementType type, const Tensor &places, int64_t width,
                   const std::optional<Tensor> &weights) {
    const int64_t choices = places.type.shape[1];
    const TensorType rowsType = routedType(type, choices, width);
    SCOPED_TRACE(rowsType.str());
    const Tensor input = random(type, {kT, width});
    const Tensor routed = filled(rowsType, randomValues(countElements(rowsType)));
    const Values ofInput = read(input), ofRouted = read(routed), ofPlaces = read(places);
    const Values ofWeights = weights ? read(*weights) : Values(ofPlaces.size(), 1);
    Values copies(ofRouted.size()), sums(ofInput.size()), dots;
    for (int64_t route = 0; route < std::ssize(ofPlaces); ++route) {
      const int64_t token = route / choices * width;
      const int64_t row = static_cast<int64_t>(ofPlaces[route]) * width;
      addTimes(&copies[row], ofWeights[route], &ofInput[token], width);
      addTimes(&sums[token], ofWeights[route], &ofRouted[row], width);
      dots.push_back(dot(&ofInput[token], &ofRouted[row], width));
    }

    const Tensor dispatched = poisoned(rowsType);
    run({"dispatch", {input, places, weights}, {dispatched}});
    EXPECT_TRUE(holds(dispatched, copies, weights ? kFloatError : 0));
    for (ElementType resultType : {type, F32}) {
      const Tensor combined = poisoned(resultType, input.type.shape);
      run({"combine", {routed, places, weights}, {combined}});
      EXPECT_TRUE(holds(combined, sums));
      const Tensor gradient = poisoned(resultType, places.type.shape);
      run({"combine_weights_grad", {routed, input, places}, {gradient}});
      EXPECT_TRUE(holds(gradient, dots));
    }
  }
};

TEST_F(Routing, SortsByExpertAndThenByToken) {
  setRows({3});
  const Tensor places = checkSort(filled(I32, {kT, 2}, {3, 0, 0, 1, 3, 3}), 5);
  EXPECT_EQ(read(places), Values({3, 0, 1, 2, 4, 5}));
  for (auto [count, choices, experts] : {std::array{1, 1, 1}, {19, 3, 70}, {1101, 8, 5}}) {
    setRows({count});
    checkSort(random(I32, {kT, choices}, 0, experts - 0.01), experts);
  }
}

TEST_F(Routing, SortsTokensThatAllChooseOneExpert) {
  setRows({2100});
  for (double expert : {0, 1, 2})
    checkSort(random(I32, {kT, 1}, expert, expert), 3);
}

TEST_F(Routing, GoesToTheRowsAndBack) {
  for (auto [choices, width] : {std::array{1, 1}, {2, 64}, {3, 13}, {4, 2100}}) {
    const Tensor places = checkSort(random(I32, {kT, choices}, 0, 5), 6);
    for (ElementType type : kFloatTypes) {
      checkRoutes(type, places, width, std::nullopt);
      checkRoutes(type, places, width, random(choices == 2 ? type : F32, places.type.shape));
    }
  }
}

TEST_F(Routing, RefusesPlacesOutsideTheRows) {
  setRows({2});
  const Tensor input = random(F32, {kT, 8}), weights = random(F32, {kT, 2});
  const Tensor routed = filled(routedType(F32, 2, 8), randomValues(32));
  for (double place : {-1.0, 4.0, 2e9}) {
    const Tensor places = filled(I32, {kT, 2}, {0, 1, place, 2});
    EXPECT_TRUE(refuses({"dispatch", {input, places}, {routed}}, "outside a table of 4"));
    EXPECT_TRUE(refuses({"combine", {routed, places}, {input}}, "outside a table of 4"));
    EXPECT_TRUE(refuses({"combine_weights_grad", {routed, input, places}, {weights}},
                        "outside a table of 4"));
  }
  EXPECT_TRUE(refuses({"dispatch", {input, random(I32, {kT, 3}, 0, 0)}, {routed}},
                      "must have the extent routed*3"));
}

class Experts : public KernelTest {
protected:
  /// Call it before making tensors.
  void setGroups(const Shape &sizes) {
    Values values = {0};
    for (int64_t size : sizes)
      values.push_back(values.back() + static_cast<double>(size));
    groups = sizes;
    setRows({static_cast<int64_t>(values.back())});
    starts = filled(I32, {std::ssize(values)}, values);
  }

  /// Cuts a tensor into matrices of so many rows.
  std::vector<Matrix> cutInto(const Tensor &tensor, const Shape &heights) const {
    const Values values = read(tensor);
    const int64_t width = tensor.type.shape.back();
    std::vector<Matrix> matrices;
    auto next = values.begin();
    for (int64_t height : heights) {
      matrices.push_back({height, width, Values(next, next + height * width)});
      next += height * width;
    }
    return matrices;
  }

  static void append(Values &values, const Matrix &matrix) {
    values.insert(values.end(), matrix.values.begin(), matrix.values.end());
  }

  Values plus(Values values, const Tensor &addend) const {
    std::ranges::transform(values, read(addend), values.begin(), std::plus());
    return values;
  }

  /// Runs it without an addend, then with one beside the result, then in place.
  void checkProduct(ElementType type, const Tensor &weight, bool transposed,
                    std::optional<ElementType> biasType = {}) {
    SCOPED_TRACE(std::string(nameOf(type)) + " by " + weight.type.str() +
                 (transposed ? ", transposed" : ""));
    const Shape &shape = weight.type.shape;
    const int64_t depth = shape[transposed ? 2 : 1], width = shape[transposed ? 1 : 2];
    const Tensor input = random(type, {kT, depth});
    const Tensor bias = biasType ? random(*biasType, {shape[0], width})
                                 : filled(F32, {shape[0], width}, Values(shape[0] * width));
    const std::vector<Matrix> inputs = cutInto(input, groups);
    const std::vector<Matrix> weights = cutInto(weight, Shape(shape[0], shape[1]));
    const std::vector<Matrix> biases = cutInto(bias, Shape(shape[0], 1));
    Values expected;
    for (size_t expert = 0; expert < groups.size(); ++expert) {
      Matrix factor = transposed ? weights[expert].transposed() : weights[expert];
      factor.values = roundTo(type, factor.values);
      append(expected, inputs[expert] * factor + biases[expert].values);
    }

    Instruction product{"grouped_matmul",
                        {input, weight, starts, biasType ? std::optional(bias) : std::nullopt},
                        {poisoned(type, {kT, width})},
                        transposed ? R"({"transposed": true})" : "{}"};
    run(product);
    EXPECT_TRUE(holds(product.outputs.front(), expected));

    const Tensor addend = random(type, {kT, width});
    expected = plus(expected, addend);
    product.inputs.emplace_back(addend);
    for (const Tensor &result : {poisoned(addend.type), addend}) {
      product.outputs = {result};
      run(product);
      EXPECT_TRUE(holds(result, expected));
    }
  }

  void checkBothWays(ElementType type, const Tensor &weight,
                     std::optional<ElementType> biasType = {}) {
    checkProduct(type, weight, /*transposed=*/true, biasType);
    checkProduct(type, weight, /*transposed=*/false, biasType);
  }

  void checkGradients(ElementType type, int64_t height, int64_t width) {
    const int64_t experts = std::ssize(groups);
    const Tensor lhs = random(type, {kT, height}), rhs = random(type, {kT, width});
    SCOPED_TRACE(lhs.type.str() + " by " + rhs.type.str());
    const std::vector<Matrix> left = cutInto(lhs, groups), right = cutInto(rhs, groups);
    Values products, sums;
    for (int64_t expert = 0; expert < experts; ++expert) {
      append(products, left[expert].transposed() * right[expert]);
      append(sums, Matrix{1, groups[expert], Values(groups[expert], 1)} * left[expert]);
    }
    const double error = errorOfSum(type, std::ranges::max(groups));
    const Tensor result = poisoned(F32, {experts, height, width});
    run({"grouped_weight_grad", {lhs, rhs, starts}, {result}});
    EXPECT_TRUE(holds(result, products, error));

    const Tensor state = random(F32, result.type.shape);
    products = plus(products, state);
    run({"accumulate_grouped_weight_grad", {lhs, rhs, starts}, {state}});
    EXPECT_TRUE(holds(state, products, error));

    const Tensor biases = poisoned(F32, {experts, height});
    run({"grouped_sum", {lhs, starts}, {biases}});
    EXPECT_TRUE(holds(biases, sums));
  }

  Shape groups;
  Tensor starts;
};

TEST_F(Experts, TakeEveryTypeOfInputAndWeight) {
  setGroups({0, 5, 1, 0, 35, 0});
  for (auto [height, width] : {std::array{1, 1}, {45, 5}, {35, 67}, {40, 64}}) {
    for (ElementType type : kFloatTypes) {
      checkBothWays(type, random(F32, {6, height, width}));
      checkBothWays(type, random(BF16, {6, height, width}), BF16);
      checkBothWays(type, random(F16, {6, height, width}), F32);
      checkGradients(type, height, width);
    }
  }
}

// Only the last size gives each expert whole blocks. With the first, an expert starts inside a
// byte.
TEST_F(Experts, TakeEveryFormatWithBlocksThatStraddleExperts) {
  setGroups({3, 0, 18, 2});
  for (ElementType format : kQuantizedTypes) {
    for (auto [height, width] : {std::array{7, 13}, {35, 40}, {48, 64}}) {
      const Tensor weight = random(format, {4, height, width});
      checkBothWays(F32, weight);
      checkBothWays(BF16, weight, F32);
    }
  }
}

TEST_F(Experts, TakeTheSkinnyShapesOfAdapters) {
  setGroups({67, 0, 1, 33});
  for (ElementType type : {F32, BF16}) {
    for (auto [height, width] : {std::array{8, 264}, {264, 8}, {3, 139}, {136, 16}}) {
      checkBothWays(type, random(type, {4, height, width}));
      checkGradients(type, height, width);
    }
  }
}

TEST_F(Experts, CoverSeveralTilesOfGroupsThatStartAnywhere) {
  setGroups({127, 130, 1});
  checkBothWays(F32, random(NF4, {3, 131, 150}), F32);
  checkBothWays(BF16, random(BF16, {3, 136, 200}), F32);
  checkGradients(F32, 131, 150);
  checkGradients(BF16, 136, 200);
}

// The CPU's matrix unit carries sums from tile to tile, and its tiles start inside blocks.
TEST_F(Experts, TakeDeepAndWideWeights) {
  setGroups({7, 0, 34});
  for (const TensorType &type : {TensorType{NF4, {3, 48, 2368}, 64, 256},
                                 {NF4, {3, 1200, 96}, 32, 0},
                                 {MXFP4, {3, 1200, 96}, 32, 0},
                                 {BF16, {3, 50, 1088}}}) {
    const Tensor weight = filled(type, randomValues(type.staticElements()));
    checkBothWays(F32, weight);
    checkBothWays(BF16, weight);
  }
}

TEST_F(Experts, TakeAllRowsOnOneExpertAndNoRowsAtAll) {
  for (const Shape &sizes : {Shape{0, 2150, 0}, {0, 0, 0}, {1, 1100, 33}}) {
    setGroups(sizes);
    capacity = 2150;
    for (ElementType type : {F32, BF16}) {
      checkProduct(type, random(NF4, {3, 34, 40}), /*transposed=*/true);
      checkGradients(type, 34, 40);
      checkGradients(type, 4, 35);
    }
  }
}

TEST_F(Experts, TakeMoreExpertsThanRows) {
  Shape sizes(300);
  sizes[1] = sizes[170] = sizes[299] = 2;
  setGroups(sizes);
  checkBothWays(BF16, random(BF16, {300, 8, 8}), F32);
}

TEST_F(Experts, KeepNaNInItsOwnGroup) {
  setGroups({3, 2, 4});
  for (ElementType type : {F32, BF16}) {
    for (int64_t width : {5, 40}) {
      const auto spoiled = [&](const Shape &shape, int64_t first, int64_t count) {
        Values values(TensorType{type, shape}.elements(tokens()), 1);
        std::fill_n(values.begin() + first, count, NAN);
        return filled(type, shape, values);
      };
      const int64_t matrix = width * width;
      const Tensor input = spoiled({kT, width}, 3 * width, 2 * width);
      const Tensor result = poisoned(input.type), gradient = poisoned(F32, {3, width, width});
      run({"grouped_matmul",
           {input, spoiled({3, width, width}, matrix, matrix), starts},
           {result}});
      Values expected(9 * width, static_cast<double>(width));
      std::fill_n(expected.begin() + 3 * width, 2 * width, NAN);
      EXPECT_TRUE(holds(result, expected));

      run({"grouped_weight_grad", {input, input, starts}, {gradient}});
      expected.clear();
      for (double sum : Values{3, NAN, 4})
        expected.insert(expected.end(), matrix, sum);
      EXPECT_TRUE(holds(gradient, expected));
    }
  }
}

TEST_F(Experts, NeedNoMoreWorkspaceForMoreExperts) {
  const auto measure = [&](int64_t experts) {
    const Tensor input = poisoned(BF16, {kT, 512});
    const Tensor weight = poisoned({NF4, {experts, 512, 512}, 64, 256});
    return create({"grouped_matmul",
                   {input, weight, poisoned(I32, {experts + 1})},
                   {poisoned(input.type)}})
        ->workspaceBytes();
  };
  // A table with a few words for each expert would pass.
  EXPECT_LE(measure(256), measure(32) + (64 << 10));
}

TEST_F(Experts, RefuseBadOffsetsAndShapes) {
  setGroups({9, 4, 6});
  const Tensor x = random(BF16, {kT, 8}), y = random(BF16, {kT, 8});
  const Tensor weight = random(F32, {3, 8, 8}), sums = random(F32, {3, 8});
  for (const Values &bad : {Values{1, 9, 13, 19},
                            {0, 13, 9, 19},
                            {0, 9, 13, 18},
                            {0, -2e9, 2e9, 19},
                            {0, 9, 13, 2e9}}) {
    const Tensor wrong = filled(I32, {4}, bad);
    for (const Instruction &instruction :
         {Instruction{"grouped_matmul", {x, weight, wrong}, {y}},
          {"grouped_weight_grad", {x, y, wrong}, {weight}},
          {"accumulate_grouped_weight_grad", {x, y, wrong}, {weight}},
          {"grouped_sum", {x, wrong}, {sums}}})
      EXPECT_TRUE(refuses(instruction, "must ascend from 0 to their 19 rows"));
  }
  EXPECT_TRUE(refuses({"grouped_matmul", {x, random(F32, {3, 8, 7}), starts}, {y}},
                      "weight must be 3x8x8xf32"));
  EXPECT_TRUE(refuses({"grouped_matmul", {x, random(F32, {2, 8, 8}), starts}, {y}},
                      "offsets must be 3xi32"));
  EXPECT_TRUE(refuses({"grouped_matmul", {x, weight, starts, random(F32, {2, 8})}, {y}},
                      "bias must be 3x8xf32"));
  EXPECT_TRUE(refuses({"grouped_matmul", {x, weight, starts}, {x}}, "result overlaps input"));
}

using SequenceMean = KernelTest;

TEST_F(SequenceMean, KeepsSequencesApart) {
  setRows({5, 1, 2100, 33});
  for (ElementType type : kFloatTypes) {
    for (int64_t width : {1, 16, 75}) {
      const Tensor input = random(type, {kT, width}, 0, 1), result = poisoned(F32, {kT, width});
      const Values values = read(input);
      Values expected;
      for (size_t row = 0; row + 1 < offsets.size(); ++row) {
        const int64_t begin = offsets[row], end = offsets[row + 1];
        Values mean(width);
        for (int64_t token = begin; token < end; ++token)
          addTimes(mean.data(), 1 / static_cast<double>(end - begin), &values[token * width],
                   width);
        for (int64_t token = begin; token < end; ++token)
          expected.insert(expected.end(), mean.begin(), mean.end());
      }
      run({"sequence_mean", {input}, {result}});
      EXPECT_TRUE(holds(result, expected));
    }
  }
}

TEST_F(SequenceMean, RefusesAShardOfTheTokens) {
  const Tensor input = random(F32, {kT, 4});
  offsets.front() = -2;
  EXPECT_TRUE(refuses({"sequence_mean", {input}, {poisoned(input.type)}}, "needs whole rows"));
}

} // namespace
} // namespace graft::runtime::selftest
