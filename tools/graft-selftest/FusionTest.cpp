// `joint_matmul`, `select_tokens` and `spread_tokens`.

#include "Matrix.h"

#include <nlohmann/json.hpp>

namespace graft::runtime::selftest {
namespace {

struct Term {
  Tensor input;
  ElementType weightType;
};

struct Sum {
  int64_t width;
  std::vector<Term> terms;
  bool hasBias = false;
  bool hasAddend = false;
  double scale = 1;
};

class JointMatmuls : public KernelTest {
protected:
  Matrix matrixOf(const Tensor &tensor) const {
    const Shape &shape = tensor.type.shape;
    return {shape[0] == kT ? tokens() : shape[0], shape[1], read(tensor)};
  }

  Tensor input(int64_t width) { return random(type, {kT, width}); }

  /// A weight of the inputs' type lies right after the one before, if `adjacentWeights`.
  Tensor makeWeight(ElementType element, const Shape &shape) {
    if (adjacentWeights.data == nullptr || shape[1] != adjacentWeights.type.shape[1])
      return random(element, shape);
    Tensor weight{{type, shape}, adjacentWeights.data};
    adjacentWeights.data += shape[0] * shape[1] * elementBytes(type);
    return weight;
  }

  void check(bool transposed, const std::vector<Sum> &sums, bool inPlace = false) {
    SCOPED_TRACE(std::string(nameOf(type)) + (transposed ? ", transposed" : ""));
    Instruction instruction{"joint_matmul", {}, {}};
    nlohmann::json attributes{{"transposed", transposed}};
    std::vector<Tensor> weights, biases, addends;
    std::vector<Values> expected;
    for (const Sum &sum : sums) {
      Matrix total{tokens(), sum.width, Values(tokens() * sum.width)};
      for (const auto &[source, weightType] : sum.terms) {
        int64_t depth = source.type.shape[1];
        instruction.inputs.emplace_back(source);
        weights.push_back(
            makeWeight(weightType, transposed ? Shape{sum.width, depth} : Shape{depth, sum.width}));
        Matrix factor =
            transposed ? matrixOf(weights.back()).transposed() : matrixOf(weights.back());
        factor.values = roundTo(type, factor.values);
        total = total + (matrixOf(source) * factor).values;
      }
      if (sum.hasBias) {
        attributes["biased"].push_back(expected.size());
        total = total + read(biases.emplace_back(random(F32, {sum.width})));
      }
      if (sum.hasAddend) {
        attributes["added"].push_back(expected.size());
        total = total + read(addends.emplace_back(input(sum.width)));
      }
      for (double &value : total.values)
        value *= sum.scale;
      attributes["terms"].push_back(sum.terms.size());
      attributes["scales"].push_back(sum.scale);
      expected.push_back(total.values);
      instruction.outputs.push_back(inPlace && sum.hasAddend ? addends.back()
                                                             : poisoned(type, {kT, sum.width}));
    }
    attributes["operand_counts"] = {weights.size(), weights.size(), biases.size(), addends.size()};
    for (const std::vector<Tensor> &operands : {weights, biases, addends})
      instruction.inputs.insert(instruction.inputs.end(), operands.begin(), operands.end());
    instruction.attributes = attributes.dump();
    run(instruction);
    for (size_t index = 0; index < sums.size(); ++index)
      EXPECT_TRUE(holds(instruction.outputs[index], expected[index], errorOf(sums[index])))
          << "result " << index;
  }

  /// The partial sum before each term, and before the scale, may have been rounded.
  double errorOf(const Sum &sum) const {
    const auto roundings = static_cast<double>(sum.terms.size());
    return kFloatError + (type == F32 ? 0 : unitRoundoff(type) * roundings);
  }

  ElementType type = F32;
  Tensor adjacentWeights;
};

TEST_F(JointMatmuls, GiveQueryKeyAndValueWithTheirAdapters) {
  setRows({9, 4});
  for (ElementType element : kFloatTypes) {
    type = element;
    for (auto [depth, width] : {std::array<int64_t, 2>{40, 128}, {45, 19}}) {
      Tensor x = input(depth);
      check(true, {{.width = 16, .terms = {{x, F32}}, .scale = 2},
                   {.width = 3, .terms = {{x, type}}, .scale = -0.3}});
      check(true, {{width, {{x, NF4}, {input(16), F32}}},
                   {width, {{x, BF16}, {input(5), type}}},
                   {7, {{x, NF4}}},
                   {24, {{x, F32}, {input(4), F32}}, /*hasBias=*/true}});
    }
  }
}

TEST_F(JointMatmuls, TakeWeightsThatAreStoredStacked) {
  setRows({7});
  Tensor x = input(64);
  adjacentWeights = random(F32, {64 + 32, 64});
  check(true, {{64, {{x, F32}, {input(4), F32}}}, {32, {{x, F32}, {input(4), F32}}}});
}

TEST_F(JointMatmuls, TakeWeightsThatAllNeedExpandingOrNone) {
  setRows({7});
  for (ElementType element : {F32, BF16}) {
    type = element;
    Tensor x = input(64);
    for (ElementType weightType : {NF4, type})
      check(true, {{128, {{x, weightType}, {input(4), F32}}},
                   {72, {{x, weightType}, {input(4), F32}}},
                   {7, {{x, weightType}}, /*hasBias=*/true}});
  }
}

TEST_F(JointMatmuls, CopyNoWeightOnlyToStackIt) {
  const TensorType weight{BF16, {512, 512}};
  const Tensor x = poisoned(BF16, {kT, 512});
  const auto workspaceBytesWith = [&](const Tensor &secondInput) {
    return create({"joint_matmul",
                   {x, secondInput, poisoned(weight), poisoned(weight)},
                   {poisoned(x.type), poisoned(x.type)},
                   R"({"transposed": true, "terms": [1, 1], "scales": [1, 1],
                       "operand_counts": [2, 2, 0, 0]})"})
        ->workspaceBytes();
  };
  // Only sums of one input could share a GEMM.
  EXPECT_LT(workspaceBytesWith(x), workspaceBytesWith(poisoned(x.type)) + weight.bytes(0));
}

TEST_F(JointMatmuls, SumManyShortTerms) {
  setRows({13});
  for (ElementType element : {F32, BF16}) {
    type = element;
    Sum sum{.width = 20, .terms = {}};
    for (int64_t depth = 1; depth <= 11; ++depth)
      sum.terms.push_back({input(depth), F32});
    check(false, {sum});
  }
}

TEST_F(JointMatmuls, SumTermsOverSeveralTiles) {
  setRows({13});
  for (ElementType element : {F32, BF16}) {
    type = element;
    for (bool transposed : {false, true})
      check(transposed,
            {{.width = 211,
              .terms = {{input(16), F32}, {input(401), NF4}, {input(3), F32}, {input(230), BF16}},
              .hasAddend = true}});
  }
}

TEST_F(JointMatmuls, AddBiasesAndAddendsBeforeTheScale) {
  for (int64_t count : {0, 1, 12, 101}) {
    setRows({count});
    for (auto [element, transposed] : {std::pair{F32, false}, {F32, true}, {BF16, true}}) {
      type = element;
      for (bool inPlace : {false, true}) {
        Tensor x = input(24);
        check(transposed,
              {{32, {{x, F32}}, /*hasBias=*/false, /*hasAddend=*/true},
               {48, {{x, NF4}, {input(2), F32}}, /*hasBias=*/true, /*hasAddend=*/true, 0.25},
               {5, {{x, F32}}, /*hasBias=*/true, /*hasAddend=*/false, 3}},
              inPlace);
      }
    }
  }
}

TEST_F(JointMatmuls, GiveTheFirstHalvesOfAdaptersInBFloat16) {
  type = BF16;
  setRows({45, 26});
  // A GPU splits the greater depth over two blocks.
  for (bool transposed : {false, true})
    for (int64_t depth : {8, 1096}) {
      Tensor x = input(depth);
      check(transposed, {{.width = 16, .terms = {{x, BF16}}, .scale = 2}});
      check(transposed, {{.width = 8, .terms = {{x, F32}}},
                         {.width = 56, .terms = {{x, BF16}}, .scale = -0.3}});
    }
}

// A GPU holds these back, to launch those together that do not depend on each other.
TEST_F(JointMatmuls, AdaptersBackwardPassesGiveTheSameBitsInARowAsAlone) {
  type = BF16;
  setRows({520});
  const Tensor x = input(136);
  // As in a memory plan, the adapters take turns at a buffer. The others share one gradient.
  const Tensor reused = poisoned(BF16, {kT, 16});
  const Tensor shared = random(F32, {16, 136});
  std::vector<Instruction> instructions;
  for (auto [width, rank] :
       {std::array<int64_t, 2>{1032, 16}, {8, 16}, {72, 40}, {8, 8}, {8, 16}}) {
    const Tensor gradient = input(width);
    const Tensor narrow = rank == 16 ? reused : poisoned(BF16, {kT, rank});
    instructions.push_back(
        {"accumulate_weight_grad", {gradient, input(rank)}, {random(F32, {width, rank})}});
    instructions.push_back({"joint_matmul",
                            {gradient, random(rank == 8 ? F32 : BF16, {width, rank})},
                            {narrow},
                            R"({"terms": [1], "scales": [2]})"});
    instructions.push_back(
        {"accumulate_weight_grad", {narrow, x}, {rank == 16 ? shared : random(F32, {rank, 136})}});
  }
  const auto readResults = [&] {
    std::vector<std::vector<uint8_t>> results;
    for (const Instruction &instruction : instructions) {
      const Tensor &result = instruction.outputs.front();
      const int64_t bytes = result.type.elements(tokens()) * elementBytes(result.type.element);
      results.push_back(download<uint8_t>(result.data, bytes));
    }
    return results;
  };

  const auto initial = readResults();
  for (const Instruction &instruction : instructions)
    run(instruction);
  const auto alone = readResults();

  std::vector<std::unique_ptr<Kernel>> kernels;
  int64_t workspaceBytes = 1;
  for (size_t index = 0; index < instructions.size(); ++index) {
    upload(instructions[index].outputs.front().data, initial[index]);
    kernels.push_back(create(instructions[index]));
    workspaceBytes = std::max(workspaceBytes, kernels.back()->workspaceBytes());
  }
  const Backend::Memory workspace = backend->allocate(workspaceBytes);
  for (const std::unique_ptr<Kernel> &kernel : kernels)
    kernel->run(rows(), workspace.get());
  EXPECT_TRUE(readResults() == alone);
}

TEST_F(JointMatmuls, SumAdaptedLinearsInBFloat16OverManyTiles) {
  type = BF16;
  for (bool transposed : {false, true})
    for (int64_t count : {1, 300}) {
      setRows({count});
      Tensor x = input(328);
      check(transposed,
            {{264, {{x, BF16}, {input(16), BF16}}},
             {72, {{input(24), F32}, {x, NF4}}, /*hasBias=*/true, /*hasAddend=*/true, 0.25},
             {136, {{input(8), BF16}}, /*hasBias=*/false, /*hasAddend=*/true}},
            /*inPlace=*/transposed);
    }
  // More tokens than a GPU takes in one band of tiles.
  setRows({2100});
  check(true, {{264, {{input(8), BF16}, {input(16), BF16}}}});
}

// Each of an H100's 66 clusters takes three or four of these 40 x 5 tiles of 256 x 256. The sums
// have one to six steps, so a tile may begin at any stage of the ring. The CTest
// `cuda-persistent-kernels-emulated` counts the tiles.
TEST_F(JointMatmuls, PersistentClustersTakeThreeTiles) {
  if (!subject().isHopper)
    GTEST_SKIP() << "only Hopper has persistent kernels";
  type = BF16;
  setRows({39 * 256 + 140});
  Tensor x = input(136);
  Tensor adapted = input(16);
  for (bool transposed : {false, true})
    check(transposed,
          {{264, {{adapted, BF16}, {input(8), BF16}}},
           {8, {{x, BF16}, {adapted, BF16}}, /*hasBias=*/true, /*hasAddend=*/true, 0.25},
           {24, {{adapted, BF16}}},
           {16, {{adapted, BF16}}, /*hasBias=*/false, /*hasAddend=*/true}},
          /*inPlace=*/transposed);
}

TEST_F(JointMatmuls, RefuseWhatDoesNotFit) {
  Tensor x = input(4);
  Tensor weight = random(F32, {4, 4});
  Tensor y = input(4);
  auto with = [&](const char *attributes) {
    return Instruction{"joint_matmul", {x, weight}, {y}, attributes};
  };
  EXPECT_TRUE(refuses(with(R"({"terms": [0], "scales": [1]})"), "at least one term"));
  EXPECT_TRUE(refuses(with(R"({"terms": [1], "scales": []})"), "and a scale"));
  EXPECT_TRUE(refuses(with(R"({"terms": [1], "scales": [1e300]})"), "finite numbers"));
  EXPECT_TRUE(refuses({"joint_matmul",
                       {x, weight, std::nullopt, x},
                       {y},
                       R"({"terms": [1], "scales": [1], "added": [1]})"},
                      "must list results"));
  EXPECT_TRUE(
      refuses(with(R"({"terms": [1], "scales": [1], "added": [0]})"), "addend needs its result"));
  EXPECT_TRUE(
      refuses({"joint_matmul", {x, random(F32, {5, 4})}, {y}, R"({"terms": [1], "scales": [1]})"},
              "weights must be 4x4"));
  // The second sum still needs what the first would write over.
  EXPECT_TRUE(refuses({"joint_matmul",
                       {x, y, weight, weight, y},
                       {y, input(4)},
                       R"({"terms": [1, 1], "scales": [1, 1], "added": [0],
                           "operand_counts": [2, 2, 0, 1]})"},
                      "overlaps"));
}

using TokenSelection = KernelTest;

TEST_F(TokenSelection, KeepsTheLabelledTokensAndPutsThemBack) {
  constexpr int64_t kWidth = 22;
  // More tokens than a GPU lists at once.
  setRows({40, 1035});
  for (int64_t period : {1, 3, 2000}) {
    Values labels(tokens(), -100);
    for (int64_t token = period - 1; token < tokens(); token += period)
      labels[token] = static_cast<double>(token % 2);
    for (int64_t spare : {0, 2}) {
      supervisedBound = tokens() / period + spare;
      Tensor input = random(spare == 0 ? F32 : BF16, {kT, 2, kWidth / 2});
      Values selected;
      Values restored = read(input);
      for (int64_t index = 0; index < std::ssize(restored); ++index) {
        if (labels[index / kWidth] >= 0)
          selected.push_back(restored[index]);
        else
          restored[index] = 0;
      }
      selected.resize(rows().selectedTokens() * kWidth);

      Tensor marks = filled(I32, {kT}, labels);
      Tensor packed = poisoned(input.type);
      run({"select_tokens", {input, marks}, {packed}});
      Values actual = read(packed);
      actual.resize(selected.size());
      EXPECT_EQ(actual, selected);

      Tensor spread = poisoned(input.type);
      run({"spread_tokens", {packed, marks}, {spread}});
      EXPECT_EQ(read(spread), restored);
    }
  }
}

} // namespace
} // namespace graft::runtime::selftest
