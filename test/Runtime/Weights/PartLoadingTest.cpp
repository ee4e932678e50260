// Each rank's part of a parameter, against what a single device loads.

#include "PartFixture.h"

namespace graft::runtime::test {
namespace {

class PartLoadingTest : public PartFixture {
protected:
  /// Of a 5x13 matrix: several intervals, some out of order or overlapping, in either dim.
  void checkSmallSplits(int64_t block = 0) {
    for (const Split &split : {Split{0, {{1, 4}}}, Split{0, {{4, 5}, {0, 2}, {1, 2}}},
                               Split{1, {{6, 13}}}, Split{1, {{0, 2}, {5, 6}, {9, 13}}}})
      checkSplit(split, block);
  }
};

TEST_F(PartLoadingTest, SplitsFloatsFromPlainAndTransposedFiles) {
  for (const bool transposed : {false, true}) {
    setWhole({BF16, {5, 13}}, transposed);
    checkSmallSplits();
  }
}

TEST_F(PartLoadingTest, ANewAdapterStartsFromTheSingleDevicesValues) {
  parameter["init_bound"] = 0.5;
  for (const bool transposed : {false, true}) {
    setWhole({F32, {5, 13}}, transposed);
    checkSmallSplits();
  }
}

TEST_F(PartLoadingTest, ZeroRanksHoldTheWholesBytesThenZeros) {
  for (const TensorType &type : {TensorType{F32, {5}},
                                 {F16, {5, 13}},
                                 {NF4, {5, 13}, 64, 0},
                                 {NF4, {45, 13}, 32, 4},
                                 {FP6, {45, 13}, 32, 0}}) {
    setWhole(type, /*transposed=*/type.rank() == 2);
    for (const int64_t dp : {2, 3, 7})
      EXPECT_EQ(loadPart({}, type, dp), wholeBytes) << type.str() << " on " << dp << " ranks";
  }
}

TEST_F(PartLoadingTest, ACutInsideABlockKeepsTheWholesCodesAndScales) {
  for (const int64_t nested : {0, 256}) {
    for (const bool transposed : {false, true}) {
      setWhole({NF4, {5, 13}, 64, nested}, transposed);
      checkSmallSplits(/*block=*/1);
    }
    // The third block is all zeros.
    setWhole({NF4, {6, 96}, 64, nested});
    checkSplit({0, {{1, 3}}}, 32);
    checkSplit({1, {{16, 48}, {80, 96}}}, 16);
  }
}

TEST_F(PartLoadingTest, QuantizesALargeTensorInPieces) {
  for (const int64_t nested : {0, 256}) {
    setWhole({NF4, {1031, 520}, 64, nested});
    checkSplit({0, {{1, 1031}}}, 8, {1});
    checkSplit({1, {{260, 520}, {4, 8}}}, 4, {3});
  }
}

TEST_F(PartLoadingTest, EveryFormatAndRoundingGivesEachPartTheWholesCodes) {
  for (const ElementType format : {FP4, FP6, FP8, FP8E5M2, FP12, MXFP4}) {
    parameter.erase("rounding_seed");
    setWhole({format, {5, 13}, 32, 0}, /*transposed=*/true);
    const Bytes nearest = wholeBytes;
    parameter["rounding_seed"] = 3;
    setWhole({format, {5, 13}, 32, 0}, /*transposed=*/true);
    EXPECT_NE(wholeBytes, nearest);
    checkSmallSplits(/*block=*/1);
  }
  setWhole({FP6, {1031, 520}, 128, 0});
  checkSplit({1, {{260, 520}, {2, 8}}}, 2, {3});
  setWhole({MXFP4, {1031, 544}, 32, 0});
  checkSplit({1, {{272, 544}}}, 16, {3});
}

TEST_F(PartLoadingTest, RefusesABlockThatSpansTwoOfTheWhole) {
  setWhole({NF4, {6, 96}, 64, 0});
  for (const Split &split : {Split{0, {{1, 3}}}, Split{1, {{0, 32}}}})
    EXPECT_THAT([&] { loadPart(split, typeOfPart(split, 64), 1); },
                isRefused("cannot load w: block 0 of its part spans several"));
}

TEST_F(PartLoadingTest, TensorsOfOtherRanksAreNotLeftOver) {
  const TensorType type{F32, {1}};
  const auto program = [&](const std::string &base, const std::string &adapter) {
    json result = rankProgram({{"name", base}, {"keys", {base}}}, type);
    result["buffers"].push_back(result["buffers"][0]);
    result["buffers"].back()["offset"] = 256;
    result["state_bytes"] = 512;
    result["parameters"].push_back(
        {{"name", adapter}, {"keys", {adapter}}, {"buffer", 5}, {"init_bound", 1}});
    return result;
  };
  const auto write = [&](const std::string &file, const std::vector<std::string> &names) {
    std::vector<TensorToWrite> tensors;
    tensors.reserve(names.size());
    for (const std::string &name : names)
      tensors.push_back(tensorOf(name, "F32", {1}, Floats{1}));
    return writeTensors(file, tensors);
  };
  setMesh({{"tp", 2}}, {program("mine.weight", "a"), program("theirs.weight", "b")});
  const Program first = loadProgram(writeProgram(), 0, 2);
  write("model.safetensors", {"mine.weight", "theirs.weight", "nobodys.weight"});
  const std::string adapter =
      write("adapter", {"a", "b", "base_model.model.theirs.base_layer.weight"});
  EXPECT_THAT(findWeights(first, folder, adapter).unusedKeys,
              testing::ElementsAre("nobodys.weight"));
  EXPECT_THAT([&] { findWeights(first, folder, write("adapter", {"a", "b", "c"})); },
              isRefused("c is not one of the program's adapter tensors"));
}

} // namespace
} // namespace graft::runtime::test
