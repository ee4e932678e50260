// Checkpoints in MXFP4 and block-scaled FP8.

#include "Fixtures.h"
#include "Weights/PackedFiles.h"

#include <cmath>
#include <random>

namespace graft::runtime::test {
namespace {

class ScaledFilesTest : public FolderTest {
protected:
  using Dims = std::vector<int64_t>;

  static TensorToWrite bytesAs(const std::string &name, const std::string &dtype, const Dims &shape,
                               const std::vector<uint8_t> &bytes) {
    TensorToWrite tensor = tensorOf(name, dtype, shape, bytes);
    tensor.sizeBytes = std::ssize(bytes);
    return tensor;
  }

  StoredTensors open(std::vector<TensorToWrite> tensors) const {
    writeTensors("model.safetensors", std::move(tensors));
    return openModelWeights(folder);
  }
};

TEST_F(ScaledFilesTest, EachElementOfFP8TakesTheScaleOfItsTile) {
  // The codes of 1, 2, 4 and 8.
  constexpr int kCodeOfOne = 0x38, kCodesInBinade = 8, kBinades = 4;
  for (unsigned seed = 1; seed <= 24; ++seed) {
    std::mt19937 generator(seed);
    const auto draw = [&](int64_t most) { return 1 + static_cast<int64_t>(generator() % most); };
    // The last are read in several pieces.
    const int64_t experts = draw(3), rows = draw(seed > 22 ? 3000 : 70), columns = 2 * draw(200);
    const int64_t tileRows = int64_t{1} << (draw(7) - 1), tileColumns = int64_t{1} << draw(8);
    const Dims grid = {experts, ceilDiv(rows, tileRows), ceilDiv(columns, tileColumns)};
    Floats scales(grid[0] * grid[1] * grid[2]);
    std::ranges::generate(scales, [&] { return static_cast<float>(draw(100000)); });

    std::vector<uint8_t> codes;
    Floats expected;
    for (int64_t expert = 0; expert < experts; ++expert)
      for (int64_t row = 0; row < rows; ++row)
        for (int64_t column = 0; column < columns; ++column) {
          const auto exponent = static_cast<int>(draw(kBinades) - 1);
          const int64_t tile = (expert * grid[1] + row / tileRows) * grid[2] + column / tileColumns;
          codes.push_back(static_cast<uint8_t>(kCodeOfOne + kCodesInBinade * exponent));
          expected.push_back(std::ldexp(scales[tile], exponent));
        }
    const StoredTensors tensors = open({bytesAs("w", "F8_E4M3", {experts, rows, columns}, codes),
                                        tensorOf("w_scale_inv", "F32", grid, scales)});
    ASSERT_EQ(tensors.size(), 1);
    EXPECT_TRUE(readFloats(tensors.at("w")) == expected) << "seed " << seed;
  }
}

TEST_F(ScaledFilesTest, MXFP4HasItsLowHalvesFirstAndTheDtypeOfTheOtherTensors) {
  std::vector<uint8_t> codes(32);
  codes[0] = 0xf1;
  codes[31] = 0x30;
  const StoredTensors tensors =
      open({bytesAs("w_blocks", "U8", {1, 1, 2, 16}, codes),
            bytesAs("w_scales", "U8", {1, 1, 2}, {128, 0}), bytesAs("norm", "BF16", {1}, {0, 0})});
  Floats expected(64);
  expected[0] = 1;
  expected[1] = -12;
  expected[63] = 0x1.8p-127F;
  EXPECT_EQ(readFloats(tensors.at("w")), expected);
  EXPECT_EQ(tensors.at("w").shape, (Dims{1, 1, 64}));
  EXPECT_EQ(tensors.at("w").dtype, "BF16");
}

TEST_F(ScaledFilesTest, RefusesScalesOfNoTilesAndCodesOfAnotherSize) {
  const std::vector<uint8_t> codes(72);
  for (const Dims &grid : {Dims{4, 1}, Dims{1, 24}, Dims{2}, Dims{1, 2, 2}}) {
    const Floats scales(TensorType{ElementType::F32, grid}.staticElements());
    const std::vector tensors = {bytesAs("w", "F8_E4M3", {6, 12}, codes),
                                 tensorOf("w_scale_inv", "F32", grid, scales)};
    EXPECT_THAT([&] { open(tensors); }, isRefused("cannot be the scales of F8_E4M3 [6, 12]"));
  }
  const std::vector tensors = {bytesAs("w", "F8_E4M3", {6, 13}, codes),
                               tensorOf("w_scale_inv", "F32", {1, 1}, Floats{1})};
  EXPECT_THAT([&] { open(tensors); }, isRefused("cannot be F8_E4M3 [6, 13] in 72 bytes"));
}

TEST_F(ScaledFilesTest, LeavesFloatsWithSuchNamesAlone) {
  const auto floats = [](const char *name) { return tensorOf(name, "F32", {1, 1}, Floats{1}); };
  EXPECT_EQ(
      open({floats("a"), floats("a_scale_inv"), floats("b_blocks"), floats("b_scales")}).size(), 4);
}

} // namespace
} // namespace graft::runtime::test
