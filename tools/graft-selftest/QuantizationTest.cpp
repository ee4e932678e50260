#include "Harness.h"

#include <numeric>

namespace graft::runtime::selftest {

const std::array<float, 16> &nf4Levels() {
  static constexpr std::array kLevels = {-1.0F,        -0.6961928F,  -0.52507305F,  -0.3949175F,
                                         -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
                                         0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
                                         0.44070983F,  0.562617F,    0.72295684F,   1.0F};
  return kLevels;
}

/// What `bitsandbytes.functional.create_dynamic_map()` returns in version 0.50.
const std::array<float, 256> &nestedLevels() {
  static const std::array<float, 256> levels = [] {
    constexpr std::array<float, 127> kPositive = {
        5.5000004e-07F, 3.2500002e-06F, 7.75e-06F,      2.1249998e-05F, 4.375e-05F,
        6.625e-05F,     8.875e-05F,     0.00015625001F, 0.00026875004F, 0.00038125002F,
        0.00049375003F, 0.0006062501F,  0.00071875006F, 0.00083125F,    0.0009437501F,
        0.0012812499F,  0.00184375F,    0.00240625F,    0.00296875F,    0.0035312497F,
        0.00409375F,    0.0046562497F,  0.0052187503F,  0.00578125F,    0.00634375F,
        0.00690625F,    0.00746875F,    0.00803125F,    0.00859375F,    0.009156249F,
        0.00971875F,    0.01140625F,    0.01421875F,    0.01703125F,    0.019843752F,
        0.02265625F,    0.02546875F,    0.028281251F,   0.03109375F,    0.03390625F,
        0.036718752F,   0.03953125F,    0.042343747F,   0.04515625F,    0.04796875F,
        0.05078125F,    0.05359375F,    0.05640625F,    0.059218753F,   0.06203125F,
        0.06484375F,    0.067656256F,   0.070468746F,   0.07328125F,    0.07609375F,
        0.07890625F,    0.08171876F,    0.08453125F,    0.08734375F,    0.09015625F,
        0.092968754F,   0.09578126F,    0.09859375F,    0.107031256F,   0.12109375F,
        0.13515624F,    0.14921875F,    0.16328125F,    0.17734376F,    0.19140625F,
        0.20546874F,    0.21953125F,    0.23359375F,    0.24765624F,    0.26171875F,
        0.27578127F,    0.28984374F,    0.30390626F,    0.31796873F,    0.33203125F,
        0.34609374F,    0.36015624F,    0.37421876F,    0.38828123F,    0.40234375F,
        0.41640624F,    0.43046874F,    0.44453126F,    0.45859373F,    0.47265625F,
        0.4867187F,     0.50078124F,    0.5148437F,     0.5289062F,     0.54296875F,
        0.5570313F,     0.5710938F,     0.58515626F,    0.5992187F,     0.61328125F,
        0.6273438F,     0.6414063F,     0.65546876F,    0.6695312F,     0.68359375F,
        0.6976563F,     0.7117188F,     0.72578126F,    0.7398437F,     0.75390625F,
        0.7679688F,     0.78203124F,    0.79609376F,    0.8101562F,     0.82421875F,
        0.8382813F,     0.85234374F,    0.86640626F,    0.8804687F,     0.89453125F,
        0.9085938F,     0.92265624F,    0.93671876F,    0.9507812F,     0.96484375F,
        0.9789063F,     0.99296874F};
    std::array<float, 256> all{};
    for (size_t i = 0; i < kPositive.size(); ++i) {
      all[128 + i] = kPositive[i];
      all[126 - i] = -kPositive[i];
    }
    all.back() = 1;
    return all;
  }();
  return levels;
}

QuantizedParts partsOf(const Tensor &tensor) {
  const TensorType &type = tensor.type;
  const PackedLayout layout = type.layout();
  const std::vector<uint8_t> contents = download<uint8_t>(tensor.data, layout.bytes);
  const uint8_t *bytes = contents.data();
  const auto *plain = reinterpret_cast<const float *>(bytes + layout.scalesOffset);
  const auto *nested = reinterpret_cast<const float *>(bytes + layout.nestedScalesOffset);

  QuantizedParts parts;
  const int bits = formatOf(type.element).bits;
  const bool isHighFirst = type.element == NF4 || type.element == FP4;
  for (int64_t i = 0; isHighFirst && i < layout.codeBytes; ++i) {
    parts.codes.push_back(bytes[i] >> 4);
    parts.codes.push_back(bytes[i] & 15);
  }
  for (int64_t bit = 0; !isHighFirst && bit < type.staticElements() * bits; ++bit) {
    parts.codes.resize(bit / bits + 1);
    parts.codes.back() |= (bytes[bit / 8] >> (bit % 8) & 1) << (bit % bits);
  }
  for (int64_t i = 0; i < layout.blocks; ++i) {
    if (type.element == MXFP4) {
      const int code = bytes[layout.scalesOffset + i];
      parts.scales.push_back(code == 255 ? NAN : std::ldexp(1.0, code - 127));
    } else if (type.nested == 0) {
      parts.scales.push_back(plain[i]);
    } else {
      double level = nestedLevels()[bytes[layout.scalesOffset + i]];
      double product = roundTo(F32, level * nested[i / type.nested]);
      parts.scales.push_back(roundTo(F32, product + nested[layout.nestedBlocks]));
    }
  }
  return parts;
}

namespace {

float midpoint(int index) { return (nf4Levels()[index] + nf4Levels()[index + 1]) / 2; }

QuantizedParts quantize(const Values &values, int64_t block) {
  QuantizedParts parts;
  for (int64_t first = 0; first < std::ssize(values); first += block) {
    int64_t count = std::min(block, std::ssize(values) - first);
    float scale = 0;
    for (int64_t i = first; i < first + count; ++i)
      scale = std::max(scale, std::abs(static_cast<float>(values[i])));
    parts.scales.push_back(scale);
    for (int64_t i = first; i < first + count; ++i) {
      auto value = static_cast<float>(values[i]);
      float scaled = count == block ? value * (1 / scale) : value / scale;
      int code = 0;
      while (code < 15 && midpoint(code) < scaled)
        ++code;
      parts.codes.push_back(code);
    }
  }
  if (values.size() % 2 != 0)
    parts.codes.push_back(7);
  return parts;
}

class Quantization : public KernelTest {
protected:
  /// The matrix as the kernels see it: its matmul with the identity.
  Values decoded(const Tensor &matrix, ElementType type) {
    int64_t size = matrix.type.shape[0];
    setRows({size});
    Values identity(size * size);
    for (int64_t i = 0; i < size; ++i)
      identity[i * size + i] = 1;
    Tensor result = poisoned(type, {kT, matrix.type.shape[1]});
    run({"matmul", {filled(type, {kT, size}, identity), matrix}, {result}});
    return read(result);
  }
};

TEST_F(Quantization, WritesTheCodesOfBitsAndBytes) {
  // A partial block of odd length in a dirty buffer, then more than one piece.
  for (auto [rows, columns, block] : {std::array{5, 13, 64}, {3, 50, 32}, {601, 467, 4096}}) {
    Values values = randomValues(int64_t{rows} * columns, -3, 3);
    QuantizedParts actual = partsOf(filled({NF4, {rows, columns}, block, 0}, values));
    QuantizedParts expected = quantize(values, block);
    EXPECT_EQ(actual.codes, expected.codes);
    EXPECT_EQ(actual.scales, expected.scales);
  }
}

TEST_F(Quantization, TiesGoToTheLowerCode) {
  Values values(64, 1);
  for (int i = 0; i < 15; ++i) {
    values[i] = midpoint(i);
    values[16 + i] = std::nextafter(midpoint(i), 1.0F);
  }
  std::vector<int> codes = partsOf(filled({NF4, {1, 64}, 64, 0}, values)).codes;
  for (int i = 0; i < 15; ++i) {
    EXPECT_EQ(codes[i], i);
    EXPECT_EQ(codes[16 + i], i + 1);
  }
}

TEST_F(Quantization, ZeroBlocksStayZero) {
  for (int64_t nested : {0, 256}) {
    Values values = randomValues(150);
    std::fill(values.begin() + 64, values.end(), 0);
    Values result = decoded(filled({NF4, {3, 50}, 64, nested}, values), F32);
    EXPECT_EQ(Values(result.begin() + 64, result.end()), Values(86, 0));
    EXPECT_EQ(decoded(filled({NF4, {3, 50}, 64, nested}, Values(150, 0)), F32), Values(150, 0));
  }
}

TEST_F(Quantization, NestedScalesAreTheNearestLevels) {
  constexpr int64_t kBlocks = 300;
  Values values = randomValues(kBlocks * 64);
  Values sizes = randomValues(kBlocks, 0.1, 2);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] *= sizes[i / 64];
  QuantizedParts exact = quantize(values, 64);
  QuantizedParts actual = partsOf(filled({NF4, {kBlocks, 64}, 64, 256}, values));
  EXPECT_EQ(actual.codes, exact.codes);

  double mean = std::accumulate(exact.scales.begin(), exact.scales.end(), 0.0) / kBlocks;
  std::array<double, 2> spreads{};
  for (int64_t i = 0; i < kBlocks; ++i)
    spreads[i / 256] = std::max(spreads[i / 256], std::abs(exact.scales[i] - mean));
  for (int64_t i = 0; i < kBlocks; ++i) {
    double least = INFINITY;
    for (float level : nestedLevels())
      least = std::min(least, std::abs(level * spreads[i / 256] + mean - exact.scales[i]));
    EXPECT_NEAR(std::abs(actual.scales[i] - exact.scales[i]), least, 1e-6);
  }
}

TEST_F(Quantization, DecodesEveryNestedLevelToTheBit) {
  Tensor matrix = filled({NF4, {1, 256 * int64_t{64}}, 64, 256}, Values(256 * size_t{64}, 1));
  const PackedLayout layout = matrix.type.layout();
  std::vector<uint8_t> scaleCodes(256);
  std::iota(scaleCodes.begin(), scaleCodes.end(), 0);
  upload(matrix.data + layout.scalesOffset, scaleCodes);
  upload(matrix.data + layout.nestedScalesOffset, std::vector<float>{1, 0});
  Values result = decoded(matrix, F32);
  for (size_t i = 0; i < 256; ++i)
    EXPECT_EQ(result[64 * i], nestedLevels()[i]);
}

TEST_F(Quantization, DecodingRoundsOnceToTheComputeType) {
  for (ElementType type : kFloatTypes) {
    for (int64_t nested : {0, 256}) {
      for (const Shape &shape : {Shape{5, 13}, Shape{35, 501}, Shape{40, 128}}) {
        Tensor matrix = filled({NF4, shape, 64, nested}, randomValues(shape[0] * shape[1]));
        EXPECT_EQ(decoded(matrix, type), roundTo(type, read(matrix)));
      }
    }
  }
}

TEST_F(Quantization, DecodesTheSmallBlocksOfASplitWeight) {
  // Skinny and large matmuls, with rows that start inside a byte.
  for (const Shape &shape : {Shape{5, 13}, Shape{35, 67}, Shape{8, 64}}) {
    for (int64_t block : {1, 2, 4, 8, 16, 32}) {
      Tensor matrix = poisoned({NF4, shape, block, 0});
      const PackedLayout layout = matrix.type.layout();
      Values codes = randomValues(layout.scalesOffset, 0, 255);
      Values scales = randomValues(layout.blocks);
      upload(matrix.data, std::vector<uint8_t>(codes.begin(), codes.end()));
      upload(matrix.data + layout.scalesOffset, std::vector<float>(scales.begin(), scales.end()));
      for (ElementType type : {F32, BF16})
        EXPECT_EQ(decoded(matrix, type), roundTo(type, read(matrix))) << block;
    }
  }
  EXPECT_THROW(filled({NF4, {2, 2}, 1, 0}, Values(4)), InputError);
}

TEST_F(Quantization, RefusesValuesThatAreNotFinite) {
  for (double bad : {NAN, INFINITY, -INFINITY}) {
    Values values = randomValues(150);
    values[131] = bad;
    EXPECT_THROW(filled({NF4, {3, 50}, 64, 256}, values), InputError);
  }
}

} // namespace
} // namespace graft::runtime::selftest
