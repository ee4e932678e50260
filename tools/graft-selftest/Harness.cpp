#include "Harness.h"

#include "graft/Runtime/Random.h"
#include "graft/Support/Layout.h"

#include <nlohmann/json.hpp>

#include <atomic>
#include <bit>
#include <cstdlib>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

static std::atomic<int64_t> allocationCount;

[[gnu::noinline]] void *operator new(size_t bytes) {
  ++allocationCount;
  if (void *memory = std::malloc(bytes))
    return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void *memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace graft::runtime::selftest {
namespace {

constexpr int64_t kGuardBytes = kBufferAlignment;
/// NaN in every float type, so reading a guard shows too.
constexpr uint8_t kPoison = 0xff;

struct FloatFormat {
  int fractionBits, bias;
};

FloatFormat floatFormatOf(ElementType type) {
  if (type == F16)
    return {10, 15};
  return {type == BF16 ? 7 : 23, 127};
}

// `std::ilogb` and `std::ldexp` would take a fifth of the suite's time.
constexpr int kDoubleFractionBits = 52, kDoubleBias = 1023;

int exponentOf(double value) {
  const auto bits = std::bit_cast<uint64_t>(std::abs(value));
  return static_cast<int>(bits >> kDoubleFractionBits) - kDoubleBias;
}

double powerOfTwo(int exponent) {
  const int biased = exponent + kDoubleBias;
  return std::bit_cast<double>(static_cast<uint64_t>(biased) << kDoubleFractionBits);
}

/// The distance between the type's values around `value`.
double spacingAt(ElementType type, double value) {
  auto [fractionBits, bias] = floatFormatOf(type);
  return powerOfTwo(std::max(exponentOf(value), 1 - bias) - fractionBits);
}

double decodeShort(ElementType type, int bits) {
  auto [fractionBits, bias] = floatFormatOf(type);
  int exponent = (bits & 0x7fff) >> fractionBits;
  int fraction = bits & ((1 << fractionBits) - 1);
  double size = fraction == 0 ? INFINITY : NAN;
  if (exponent <= 2 * bias)
    size = (fraction + (exponent > 0 ? 1 << fractionBits : 0)) *
           powerOfTwo(std::max(exponent, 1) - bias - fractionBits);
  return bits >= 0x8000 ? -size : size;
}

uint16_t encodeShort(ElementType type, double value) {
  auto [fractionBits, bias] = floatFormatOf(type);
  double size = std::abs(roundTo(type, value));
  int bits = ((2 * bias + 1) << fractionBits) + (std::isnan(size) ? 1 : 0);
  if (std::isfinite(size))
    bits = ((std::max(exponentOf(size), 1 - bias) + bias - 1) << fractionBits) +
           static_cast<int>(size / spacingAt(type, size));
  return bits | (std::signbit(value) ? 0x8000 : 0);
}

/// oneDNN makes small allocations of its own.
bool mayUseOneDnn(std::string_view op) {
  return op.starts_with("linear") || op == "matmul" || op == "joint_matmul" ||
         op.ends_with("weight_grad");
}

double largestFinite(const Values &values) {
  double largest = 0;
  for (double value : values)
    if (std::isfinite(value))
      largest = std::max(largest, std::abs(value));
  return largest;
}

/// The least `error` that `areClose` would accept for the finite expected values.
double measureError(const Values &actual, const Values &expected, ElementType type) {
  double excess = 0;
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    if (!std::isfinite(expected[i]))
      continue;
    if (!std::isfinite(actual[i]))
      return INFINITY;
    excess = std::max(excess, std::abs(actual[i] - expected[i]) - spacingAt(type, expected[i]) / 2);
  }
  return excess == 0 ? 0 : excess / largestFinite(expected);
}

/// The type of the first activation, or else of the first result, and any quantized format.
std::string precisionOf(const Instruction &instruction) {
  std::optional<ElementType> activation;
  std::string format;
  for (const std::optional<Tensor> &input : instruction.inputs) {
    if (!input)
      continue;
    if (!activation && input->type.hasTokenDim() && isFloat(input->type.element))
      activation = input->type.element;
    if (isQuantized(input->type.element))
      format = std::string(", ").append(nameOf(input->type.element));
  }
  std::string precision(nameOf(activation.value_or(instruction.outputs.front().type.element)));
  return precision + format;
}

template <typename T, typename Convert>
void uploadAs(std::byte *destination, const Values &values, Convert convert) {
  std::vector<T> converted(values.size());
  std::ranges::transform(values, converted.begin(), convert);
  upload(destination, converted);
}

template <typename T> Values downloadAs(const std::byte *source, int64_t count) {
  std::vector<T> values = download<T>(source, count);
  return {values.begin(), values.end()};
}

} // namespace

double roundTo(ElementType type, double value) {
  if (!std::isfinite(value))
    return value;
  double spacing = spacingAt(type, value);
  double rounded = std::nearbyint(value / spacing) * spacing;
  return exponentOf(rounded) > floatFormatOf(type).bias ? std::copysign(INFINITY, value) : rounded;
}

Values roundTo(ElementType type, Values values) {
  for (double &value : values)
    value = roundTo(type, value);
  return values;
}

double unitRoundoff(ElementType type) { return spacingAt(type, 1) / 2; }

Values nearestWithin(const Values &actual, Values expected, const Values &reaches) {
  for (size_t i = 0; i < expected.size(); ++i)
    expected[i] =
        std::fmin(std::fmax(actual[i], expected[i] - reaches[i]), expected[i] + reaches[i]);
  return expected;
}

testing::AssertionResult areClose(const Values &actual, const Values &expected, ElementType type,
                                  double error) {
  if (actual.size() != expected.size())
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  double largest = largestFinite(expected);
  for (size_t i = 0; i < actual.size(); ++i) {
    bool matches = actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]));
    if (std::isfinite(expected[i]))
      matches =
          std::abs(actual[i] - expected[i]) <= spacingAt(type, expected[i]) / 2 + error * largest;
    if (!matches)
      return testing::AssertionFailure()
             << nameOf(type) << " element " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

Values differentiate(const std::function<Values(const Values &)> &function, Values point,
                     const Values &weights) {
  constexpr double kStep = 1e-5;
  Values gradient;
  for (double &coordinate : point) {
    double original = coordinate;
    coordinate = original + kStep;
    Values above = function(point);
    coordinate = original - kStep;
    Values below = function(point);
    coordinate = original;
    double slope = 0;
    for (size_t i = 0; i < weights.size(); ++i)
      slope += weights[i] * (above[i] - below[i]) / (2 * kStep);
    gradient.push_back(slope);
  }
  return gradient;
}

KernelTest::KernelTest() { setRows({5, 1, 13}); }

void KernelTest::TearDown() {
  for (const auto &[data, allocation] : allocations)
    ASSERT_TRUE(allocation.areGuardsIntact()) << "something wrote far out of bounds";
}

void KernelTest::setRows(const std::vector<int64_t> &lengths, const std::vector<uint64_t> &keys) {
  offsets = {0};
  for (int64_t length : lengths)
    offsets.push_back(offsets.back() + length);
  randomKeys = keys.empty() ? std::vector<uint64_t>(lengths.begin(), lengths.end()) : keys;
  capacity = tokens() + 3;
}

std::byte *KernelTest::allocateGuarded(int64_t bytes) {
  static const std::vector<std::byte> poison(size_t{1} << 20, std::byte{kPoison});
  int64_t total = bytes + 2 * kGuardBytes;
  Backend::Memory memory = backend->allocate(total);
  for (int64_t done = 0; done < total; done += std::ssize(poison))
    backend->copyToDevice(memory.get() + done,
                          std::span(poison).first(std::min(std::ssize(poison), total - done)));
  std::byte *data = memory.get() + kGuardBytes;
  allocations.emplace(data, Allocation{std::move(memory), bytes});
  return data;
}

bool KernelTest::Allocation::areGuardsIntact() const {
  const std::vector<uint8_t> guard(kGuardBytes, kPoison);
  return download<uint8_t>(memory.get(), kGuardBytes) == guard &&
         download<uint8_t>(memory.get() + kGuardBytes + bytes, kGuardBytes) == guard;
}

void KernelTest::fenceGuards(bool isFenced) const {
  if (!subject().isCpu)
    return;
  for (const auto &[data, allocation] : allocations)
    for (const std::byte *guard : {data - kGuardBytes, data + allocation.bytes}) {
      ASAN_UNPOISON_MEMORY_REGION(guard, kGuardBytes);
      ASAN_POISON_MEMORY_REGION(guard, isFenced ? kGuardBytes : 0);
    }
}

Tensor KernelTest::poisoned(const TensorType &type) {
  return {type, allocateGuarded(type.bytes(capacity))};
}

Tensor KernelTest::filled(const TensorType &type, const Values &values) {
  if (std::ssize(values) != countElements(type))
    throw std::logic_error("the values do not fill " + type.str());
  Tensor tensor = poisoned(type);
  if (isQuantized(type.element)) {
    backend->store(tensor, [&](int64_t first, std::span<float> piece) {
      std::copy_n(values.begin() + first, piece.size(), piece.begin());
    });
    backend->synchronize();
    tally().count("store", std::string(nameOf(type.element)));
  } else if (type.element == F32) {
    uploadAs<float>(tensor.data, values, [](double value) { return static_cast<float>(value); });
  } else if (type.element == I32) {
    uploadAs<int32_t>(tensor.data, values,
                      [](double value) { return static_cast<int32_t>(value); });
  } else {
    uploadAs<uint16_t>(tensor.data, values,
                       [&](double value) { return encodeShort(type.element, value); });
  }
  return tensor;
}

Values KernelTest::randomValues(int64_t count, double low, double high) {
  Values values(count);
  for (double &value : values)
    value = low + (high - low) * uniformOf(scramble(++draws));
  return values;
}

Tensor KernelTest::random(ElementType type, const Shape &shape, double low, double high) {
  TensorType full{type, shape, isQuantized(type) ? 64 : 0, type == NF4 ? 256 : 0};
  return filled(full, randomValues(full.elements(tokens()), low, high));
}

Values KernelTest::read(const Tensor &tensor) const {
  ElementType type = tensor.type.element;
  int64_t count = countElements(tensor.type);
  if (type == F32)
    return downloadAs<float>(tensor.data, count);
  if (type == I32)
    return downloadAs<int32_t>(tensor.data, count);
  Values values(count);
  if (isQuantized(type)) {
    QuantizedParts parts = partsOf(tensor);
    for (int64_t i = 0; i < count; ++i)
      values[i] = valueOfCode(type, parts.codes[i]) *
                  static_cast<float>(parts.scales[i / tensor.type.block]);
  } else {
    std::ranges::transform(download<uint16_t>(tensor.data, count), values.begin(),
                           [&](uint16_t bits) { return decodeShort(type, bits); });
  }
  return values;
}

testing::AssertionResult KernelTest::holds(const Tensor &tensor, const Values &expected,
                                           double error) const {
  Values actual = read(tensor);
  auto found = allocations.find(tensor.data);
  if (found != allocations.end() && found->second.writer != nullptr) {
    tally().suspect = found->second.writer;
    tally().suspect->noteError(measureError(actual, expected, tensor.type.element), error);
  }
  return areClose(actual, expected, tensor.type.element, error);
}

std::unique_ptr<Kernel> KernelTest::create(const Instruction &instruction) {
  nlohmann::json attributes = nlohmann::json::parse(instruction.attributes);
  return backend->createKernel({instruction.op, instruction.inputs, instruction.outputs,
                                &attributes, capacity, tensorGroup});
}

void KernelTest::run(const Instruction &instruction) {
  auto contentsOfInputs = [&] {
    std::vector<std::vector<uint8_t>> contents;
    for (const std::optional<Tensor> &input : instruction.inputs) {
      if (!input || std::ranges::count(instruction.outputs, input->data, &Tensor::data) != 0)
        continue;
      const TensorType &type = input->type;
      contents.push_back(download<uint8_t>(
          input->data, type.hasTokenDim() ? countElements(type) * elementBytes(type.element)
                                          : type.bytes(capacity)));
    }
    return contents;
  };

  std::unique_ptr<Kernel> kernel = create(instruction);
  std::byte *workspace = allocateGuarded(kernel->workspaceBytes());
  std::vector<std::vector<uint8_t>> before = contentsOfInputs();
  Tally::Line &line = tally().count(instruction.op, precisionOf(instruction));
  int64_t countBefore = allocationCount;
  fenceGuards(true);
  try {
    kernel->run(rows(), workspace);
  } catch (...) {
    fenceGuards(false);
    throw;
  }
  fenceGuards(false);
  // A GPU's libraries allocate on the host as they please.
  bool allocated = subject().isCpu && allocationCount != countBefore;
  backend->synchronize();
  EXPECT_TRUE(!allocated || mayUseOneDnn(instruction.op)) << instruction.op << " allocated";
  EXPECT_TRUE(contentsOfInputs() == before) << instruction.op << " changed an input";
  for (const Tensor &output : instruction.outputs) {
    Allocation &allocation = allocations.at(output.data);
    allocation.writer = &line;
    EXPECT_TRUE(allocation.areGuardsIntact()) << instruction.op << " wrote out of bounds";
  }
  EXPECT_TRUE(allocations.at(workspace).areGuardsIntact())
      << instruction.op << " wrote outside its workspace";
  allocations.erase(workspace);
}

testing::AssertionResult KernelTest::refuses(const Instruction &instruction,
                                             std::string_view message) {
  try {
    run(instruction);
  } catch (const InputError &error) {
    if (std::string_view(error.what()).find(message) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << instruction.op << " ran";
}

} // namespace graft::runtime::selftest
