// Each rank's part of a parameter, against what a single device loads.

#include "MeshFixtures.h"

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Runtime/NestedScales.h"
#include "graft/Runtime/Weights.h"

#include <cmath>
#include <cstring>

namespace graft::runtime::test {
namespace {

using enum ElementType;
using Bytes = std::vector<std::byte>;

json toJson(const TensorType &type) {
  json result = {{"type", nameOf(type.element)}, {"shape", type.shape}};
  if (isQuantized(type.element))
    result.update({{"block", type.block}, {"nested", type.nested}});
  return result;
}

/// What decides an element's value: its bits, or its code and the bits of its scale.
std::vector<uint64_t> elementsOf(Bytes bytes, const TensorType &type) {
  std::vector<uint64_t> elements(type.staticElements());
  if (!isQuantized(type.element)) {
    const int64_t size = elementBytes(type.element);
    for (size_t index = 0; index < elements.size(); ++index)
      std::memcpy(&elements[index], &bytes[index * size], size);
    return elements;
  }
  const PackedLayout layout = type.layout();
  auto *start = reinterpret_cast<uint8_t *>(bytes.data());
  const Format &format = formatOf(type.element);
  Floats scales(layout.blocks);
  if (type.nested == 0)
    std::memcpy(scales.data(), start + layout.scalesOffset, sizeof(float) * scales.size());
  else
    NestedScales{layout.blocks, type.nested, start + layout.scalesOffset,
                 reinterpret_cast<float *>(start + layout.nestedScalesOffset)}
        .decode(0, scales);
  for (size_t index = 0; index < elements.size(); ++index) {
    uint64_t code = 0;
    for (int bit = 0; bit < format.bits; ++bit) {
      const int64_t place = format.firstBitOf(static_cast<int64_t>(index)) + bit;
      code |= (start[place / 8] >> (place % 8) & 1U) << bit;
    }
    elements[index] = code << 32 | std::bit_cast<uint32_t>(scales[index / type.block]);
  }
  return elements;
}

class PartLoadingTest : public FolderTest {
protected:
  /// A rank program of one parameter, whose function does nothing.
  static json rankProgram(json parameter, const TensorType &bufferType) {
    json buffers = {toJson(bufferType)};
    buffers[0].update({{"arena", "state"}, {"offset", 0}});
    for (const TensorType &type :
         {TensorType{I32, {kTokenDim}}, {I32, {kTokenDim}}, {I32, {kTokenDim}}, {F32, {}}}) {
      buffers.push_back(toJson(type));
      buffers.back().update({{"arena", "activations"}, {"offset", 256 * buffers.size()}});
    }
    parameter["buffer"] = 0;
    const json evaluate = {{"arguments", {{"tokens", 1}, {"positions", 2}, {"labels", 3}}},
                           {"results", {{"loss", 4}}},
                           {"instructions", json::array()}};
    return {{"token_capacity", 2},
            {"state_bytes", bufferType.bytes(0)},
            {"activation_bytes", 2048},
            {"buffers", buffers},
            {"parameters", json::array({parameter})},
            {"functions", {{"evaluate", evaluate}}}};
  }

  void setMesh(const json &axes, std::vector<json> ranks) {
    ranks.front()["objective"] = programJson.at("objective");
    programJson = meshOf(axes, std::move(ranks));
  }

  Bytes load(int64_t rank, int64_t ranks) {
    const Program program = loadProgram(writeProgram(), rank, ranks);
    Executor executor(program, *backend);
    loadParameter(executor, program.parameters[0], findWeights(program, folder, {}), /*seed=*/7);
    return executor.fetch(0);
  }

  /// Writes the model, with a stretch of zeros, and loads it as a single device.
  void setWhole(const TensorType &type, bool transposed = false) {
    whole = type;
    parameter["transposed"] = transposed;
    Floats values = wave(type.staticElements(), 1);
    for (size_t index = 0; index < values.size(); ++index)
      values[index] *= index / 64 == 2 ? 0 : 1 + static_cast<float>(index % 977) / 300;
    std::vector<int64_t> shape = type.shape;
    if (transposed)
      std::ranges::reverse(shape);
    writeTensors("model.safetensors", {tensorOf("w", "F32", shape, values)});
    setMesh(json::object(), {rankProgram(parameter, whole)});
    wholeBytes = load(0, 1);
  }

  TensorType typeOfPart(const Split &split, int64_t block) const {
    TensorType type{whole.element, whole.shape, block};
    type.shape[split.dim] = 0;
    for (const Interval &interval : split.intervals)
      type.shape[split.dim] += interval.size();
    return type;
  }

  /// Loads the first tensor-parallel rank's part, and joins the data-parallel ranks' buffers.
  Bytes loadPart(const std::optional<Split> &split, const TensorType &type, int64_t dp) {
    json part = parameter;
    if (split) {
      part.update({{"whole", toJson(whole)}, {"split", {{"dim", split->dim}}}});
      for (const Interval &interval : split->intervals)
        part["split"]["intervals"].push_back({interval.begin, interval.end});
    }
    TensorType bufferType = type;
    if (dp > 1)
      part["gathered"] = toJson(type);
    if (dp > 1 && isQuantized(type.element))
      bufferType = {U8, {ceilDiv(type.bytes(0), dp)}};
    else if (dp > 1)
      bufferType.shape[0] = ceilDiv(type.shape[0], dp);
    // The second rank holds it all, so that the first may hold any part.
    setMesh({{"tp", 2}, {"dp", dp}},
            {rankProgram(part, bufferType), rankProgram(parameter, whole)});

    Bytes joined;
    for (int64_t index = 0; index < dp; ++index)
      std::ranges::copy(load(2 * index, 2 * dp), std::back_inserter(joined));
    EXPECT_EQ(std::count(joined.begin() + type.bytes(0), joined.end(), std::byte{0}),
              std::ssize(joined) - type.bytes(0));
    joined.resize(type.bytes(0));
    return joined;
  }

  void checkSplit(const Split &split, int64_t block = 0, const std::vector<int64_t> &dps = {1, 4}) {
    const std::vector<uint64_t> all = elementsOf(wholeBytes, whole);
    const int64_t columns = whole.shape[1];
    const auto indicesOf = [&](int64_t dim) {
      std::vector<int64_t> indices;
      for (const Interval &interval :
           dim == split.dim ? split.intervals : std::vector<Interval>{{0, whole.shape[dim]}})
        for (int64_t index = interval.begin; index < interval.end; ++index)
          indices.push_back(index);
      return indices;
    };
    std::vector<uint64_t> expected;
    const std::vector<int64_t> keptColumns = indicesOf(1);
    for (const int64_t row : indicesOf(0))
      for (const int64_t column : keptColumns)
        expected.push_back(all[row * columns + column]);

    const TensorType type = typeOfPart(split, block);
    for (const int64_t dp : dps)
      EXPECT_TRUE(elementsOf(loadPart(split, type, dp), type) == expected)
          << type.str() << " along dim " << split.dim << " on " << dp << " ranks";
  }

  /// Of a 5x13 matrix: several intervals, some out of order or overlapping, in either dim.
  void checkSmallSplits(int64_t block = 0) {
    for (const Split &split : {Split{0, {{1, 4}}}, Split{0, {{4, 5}, {0, 2}, {1, 2}}},
                               Split{1, {{6, 13}}}, Split{1, {{0, 2}, {5, 6}, {9, 13}}}})
      checkSplit(split, block);
  }

  const std::unique_ptr<Backend> backend = cpu::createBackend(1);
  json parameter = {{"name", "w"}, {"keys", {"w"}}};
  TensorType whole;
  Bytes wholeBytes;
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
  for (const ElementType format : {FP4, FP6, FP8, FP8E5M2, FP12}) {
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
