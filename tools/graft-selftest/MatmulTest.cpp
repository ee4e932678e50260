// Matmuls and table lookups.

#include "Matrix.h"
#include "graft/Support/Layout.h"

namespace graft::runtime::selftest {
namespace {

/// Skinny either way, as adapters are, one for the library, and one of whole 16-byte vectors.
constexpr std::array<std::array<int64_t, 2>, 7> kSizes = {
    {{1, 1}, {139, 16}, {16, 139}, {45, 5}, {5, 87}, {35, 67}, {40, 64}}};

class Matmuls : public KernelTest {
protected:
  Matrix matrixOf(const Tensor &tensor) const {
    const Shape &shape = tensor.type.shape;
    return {shape[0] == kT ? tokens() : shape[0], shape[1], read(tensor)};
  }

  /// Runs `linear` or `matmul` without an addend, then with one beside the result, then in place.
  void checkMatmul(const std::string &op, ElementType type, const Tensor &weight,
                   const std::optional<Tensor> &bias = {}) {
    SCOPED_TRACE(op + " of " + std::string(nameOf(type)) + " by " + weight.type.str());
    Matrix factor = matrixOf(weight);
    if (op == "linear")
      factor = factor.transposed();
    factor.values = roundTo(type, factor.values);
    Tensor input = random(type, {kT, factor.rows});
    Tensor result = poisoned(type, {kT, factor.columns});
    Matrix product = matrixOf(input) * factor + (bias ? read(*bias) : Values{0});

    Instruction instruction{op, {input, weight}, {result}};
    if (op == "linear")
      instruction.inputs.push_back(bias);
    run(instruction);
    EXPECT_TRUE(holds(result, product.values));

    Tensor addend = random(type, result.type.shape);
    Values expected = (product + read(addend)).values;
    instruction.inputs.emplace_back(addend);
    instruction.outputs = {poisoned(result.type)};
    run(instruction);
    EXPECT_TRUE(holds(instruction.outputs.front(), expected));

    instruction.outputs = {addend};
    run(instruction);
    // cuBLASLt may add in place by rounding the matmul to the result's type first. That moves each
    // element by at most one rounding of its matmul. A bias is added in fp32 by Graft's own
    // kernel.
    if (!subject().isCpu && type != F32 && !bias) {
      Values reaches = product.values;
      for (double &reach : reaches)
        reach = std::abs(reach) * unitRoundoff(type);
      expected = nearestWithin(read(addend), expected, reaches);
    }
    EXPECT_TRUE(holds(addend, expected));
  }

  void checkWeightGrad(ElementType type, int64_t rows, int64_t columns) {
    Tensor lhs = random(type, {kT, rows});
    Tensor rhs = random(type, {kT, columns});
    Tensor result = poisoned(F32, {rows, columns});
    run({"weight_grad", {lhs, rhs}, {result}});
    SCOPED_TRACE(testing::Message()
                 << result.type.str() << " from " << tokens() << " tokens of " << nameOf(type));
    Values expected = (matrixOf(lhs).transposed() * matrixOf(rhs)).values;
    const double error = errorOfSum(type, tokens());
    EXPECT_TRUE(holds(result, expected, error));

    Tensor state = random(F32, {rows, columns});
    std::ranges::transform(expected, read(state), expected.begin(), std::plus());
    run({"accumulate_weight_grad", {lhs, rhs}, {state}});
    EXPECT_TRUE(holds(state, expected, error));
  }
};

TEST_F(Matmuls, TakeEveryTypeOfInputAndWeight) {
  for (auto [rows, columns] : kSizes) {
    for (ElementType type : kFloatTypes) {
      for (ElementType weightType : {F32, BF16, F16, NF4}) {
        Tensor weight = random(weightType, {rows, columns});
        checkMatmul("matmul", type, weight);
        checkMatmul("linear", type, weight);
        checkMatmul("linear", type, weight, random(weightType == NF4 ? F32 : weightType, {rows}));
      }
      checkWeightGrad(type, rows, columns);
    }
  }
}

TEST_F(Matmuls, TakeEveryTokenCountUpToTheCapacity) {
  for (int64_t count : {0, 1, 32, 33, 545, 2150}) {
    setRows({count});
    capacity = 2150;
    for (ElementType type : {F32, BF16}) {
      for (auto [rows, columns] : {std::array{33, 34}, {35, 4}, {4, 35}}) {
        checkMatmul("linear", type, random(type, {rows, columns}));
        checkWeightGrad(type, rows, columns);
      }
    }
  }
}

TEST_F(Matmuls, CoverAWeightOfSeveralTilesEitherWay) {
  setRows({13});
  for (ElementType type : {F32, BF16}) {
    for (auto [rows, columns] : {std::array{901, 203}, {203, 901}}) {
      Tensor weight = random(type == F32 ? NF4 : BF16, {rows, columns});
      checkMatmul("linear", type, weight, random(F32, {rows}));
      checkMatmul("matmul", type, weight);
    }
  }
}

// Only aligned sizes reach a library's fastest kernels.
TEST_F(Matmuls, TakeTheAlignedSizesOfModelsAndAdapters) {
  setRows({128});
  for (auto [rows, columns] : {std::array{128, 256}, {16, 1024}, {1024, 16}}) {
    Tensor weight = random(BF16, {rows, columns});
    checkMatmul("linear", BF16, weight);
    checkMatmul("matmul", BF16, weight);
    checkWeightGrad(BF16, rows, columns);
  }
}

// The CPU packs such weights as they lie. Its tiles start inside blocks, and end in a narrow panel.
TEST_F(Matmuls, TakeWeightsOfWholeBlocksOverSeveralTiles) {
  setRows({7});
  for (const TensorType &type : {TensorType{F32, {80, 448}},
                                 {BF16, {432, 448}},
                                 {NF4, {432, 448}, 64, 256},
                                 {NF4, {48, 448}, 16, 0},
                                 {MXFP4, {432, 448}, 32, 0},
                                 {ElementType::FP4, {40, 512}, 128, 0}}) {
    Tensor weight = filled(type, randomValues(type.staticElements()));
    for (ElementType inputType : {F32, BF16}) {
      checkMatmul("linear", inputType, weight);
      checkMatmul("matmul", inputType, weight);
    }
  }
}

// The CPU's matrix unit carries sums from tile to tile, and its tiles start inside blocks.
TEST_F(Matmuls, TakeDeepAndWideWeightsInBFloat16) {
  setRows({67});
  for (const TensorType &type : {TensorType{NF4, {96, 2368}, 64, 256},
                                 {NF4, {2368, 96}, 32, 0},
                                 {MXFP4, {96, 2368}, 32, 0},
                                 {BF16, {50, 2048}},
                                 {ElementType::FP6, {1190, 72}, 64, 0}}) {
    Tensor weight = filled(type, randomValues(type.staticElements()));
    checkMatmul("linear", BF16, weight);
    checkMatmul("matmul", BF16, weight);
  }
}

TEST_F(Matmuls, GiveTheGradientOfAWideAdapter) {
  setRows({70});
  checkWeightGrad(F32, 1601, 3);
  checkWeightGrad(BF16, 3, 1601);
  checkWeightGrad(BF16, 1601, 27);
  for (int64_t count : {0, 70, 1100}) {
    setRows({count});
    checkWeightGrad(BF16, 104, 24);
    checkWeightGrad(BF16, 64, 72);
  }
}

TEST_F(Matmuls, GiveTheGradientOfANarrowAdapterOverManyTokens) {
  // A GPU splits the tokens over seven blocks, of which the last has fewer.
  setRows({2100});
  checkWeightGrad(BF16, 40, 24);
  checkWeightGrad(BF16, 8, 72);
  checkWeightGrad(BF16, 1416, 8);
}

TEST_F(Matmuls, ExpandAHugeWeightInTiles) {
  setRows({1});
  // Odd rows start the second tile inside a block.
  Tensor weight = filled({NF4, {2201, 2001}, 4096, 256}, randomValues(int64_t{2201} * 2001));
  checkMatmul("linear", F32, weight, random(F32, {2201}));
  checkMatmul("matmul", BF16, weight);
}

TEST_F(Matmuls, BoundTheWorkspaceForAHugeWeight) {
  Tensor input = random(F32, {kT, 1024});
  Tensor result = poisoned(F32, {kT, 151936});
  Tensor weight = poisoned({NF4, {151936, 1024}, 64, 256});
  // The CPU expands tiles that stay in its cache. A GPU expands the whole, once, for one matmul.
  const int64_t expandedBytes = subject().isCpu ? 0 : int64_t{151936} * 1024 * 4;
  EXPECT_LE(create({"linear", {input, weight}, {result}})->workspaceBytes() - expandedBytes,
            32 << 20);
}

TEST_F(Matmuls, PropagateNaN) {
  for (auto [rows, columns] : kSizes) {
    Values values = randomValues(tokens() * columns);
    values.front() = NAN;
    Tensor input = filled(BF16, {kT, columns}, values);
    Tensor weight = random(BF16, {rows, columns});
    Tensor result = poisoned(BF16, {kT, rows});
    run({"linear", {input, weight}, {result}});
    EXPECT_TRUE(holds(result, (matrixOf(input) * matrixOf(weight).transposed()).values));
  }
}

TEST_F(Matmuls, RefuseMismatchedOperands) {
  Tensor x = random(F32, {kT, 8});
  Tensor y = random(F32, {kT, 8});
  Tensor square = random(F32, {8, 8});
  EXPECT_TRUE(refuses({"linear", {x, random(F32, {8, 7})}, {y}}, "weight must be 8x8xf32"));
  EXPECT_TRUE(refuses({"matmul", {x, random(F32, {8, 7})}, {y}}, "weight must be 8x8xf32"));
  EXPECT_TRUE(refuses({"linear", {x, square, random(F32, {7})}, {y}}, "bias must be 8xf32"));
  EXPECT_TRUE(refuses({"matmul", {x, square, random(BF16, {kT, 8})}, {y}}, "addend must be"));
  EXPECT_TRUE(refuses({"matmul", {x, square, x}, {x}}, "result overlaps input"));
  EXPECT_TRUE(refuses({"weight_grad", {x, random(F16, {kT, 8})}, {square}}, "rhs must be"));
  EXPECT_TRUE(refuses({"weight_grad", {x, y}, {random(F32, {8, 7})}}, "result must be 8x8xf32"));
}

using Embedding = KernelTest;

TEST_F(Embedding, LooksUpAndAddsBack) {
  setRows({4});
  Tensor indices = filled(I32, {kT}, {2, 0, 2, 1});
  for (ElementType type : kFloatTypes) {
    Tensor vectors = poisoned(type, {kT, 2});
    run({"embedding", {filled(BF16, {4, 2}, {1, 2, 3, 4, 5, 6, 7, 8}), indices}, {vectors}});
    EXPECT_EQ(read(vectors), Values({5, 6, 1, 2, 5, 6, 3, 4}));
    Tensor table = poisoned(F32, {4, 2});
    run({"embedding_grad", {vectors, indices}, {table}});
    EXPECT_EQ(read(table), Values({1, 2, 3, 4, 10, 12, 0, 0}));
    run({"embedding_grad", {vectors, indices}, {table}, R"({"padding_index": 0})"});
    EXPECT_EQ(read(table), Values({0, 0, 3, 4, 10, 12, 0, 0}));
  }
}

TEST_F(Embedding, TakesWideRowsAndManyRepeats) {
  constexpr int64_t kEntries = 11;
  constexpr int64_t kWidth = 264;
  setRows({300});
  Tensor indices = random(I32, {kT}, 0, kEntries - 1);
  Matrix choices{tokens(), kEntries, Values(tokens() * kEntries)};
  int64_t token = 0;
  for (double index : read(indices))
    choices.values[token++ * kEntries + static_cast<int64_t>(index)] = 1;
  for (ElementType type : {F32, BF16}) {
    Tensor table = random(type, {kEntries, kWidth});
    Tensor vectors = poisoned(type, {kT, kWidth});
    run({"embedding", {table, indices}, {vectors}});
    EXPECT_TRUE(holds(vectors, (choices * Matrix{kEntries, kWidth, read(table)}).values, 0));
    vectors = random(type, {kT, kWidth});
    Tensor sums = poisoned(F32, {kEntries, kWidth});
    run({"embedding_grad", {vectors, indices}, {sums}});
    Matrix gradient{tokens(), kWidth, read(vectors)};
    EXPECT_TRUE(holds(sums, (choices.transposed() * gradient).values));
  }
}

TEST_F(Embedding, RefusesAnIndexOutsideTheTable) {
  setRows({2});
  Tensor table = random(F32, {4, 2});
  Tensor vectors = random(F32, {kT, 2});
  for (double index : {-1, 4}) {
    Tensor indices = filled(I32, {kT}, {0, index});
    EXPECT_TRUE(refuses({"embedding", {table, indices}, {vectors}}, "outside a table of 4"));
    EXPECT_TRUE(refuses({"embedding_grad", {vectors, indices}, {table}}, "outside a table of 4"));
  }
}

} // namespace
} // namespace graft::runtime::selftest
