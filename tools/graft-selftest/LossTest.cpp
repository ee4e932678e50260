#include "Matrix.h"

namespace graft::runtime::selftest {
namespace {

struct CrossEntropy {
  Values losses;
  Values gradient;
};

CrossEntropy crossEntropy(const Values &logits, const Values &labels, size_t classes) {
  CrossEntropy reference{Values(labels.size()), Values(logits.size())};
  for (size_t token = 0; token < labels.size(); ++token) {
    if (labels[token] < 0)
      continue;
    auto label = static_cast<size_t>(labels[token]);
    std::span<const double> row(&logits[token * classes], classes);
    double largest = std::ranges::max(row);
    double total = 0;
    for (double logit : row)
      total += std::exp(logit - largest);
    reference.losses[token] = std::log(total) + largest - row[label];
    for (size_t i = 0; i < classes; ++i)
      reference.gradient[token * classes + i] =
          std::exp(row[i] - largest) / total - (i == label ? 1 : 0);
  }
  return reference;
}

Values scaleRows(Values matrix, const Values &factors) {
  for (size_t index = 0; index < matrix.size(); ++index)
    matrix[index] *= factors[index / (matrix.size() / factors.size())];
  return matrix;
}

class Loss : public KernelTest {
protected:
  /// Every third token is ignored, and the last has the last class.
  Tensor randomLabels(int64_t classes) {
    Values labels = randomValues(tokens(), 0, static_cast<double>(classes));
    for (size_t token = 0; token < labels.size(); token += 3)
      labels[token] = -100;
    labels.back() = static_cast<double>(classes - 1);
    return filled(I32, {kT}, labels);
  }

  void checkUnfused(const Tensor &logits, const Tensor &labels) {
    CrossEntropy expected = crossEntropy(read(logits), read(labels), logits.type.shape[1]);
    const Tensor factors = random(F32, {kT}, -2, 2);
    expected.gradient = scaleRows(expected.gradient, read(factors));
    Tensor loss = perToken();
    run({"cross_entropy", {logits, labels}, {loss}});
    EXPECT_TRUE(holds(loss, expected.losses));
    for (const Tensor &result : {poisoned(logits.type), logits}) {
      run({"cross_entropy_grad", {factors, logits, labels}, {result}});
      EXPECT_TRUE(holds(result, expected.gradient));
    }
  }

  void checkFused(ElementType type, const Tensor &weight, const Tensor &labels, int chunk) {
    SCOPED_TRACE(std::string(nameOf(type)) + " by " + weight.type.str());
    int64_t classes = weight.type.shape[0];
    int64_t width = weight.type.shape[1];
    Tensor input = random(type, {kT, width});
    Tensor bias = random(F32, {classes});
    Matrix inputs{tokens(), width, read(input)};
    Matrix weights{classes, width, roundTo(type, read(weight))};
    Values logits = (inputs * weights.transposed() + read(bias)).values;
    CrossEntropy expected = crossEntropy(logits, read(labels), classes);
    Matrix gradient{tokens(), classes, expected.gradient};
    // With bf16 matmuls, logits of up to 4 and their gradient are both rounded to bf16.
    double error = type == BF16 && subject().hasBFloat16 ? 0x1p-6 : kFloatError;
    // A GPU multiplies f16 as it is too, which has three more bits.
    if (type == F16 && !subject().isCpu)
      error = 0x1p-9;

    std::string attributes = R"({"chunk": )" + std::to_string(chunk);
    std::vector<Tensor> results = {perToken(), perToken(), poisoned(F32, {kT, width}),
                                   poisoned(F32, {classes, width}), poisoned(F32, {classes})};
    run({"linear_cross_entropy",
         {input, weight, labels, bias},
         results,
         attributes + R"(, "wrt": ["input", "weight", "bias"]})"});
    EXPECT_TRUE(holds(results[0], expected.losses, error));
    EXPECT_TRUE(holds(results[2], (gradient * weights).values, error));
    EXPECT_TRUE(holds(results[3], (gradient.transposed() * inputs).values, error));
    EXPECT_TRUE(
        holds(results[4], (Matrix{1, tokens(), Values(tokens(), 1)} * gradient).values, error));

    results = {perToken(), perToken(), poisoned(F32, {kT, width})};
    run({"linear_cross_entropy",
         {input, weight, labels, bias},
         results,
         attributes + R"(, "wrt": ["input"]})"});
    EXPECT_TRUE(holds(results[0], expected.losses, error));
    EXPECT_TRUE(holds(results[2], (gradient * weights).values, error));

    // Weights reach the gradients, of a frozen and of a trained head, and leave the losses alone.
    const Tensor factors = random(F32, {kT}, 0.5, 1);
    const Matrix weighted{tokens(), classes, scaleRows(expected.gradient, read(factors))};
    for (const bool trains : {false, true}) {
      results = {perToken(), perToken(), poisoned(F32, {kT, width})};
      if (trains)
        results.push_back(poisoned(F32, {classes, width}));
      Instruction head{"linear_cross_entropy",
                       {input, weight, labels, bias},
                       results,
                       attributes + R"(, "wrt": ["input")" + (trains ? R"(, "weight"]})" : "]}")};
      head.inputs.resize(8);
      head.inputs.emplace_back(factors);
      run(head);
      EXPECT_TRUE(holds(results[0], expected.losses, error));
      EXPECT_TRUE(holds(results[2], (weighted * weights).values, error));
      EXPECT_TRUE(!trains || holds(results[3], (weighted.transposed() * inputs).values, error));
    }

    Tensor loss = perToken();
    run({"linear_cross_entropy", {input, weight, labels}, {loss, perToken()}, attributes + "}"});
    logits = (inputs * weights.transposed()).values;
    EXPECT_TRUE(holds(loss, crossEntropy(logits, read(labels), classes).losses, error));
  }
};

TEST_F(Loss, TheReferenceGradientMatchesFiniteDifferences) {
  Values labels = {4, -100, 0};
  Values logits = randomValues(15, -3, 3);
  auto loss = [&](const Values &point) { return crossEntropy(point, labels, 5).losses; };
  EXPECT_TRUE(areClose(crossEntropy(logits, labels, 5).gradient,
                       differentiate(loss, logits, {1, 1, 1}), F32));
}

TEST_F(Loss, CrossEntropyMatchesTheReference) {
  for (ElementType type : kFloatTypes)
    for (int64_t classes : {1, 101, 2053, 2056})
      checkUnfused(random(type, {kT, classes}, -8, 8), randomLabels(classes));
}

TEST_F(Loss, CrossEntropyTakesExtremeLogits) {
  setRows({3});
  checkUnfused(filled(F32, {kT, 3}, {1e4, -1e4, 9999, -3e4, -3e4, -3e4, 0, -HUGE_VAL, 1}),
               filled(I32, {kT}, {1, 2, 0}));
}

TEST_F(Loss, OneLikelyClassDoesNotSwallowTheRest) {
  setRows({1});
  Values logits(150000, -17);
  logits[0] = 0;
  checkUnfused(filled(F32, {kT, 150000}, logits), filled(I32, {kT}, {5}));
}

TEST_F(Loss, OnlySupervisedLogitsCanSpoilIt) {
  setRows({2});
  for (double bad : {NAN, INFINITY}) {
    Tensor logits = filled(F32, {kT, 3}, {1, bad, 2, 1, 2, 3});
    Tensor loss = perToken();
    run({"cross_entropy", {logits, filled(I32, {kT}, {0, 0})}, {loss}});
    EXPECT_FALSE(std::isfinite(read(loss)[0]));
    checkUnfused(logits, filled(I32, {kT}, {-100, 0}));
  }
}

TEST_F(Loss, FusedMatchesTheReference) {
  setRows({60, 11});
  for (ElementType type : kFloatTypes)
    for (ElementType weightType : {F32, BF16, NF4})
      for (auto [width, chunk] : {std::array{7, 5}, {37, 33}, {37, 1000}})
        checkFused(type, random(weightType, {101, width}, -0.4, 0.4), randomLabels(101), chunk);
}

TEST_F(Loss, FusedTakesALongVocabulary) {
  setRows({9, 4});
  for (auto [type, weightType] : {std::pair{F32, F32}, {F32, NF4}, {BF16, BF16}, {BF16, NF4}}) {
    // Three of the CPU's slabs, which are longer with bf16 matmuls.
    const int64_t classes = type == BF16 && subject().hasBFloat16 ? 8450 : 3150;
    for (auto [width, chunk] : {std::array{7, 3}, {64, 16}})
      checkFused(type, random(weightType, {classes, width}, -0.3, 0.3), randomLabels(classes),
                 chunk);
  }
}

TEST_F(Loss, FusedTakesLongRunsOfClassesWithoutWeight) {
  constexpr int64_t kClasses = 5000, kWidth = 8;
  setRows({2});
  Values biases = randomValues(kClasses);
  std::fill_n(biases.begin(), 1700, -HUGE_VAL);
  std::fill_n(biases.begin() + 1700, 1700, -300);
  Tensor input = random(F32, {kT, kWidth});
  Tensor weight = random(F32, {kClasses, kWidth});
  Tensor bias = filled(F32, {kClasses}, biases);
  const Values labels = {4000, 2000};
  const Matrix inputs{tokens(), kWidth, read(input)}, weights{kClasses, kWidth, read(weight)};
  const CrossEntropy expected =
      crossEntropy((inputs * weights.transposed() + read(bias)).values, labels, kClasses);
  std::vector<Tensor> results = {perToken(), perToken(), poisoned(input.type)};
  run({"linear_cross_entropy",
       {input, weight, filled(I32, {kT}, labels), bias},
       results,
       R"({"chunk": 2, "wrt": ["input"]})"});
  EXPECT_TRUE(holds(results[0], expected.losses));
  EXPECT_TRUE(holds(results[2], (Matrix{tokens(), kClasses, expected.gradient} * weights).values));
}

TEST_F(Loss, FusedKeepsTheSmallGradientOfALikelyLabel) {
  setRows({1});
  // The logits are exact in bf16, and the label's probability is 0.997.
  Tensor input = filled(BF16, {kT, 2}, {1, 0});
  Tensor weight = filled(BF16, {2, 2}, {6, 1, 0, -1});
  Tensor gradient = poisoned(F32, {kT, 2});
  run({"linear_cross_entropy",
       {input, weight, filled(I32, {kT}, {0})},
       {perToken(), perToken(), gradient},
       R"({"chunk": 1, "wrt": ["input"]})"});
  const Matrix slopes{1, 2, crossEntropy({6, 0}, {0}, 2).gradient};
  EXPECT_TRUE(holds(gradient, (slopes * Matrix{2, 2, read(weight)}).values, 0x1p-6));
}

TEST_F(Loss, FusedTakesAnyBoundOnTheSupervisedTokens) {
  constexpr int64_t kSupervised = 20;
  setRows({30});
  for (int64_t bound : {kSupervised, kSupervised + 5}) {
    supervisedBound = bound;
    for (ElementType type : {F32, BF16})
      checkFused(type, random(type, {104, 32}, -0.4, 0.4), randomLabels(104), 8);
  }
}

TEST_F(Loss, NoSupervisedTokensGiveZeros) {
  for (int64_t count : {0, 9}) {
    setRows({count});
    Tensor labels = random(I32, {kT}, -100, -100);
    checkUnfused(random(F32, {kT, 11}), labels);
    checkFused(F32, random(F32, {41, 37}), labels, 4);
  }
}

TEST_F(Loss, FusedNeverHoldsAllTheLogits) {
  setRows({4096});
  Instruction fused{"linear_cross_entropy",
                    {poisoned(F32, {kT, 40}), poisoned(F32, {50000, 40}), poisoned(I32, {kT})},
                    {perToken(), perToken(), poisoned(F32, {kT, 40})},
                    R"({"chunk": 64, "wrt": ["input"]})"};
  // What a library asks for any matmul, however small, is not logits.
  Instruction tiny{
      "linear", {poisoned(F32, {kT, 1}), poisoned(F32, {1, 1})}, {poisoned(F32, {kT, 1})}};
  EXPECT_LT(create(fused)->workspaceBytes() - create(tiny)->workspaceBytes(), 2 * 64 * 50000 * 4);
}

TEST_F(Loss, RefusesBadLabelsAndGradients) {
  setRows({2});
  Tensor x = random(F32, {kT, 3});
  Tensor weight = random(F32, {3, 3});
  Tensor labels = filled(I32, {kT}, {0, 3});
  Tensor loss = perToken();
  EXPECT_TRUE(refuses({"cross_entropy", {x, labels}, {loss}}, "label 3 is outside"));
  EXPECT_TRUE(refuses({"cross_entropy_grad", {loss, x, labels}, {x}}, "label 3 is outside"));
  EXPECT_TRUE(refuses({"cross_entropy", {x, labels}, {scalar(0)}}, "losses must be ?xf32"));
  auto fused = [&](std::vector<Tensor> outputs, const char *attributes) {
    outputs.insert(outputs.begin(), perToken());
    return Instruction{"linear_cross_entropy", {x, weight, labels}, outputs, attributes};
  };
  EXPECT_TRUE(refuses(fused({loss}, R"({"chunk": 1})"), "label 3 is outside"));
  EXPECT_TRUE(refuses(fused({loss}, R"({"chunk": 0})"), "chunk must be at least 1"));
  EXPECT_TRUE(refuses(fused({loss}, R"({"chunk": 1, "wrt": ["input"]})"), "is missing"));
  EXPECT_TRUE(
      refuses(fused({loss, random(F32, {3})}, R"({"chunk": 1, "wrt": ["bias"]})"), "no bias"));
  EXPECT_TRUE(refuses(fused({loss, copyOf(weight)}, R"({"chunk": 1, "wrt": ["weight", "input"]})"),
                      "in that order"));
}

} // namespace
} // namespace graft::runtime::selftest
