// The fused loss with all that may stand between the head and the loss, and DoRA's norms.

#include "Matrix.h"

#include <nlohmann/json.hpp>

#include <numeric>

namespace graft::runtime::selftest {
namespace {

using nlohmann::json;

struct Formula {
  double scale = 1, softcap = 0, smoothing = 0, zLoss = 0;

  json attributes() const {
    return {
        {"scale", scale}, {"softcap", softcap}, {"label_smoothing", smoothing}, {"z_loss", zLoss}};
  }

  Values lossesOf(const Matrix &products, const Values &labels) const {
    Values losses(products.rows);
    for (int64_t token = 0; token < products.rows; ++token) {
      if (labels[token] < 0)
        continue;
      Values logits(products.columns);
      double total = 0;
      for (int64_t column = 0; column < products.columns; ++column) {
        double scaled = scale * products.values[token * products.columns + column];
        logits[column] = softcap != 0 ? softcap * std::tanh(scaled / softcap) : scaled;
        total += std::exp(logits[column]);
      }
      double mean =
          std::accumulate(logits.begin(), logits.end(), 0.0) / static_cast<double>(logits.size());
      double target =
          (1 - smoothing) * logits[static_cast<size_t>(labels[token])] + smoothing * mean;
      losses[token] = std::log(total) - target + zLoss * std::pow(std::log(total), 2);
    }
    return losses;
  }
};

class Head : public KernelTest {
protected:
  static constexpr int64_t kClasses = 11;
  static constexpr int64_t kWidth = 5;
  static constexpr int64_t kRank = 3;
  static constexpr std::array kNames = {"input",         "weight",         "bias",  "gain",
                                        "adapter_input", "adapter_weight", "bypass"};

  /// `values` are in the order of `kNames`.
  Matrix formMatmuls(const std::vector<Values> &values) const {
    Matrix weight = Matrix{kClasses, kWidth, values[1]}.transposed();
    Matrix update =
        Matrix{tokens(), kRank, values[4]} * Matrix{kClasses, kRank, values[5]}.transposed();
    Matrix sum = Matrix{tokens(), kWidth, values[0]} * weight + update.values;
    for (size_t index = 0; index < sum.values.size(); ++index)
      sum.values[index] *= values[3][index % kClasses];
    return sum + (Matrix{tokens(), kWidth, values[6]} * weight).values + values[2];
  }

  /// Compares the gradients of the operands in `wanted` with central differences.
  void checkFused(ElementType type, const Formula &formula, const std::vector<size_t> &wanted) {
    setRows({4, 5});
    Values labels = {0, -100, 10, 3, 3, -100, 7, 1, 9};
    std::vector<Tensor> operands = {random(type, {kT, kWidth}), random(type, {kClasses, kWidth}),
                                    random(F32, {kClasses}),    random(F32, {kClasses}),
                                    random(type, {kT, kRank}),  random(type, {kClasses, kRank}),
                                    random(type, {kT, kWidth})};
    std::vector<Values> values(operands.size());
    std::ranges::transform(operands, values.begin(), [&](const Tensor &t) { return read(t); });

    Instruction fused{
        "linear_cross_entropy", {operands.begin(), operands.end()}, {perToken(), perToken()}};
    fused.inputs.insert(fused.inputs.begin() + 2, filled(I32, {kT}, labels));
    const Tensor factors = random(F32, {kT}, 0.5, 1);
    fused.inputs.emplace_back(factors);
    json attributes = formula.attributes();
    attributes["chunk"] = 4;
    for (size_t index : wanted) {
      attributes["wrt"].push_back(kNames[index]);
      fused.outputs.push_back(poisoned(F32, operands[index].type.shape));
    }
    fused.attributes = attributes.dump();
    run(fused);

    // In bf16, the logits are rounded after each of their terms.
    double error = type == BF16 ? 0x1p-5 : kFloatError;
    EXPECT_TRUE(holds(fused.outputs[0], formula.lossesOf(formMatmuls(values), labels), error));
    for (size_t place = 0; place < wanted.size(); ++place) {
      size_t index = wanted[place];
      auto loss = [&](const Values &point) {
        std::vector<Values> moved = values;
        moved[index] = point;
        return formula.lossesOf(formMatmuls(moved), labels);
      };
      EXPECT_TRUE(
          holds(fused.outputs[place + 2], differentiate(loss, values[index], read(factors)), error))
          << kNames[index];
    }
  }
};

TEST_F(Head, EveryTermOfTheFusedLossHasItsGradient) {
  for (ElementType type : {F32, BF16})
    for (Formula formula : {Formula{}, {.scale = -0.7}, {1.3, 2, 0.2, 0.05}})
      checkFused(type, formula, {0, 1, 2, 3, 4, 5, 6});
  checkFused(F32, {.smoothing = 0.3}, {4, 6});
  checkFused(F32, {.zLoss = 0.1}, {});
}

TEST_F(Head, AFrozenHeadWithALongVocabularyTakesEveryFormula) {
  constexpr int64_t kLong = 3300;
  setRows({4});
  const Values labels = {0, -100, kLong - 1, 1600};
  Tensor input = random(F32, {kT, kWidth});
  Tensor weight = random(F32, {kLong, kWidth});
  const Matrix weights = Matrix{kLong, kWidth, read(weight)}.transposed();
  for (Formula formula : {Formula{.scale = -0.7}, {1.3, 2, 0, 0.05}, {.smoothing = 0.2}}) {
    auto loss = [&](const Values &point) {
      return formula.lossesOf(Matrix{tokens(), kWidth, point} * weights, labels);
    };
    json attributes = formula.attributes();
    attributes.update({{"chunk", 2}, {"wrt", {"input"}}});
    std::vector<Tensor> results = {perToken(), perToken(), poisoned(input.type)};
    run({"linear_cross_entropy",
         {input, weight, filled(I32, {kT}, labels)},
         results,
         attributes.dump()});
    EXPECT_TRUE(holds(results[0], loss(read(input))));
    EXPECT_TRUE(holds(results[2], differentiate(loss, read(input), {1, 1, 1, 1})));
  }
}

TEST_F(Head, TheUnfusedLossIsRegularizedToo) {
  setRows({3});
  Values labels = {36, -100, 0};
  Tensor logits = random(F32, {kT, 37}, -3, 3);
  Formula formula{.smoothing = 0.2, .zLoss = 0.05};
  auto expected = [&](const Values &point) { return formula.lossesOf({3, 37, point}, labels); };
  std::string attributes = R"({"label_smoothing": 0.2, "z_loss": 0.05})";
  Tensor loss = perToken();
  Tensor gradient = poisoned(logits.type);
  run({"cross_entropy", {logits, filled(I32, {kT}, labels)}, {loss}, attributes});
  run({"cross_entropy_grad",
       {filled(F32, {kT}, {2, 5, -1}), logits, filled(I32, {kT}, labels)},
       {gradient},
       attributes});
  EXPECT_TRUE(holds(loss, expected(read(logits))));
  EXPECT_TRUE(holds(gradient, differentiate(expected, read(logits), {2, 5, -1})));
}

TEST_F(Head, OnlyTheFirstOfTheLargestLogitsIsCorrect) {
  constexpr int64_t kLong = 5000;
  // Each row's largest logits are those of the classes 2020, 2022, 2090 and 4990. Until then, 20
  // leads.
  Values labels = {2020, 2090, 4990, 20, 0, -100, 2020, 2022};
  setRows({std::ssize(labels)});
  Values row = randomValues(kLong);
  row[20] = 1.5;
  row[2020] = row[2022] = row[2090] = row[4990] = 2;
  Values rows;
  for (int64_t token = 0; token < tokens(); ++token)
    rows.insert(rows.end(), row.begin(), row.end());

  Tensor targets = filled(I32, {kT}, labels);
  for (Instruction loss :
       {Instruction{"cross_entropy", {filled(F32, {kT, kLong}, rows), targets}, {}},
        Instruction{"cross_entropy", {filled(BF16, {kT, kLong}, rows), targets}, {}},
        Instruction{"linear_cross_entropy",
                    {random(F32, {kT, 1}, 1, 1), filled(F32, {kLong, 1}, row), targets},
                    {},
                    R"({"chunk": 3})"}}) {
    loss.outputs = {perToken(), perToken()};
    run(loss);
    EXPECT_EQ(read(loss.outputs[1]), (Values{1, 0, 0, 0, 0, 0, 1, 0})) << loss.op;
  }
}

TEST_F(Head, SquaredNormsAreThoseOfTheMergedMatrix) {
  for (ElementType type : {F32, BF16, NF4})
    for (auto [rows, columns] : {std::array<int64_t, 2>{1, 1}, {27, 301}, {300, 16}}) {
      Tensor weight = random(type, {rows, columns});
      Tensor left = random(type == BF16 ? BF16 : F32, {rows, kRank});
      Tensor right = random(left.type.element, {kRank, columns});
      Matrix update = Matrix{rows, kRank, read(left)} * Matrix{kRank, columns, read(right)};
      Values merged = read(weight);
      std::array sums = {Values(columns), Values(rows)};
      for (int64_t index = 0; index < rows * columns; ++index) {
        double square = std::pow(merged[index] - 1.5 * update.values[index], 2);
        sums[0][index % columns] += square;
        sums[1][index / columns] += square;
      }
      for (size_t dim : {0, 1}) {
        Tensor result = poisoned(F32, {std::ssize(sums[dim])});
        run({"squared_norms",
             {weight, left, right},
             {result},
             json{{"dim", dim}, {"scale", -1.5}}.dump()});
        EXPECT_TRUE(holds(result, sums[dim]));
      }
    }
}

TEST_F(Head, RefusesOperandsThatDoNotFit) {
  setRows({2});
  Tensor x = random(F32, {kT, 3});
  Tensor square = random(F32, {3, 3});
  Tensor labels = filled(I32, {kT}, {0, 1});
  EXPECT_TRUE(refuses({"linear_cross_entropy",
                       {x, square, labels, std::nullopt, std::nullopt, x},
                       {perToken(), perToken()},
                       R"({"chunk": 1})"},
                      "its input and its weight"));
  EXPECT_TRUE(refuses(
      {"squared_norms", {square, square, square}, {random(F32, {3})}, R"({"dim": 2, "scale": 1})"},
      "dim must be 0 or 1"));
}

} // namespace
} // namespace graft::runtime::selftest
