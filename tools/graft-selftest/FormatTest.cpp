// Every quantized format, against references that search a list of its values.

#include "Harness.h"

#include "graft/Runtime/Quantizer.h"

#include <cfloat>

namespace graft::runtime::selftest {
namespace {

constexpr std::array kSmallFloats = {FP6, FP8, FP8E5M2, FP12, MXFP4};

struct SmallFloat {
  int exponentBits, mantissaBits;
  double largest;

  int signBit() const { return 1 << (exponentBits + mantissaBits); }
};

SmallFloat describe(ElementType type) {
  switch (type) {
  case FP6:
    return {3, 2, 28};
  case FP8:
    return {4, 3, 448};
  case FP8E5M2:
    return {5, 2, 57344};
  case MXFP4:
    return {2, 1, 6};
  default:
    return {4, 7, 510};
  }
}

} // namespace

float valueOfCode(ElementType format, int code) {
  if (format == NF4)
    return nf4Levels()[code];
  if (format == FP4) {
    constexpr std::array<float, 8> kTwelfths = {0, 0.0625, 8, 12, 4, 6, 2, 3};
    return (code < 8 ? kTwelfths[code] : -kTwelfths[code - 8]) / 12;
  }
  const SmallFloat small = describe(format);
  const int binade = 1 << small.mantissaBits;
  const int exponent = code % small.signBit() / binade;
  const int bias = (1 << (small.exponentBits - 1)) - 1;
  double size = std::ldexp(code % binade + (exponent > 0 ? binade : 0),
                           std::max(exponent, 1) - bias - small.mantissaBits);
  if (size > small.largest)
    size = format == FP8E5M2 && code % binade == 0 ? INFINITY : NAN;
  return static_cast<float>(code >= small.signBit() ? -size : size);
}

namespace {

/// The finite values that are not negative, ascending. A small float's are in the order of its
/// codes.
Values sizesOf(ElementType type) {
  Values sizes;
  for (int code = 0; code < 1 << formatOf(type).bits; ++code)
    if (const float value = valueOfCode(type, code); std::isfinite(value) && !std::signbit(value))
      sizes.push_back(value);
  std::ranges::sort(sizes);
  return sizes;
}

int nearestCode(ElementType type, const Values &sizes, float value) {
  const double size = std::min<double>(std::abs(value), sizes.back());
  auto code = static_cast<int>(std::ranges::lower_bound(sizes, size) - sizes.begin());
  if (sizes[code] != size) {
    const double excess = (sizes[code] - size) - (size - sizes[code - 1]);
    if (excess > 0 || (excess == 0 && code % 2 != 0))
      --code;
  }
  return code + (std::signbit(value) ? describe(type).signBit() : 0);
}

class Formats : public KernelTest {
protected:
  Tensor quantized(const Tensor &matrix, ElementType type, int64_t block,
                   const std::string &attributes = "{}") {
    Tensor packed = poisoned({type, matrix.type.shape, block});
    run({"quantize", {matrix}, {packed}, attributes});
    return packed;
  }

  Tensor dequantized(const Tensor &packed, ElementType type = F32) {
    Tensor matrix = poisoned(type, packed.type.shape);
    run({"dequantize", {packed}, {matrix}});
    return matrix;
  }

  /// Rows of 64 whose first value is the format's largest, so that every scale is 1.
  Tensor unscaled(ElementType type, const Values &values) {
    Values padded;
    for (const double value : values) {
      if (padded.size() % 64 == 0)
        padded.push_back(sizesOf(type).back());
      padded.push_back(value);
    }
    padded.resize(roundUp(std::ssize(padded), 64));
    return filled(F32, {std::ssize(padded) / 64, 64}, padded);
  }

  /// Any bytes as codes, with random scales.
  Tensor arbitrary(const TensorType &type) {
    Tensor packed = poisoned(type);
    const PackedLayout layout = type.layout();
    const Values codes = randomValues(layout.codeBytes, 0, 256);
    const Values scales = randomValues(layout.blocks, 0.1, 1);
    upload(packed.data, std::vector<uint8_t>(codes.begin(), codes.end()));
    setScales(packed, scales);
    return packed;
  }

  /// MXFP4 takes the powers of two at or below them.
  static void setScales(const Tensor &packed, const Values &scales) {
    std::byte *start = packed.data + packed.type.layout().scalesOffset;
    if (packed.type.element != MXFP4)
      return upload(start, std::vector<float>(scales.begin(), scales.end()));
    std::vector<uint8_t> exponents;
    for (const double scale : scales)
      exponents.push_back(static_cast<uint8_t>(std::ilogb(scale) + 127));
    upload(start, exponents);
  }

  void expectNearestCodes(const Tensor &matrix, ElementType type, int64_t block) {
    const Values values = read(matrix);
    const Values sizes = sizesOf(type);
    const QuantizedParts parts = partsOf(quantized(matrix, type, block));
    for (int64_t first = 0; first < std::ssize(values); first += block) {
      const std::span group =
          std::span(values).subspan(first, std::min(block, std::ssize(values) - first));
      const double largest =
          std::abs(std::ranges::max(group, {}, [](double value) { return std::abs(value); }));
      float scale =
          std::max(static_cast<float>(largest) / static_cast<float>(sizes.back()), FLT_MIN);
      if (type == MXFP4)
        scale = static_cast<float>(std::exp2(std::ceil(std::log2(double{scale}))));
      ASSERT_EQ(parts.scales[first / block], scale) << nameOf(type);
      for (int64_t i = first; i < first + std::ssize(group); ++i)
        ASSERT_EQ(parts.codes[i], nearestCode(type, sizes, static_cast<float>(values[i]) / scale))
            << nameOf(type) << " of " << values[i];
    }
  }
};

TEST_F(Formats, EveryCodeDecodesToItsValue) {
  for (const ElementType type : kQuantizedTypes) {
    const int bits = formatOf(type).bits;
    const int count = 1 << bits;
    Tensor packed = poisoned({type, {1, count}, count});
    std::vector<uint8_t> bytes(count * bits / 8);
    for (int bit = 0; bit < count * bits; ++bit)
      bytes[bit / 8] |= (bit / bits >> (bit % bits) & 1) << (bit % 8);
    upload(packed.data, bytes);
    setScales(packed, {1});
    const bool isHighFirst = type == NF4 || type == FP4;
    const Values values = read(dequantized(packed));
    for (int index = 0; index < count; ++index) {
      const float expected = valueOfCode(type, isHighFirst ? index ^ 1 : index);
      ASSERT_TRUE(values[index] == expected || (std::isnan(values[index]) && std::isnan(expected)))
          << nameOf(type) << " code " << index << " is " << values[index];
      // Arithmetic need not keep the sign of a NaN, and a GPU's does not.
      ASSERT_TRUE(isHighFirst || std::isnan(expected) ||
                  std::signbit(values[index]) == (index >= count / 2));
    }
  }
}

TEST_F(Formats, EveryScaleOfMXFP4IsAPowerOfTwoButTheLast) {
  constexpr int64_t kScales = 256, kBlock = 32;
  const Tensor packed = poisoned({MXFP4, {kScales, kBlock}, kBlock});
  ASSERT_EQ(packed.type.layout().bytes * 8, 4.25 * kScales * kBlock);
  // Each element is 1.
  std::vector<uint8_t> bytes(kScales * kBlock / 2, 0x22);
  for (int code = 0; code < kScales; ++code)
    bytes.push_back(static_cast<uint8_t>(code));
  upload(packed.data, bytes);
  const Values values = read(dequantized(packed));
  for (int index = 0; index < (kScales - 1) * kBlock; ++index)
    ASSERT_EQ(values[index], std::ldexp(1.0, static_cast<int>(index / kBlock) - 127));
  EXPECT_TRUE(std::isnan(values.back()));
}

TEST_F(Formats, RoundsToNearestEvenBetweenAllNeighbours) {
  for (const ElementType type : kSmallFloats) {
    const Values sizes = sizesOf(type);
    Values values;
    for (size_t code = 0; code + 1 < sizes.size(); ++code) {
      const auto middle = static_cast<float>((sizes[code] + sizes[code + 1]) / 2);
      for (const float size : {static_cast<float>(sizes[code]), std::nextafter(middle, 0.0F),
                               middle, std::nextafter(middle, INFINITY)})
        values.insert(values.end(), {size, -size});
    }
    expectNearestCodes(unscaled(type, values), type, 64);
  }
}

TEST_F(Formats, ScalesComeFromEachGroupAloneEvenAPartialOne) {
  for (const ElementType type : kSmallFloats)
    for (auto [rows, columns, block] : {std::array{5, 13, 64}, {3, 3, 8}, {7, 601, 2048}})
      expectNearestCodes(random(rows == 5 ? BF16 : F32, {rows, columns}, -3, 3), type, block);
}

TEST_F(Formats, FP4TakesTheNearestValue) {
  const Tensor matrix = random(F32, {5, 51});
  const Tensor packed = quantized(matrix, FP4, 64);
  const Values values = read(matrix);
  const Values decoded = read(packed);
  const Values scales = partsOf(packed).scales;
  for (size_t i = 0; i < values.size(); ++i)
    for (int code = 0; code < 16; ++code)
      ASSERT_LE(std::abs(decoded[i] - values[i]),
                std::abs(valueOfCode(FP4, code) * scales[i / 64] - values[i]) + 1e-6);
}

TEST_F(Formats, ZerosAndExtremesStayFinite) {
  for (const ElementType type : kQuantizedTypes) {
    Values values(35, 0);
    values[8] = FLT_MAX;
    values[17] = FLT_TRUE_MIN;
    values[24] = -1e-30;
    const Values decoded = read(dequantized(quantized(filled(F32, {5, 7}, values), type, 8)));
    // No power of two takes these to one of MXFP4's few values.
    if (type == MXFP4) {
      values[8] = 0x6p125;
      values[24] = -0x6p-102;
    }
    for (size_t i = 0; i < values.size(); ++i)
      ASSERT_NEAR(decoded[i], values[i], i == 17 ? 1e-44 : 1e-6 * std::abs(values[i]))
          << nameOf(type);
  }
}

TEST_F(Formats, AValueThatIsNotFiniteSpoilsItsGroupAloneAndIsNotStored) {
  for (const ElementType type : kQuantizedTypes) {
    for (const double bad : {NAN, INFINITY, -INFINITY}) {
      Values values = randomValues(150);
      values[77] = bad;
      const Values decoded = read(dequantized(quantized(filled(F32, {3, 50}, values), type, 64)));
      for (size_t i = 0; i < decoded.size(); ++i)
        ASSERT_EQ(std::isnan(decoded[i]), i / 64 == 1) << nameOf(type);
      EXPECT_THROW(filled({type, {3, 50}, 64}, values), InputError);
    }
  }
}

TEST_F(Formats, StochasticRoundingIsUnbiasedAndTakesOnlyNeighbours) {
  constexpr int64_t kDraws = 63 * 32;
  for (const ElementType type : kQuantizedTypes) {
    const Values sizes = sizesOf(type);
    // Among subnormals, and at the top. FP4 has two zeros, but only one is not negative.
    for (const size_t code : {size_t{0}, sizes.size() - 2}) {
      const double gap = sizes[code + 1] - sizes[code];
      const Tensor matrix = unscaled(type, Values(kDraws, sizes[code] + 0.3 * gap));
      const Values decoded = read(quantized(matrix, type, 64, R"({"seed": 5})"));
      int64_t ups = 0;
      for (size_t i = 0; i < decoded.size(); ++i) {
        ups += i % 64 != 0 && decoded[i] == sizes[code + 1] ? 1 : 0;
        ASSERT_TRUE(i % 64 == 0 || decoded[i] == sizes[code] || decoded[i] == sizes[code + 1]);
      }
      EXPECT_NEAR(ups, 0.3 * kDraws, 4 * std::sqrt(0.3 * 0.7 * kDraws)) << nameOf(type);
      EXPECT_EQ(read(quantized(matrix, type, 64, R"({"seed": 5})")), decoded);
      EXPECT_NE(read(quantized(matrix, type, 64, R"({"seed": 6})")), decoded);
    }
    const Tensor exact = unscaled(type, sizes);
    EXPECT_EQ(read(quantized(exact, type, 64, R"({"seed": 5})")), read(exact));
  }
}

TEST_F(Formats, DecodesAnyBlockAndRoundsOnce) {
  for (const ElementType type : kQuantizedTypes) {
    for (const int64_t block : {1, 2, 4, 8, 32, 128}) {
      // Only the second has whole words of codes.
      for (const int64_t width : {67, 456}) {
        const Tensor packed = arbitrary({type, {19, width}, block});
        for (const ElementType result : {F32, BF16})
          EXPECT_TRUE(holds(dequantized(packed, result), roundTo(result, read(packed)), 0))
              << nameOf(type) << " in blocks of " << block;
      }
    }
  }
}

TEST_F(Formats, AnEmbeddingExpandsTheRowsThatItTakes) {
  const Values wanted = {6, 0, 3, 3, 1, 2, 9};
  setRows({std::ssize(wanted)});
  const Tensor indices = filled(I32, {kT}, wanted);
  for (const ElementType type : kQuantizedTypes) {
    // Rows that start at every place within a byte, and rows of whole words.
    for (const int64_t width : {37, 72}) {
      const Tensor table = random(type, {7, width});
      Values all = read(table);
      all.resize(10 * width);
      Values expected;
      for (const double row : wanted)
        std::copy_n(all.begin() + static_cast<int64_t>(row) * width, width,
                    std::back_inserter(expected));
      const Tensor result = poisoned(BF16, {kT, width});
      run({"embedding", {table, indices}, {result}, R"({"first_index": 0, "entries": 10})"});
      EXPECT_EQ(read(result), roundTo(BF16, expected)) << nameOf(type);
    }
  }
}

TEST_F(Formats, AMatmulTakesEachFormat) {
  for (const ElementType type : kQuantizedTypes) {
    const Tensor weight = random(type, {75, 67});
    const Tensor input = random(F32, {kT, 67});
    const Tensor expected = poisoned(F32, {kT, 75});
    const Tensor result = poisoned(F32, {kT, 75});
    run({"linear", {input, filled(F32, {75, 67}, read(weight))}, {expected}});
    run({"linear", {input, weight}, {result}});
    EXPECT_TRUE(holds(result, read(expected))) << nameOf(type);
  }
}

TEST_F(Formats, TheLibraryInterfaceGivesWhatTheOpsGive) {
  const Tensor matrix = random(F32, {9, 21});
  const OwnedTensor packed = quantize(*backend, matrix, FP6, 32, /*seed=*/4);
  const Values expected = read(quantized(matrix, FP6, 32, R"({"seed": 4})"));
  EXPECT_EQ(read(dequantize(*backend, packed)), expected);
  setRows({2});
  const std::array<int32_t, 2> rows = {7, 8};
  EXPECT_EQ(read(dequantizeRows(*backend, packed, rows)),
            Values(expected.end() - 42, expected.end()));
  EXPECT_THROW(dequantizeRows(*backend, packed, std::array<int32_t, 1>{9}), InputError);
  EXPECT_THROW(quantize(*backend, matrix, FP6, 0), InputError);
  EXPECT_THROW(quantize(*backend, matrix, FP6, 32, /*seed=*/-1), InputError);
}

TEST_F(Formats, RefusesOtherOperands) {
  const Tensor matrix = random(F32, {4, 8});
  EXPECT_TRUE(refuses({"quantize", {matrix}, {poisoned(F32, {4, 8})}}, "matrix of quantized"));
  EXPECT_TRUE(refuses({"quantize", {matrix}, {poisoned({NF4, {4, 8}, 64, 256})}}, "nested"));
  EXPECT_TRUE(refuses({"quantize", {matrix}, {poisoned({FP6, {4, 8}, 4})}}, "multiple of 8"));
  EXPECT_TRUE(refuses({"quantize", {matrix}, {poisoned({FP6, {8, 4}, 8})}}, "must be 4x8xfp6"));
  const std::string distant = R"({"seed": 1, "first_element": 9223372036854775807})";
  EXPECT_TRUE(refuses({"quantize", {matrix}, {poisoned({FP6, {4, 8}, 8})}, distant},
                      "first_element is too large"));
  EXPECT_TRUE(refuses({"dequantize", {matrix}, {poisoned(F32, {4, 8})}}, "matrix of quantized"));
}

} // namespace
} // namespace graft::runtime::selftest
