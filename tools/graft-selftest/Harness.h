// Runs one kernel on guarded, poisoned memory, for comparison with references in double precision.
// The memory may be a GPU's, so it is reached only through `upload` and `download`.

#ifndef GRAFT_TOOLS_SELFTEST_HARNESS_H
#define GRAFT_TOOLS_SELFTEST_HARNESS_H

#include "Subject.h"
#include "Tally.h"
#include "graft/Runtime/Error.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace graft::runtime::selftest {

using enum ElementType;
using Shape = std::vector<int64_t>;
using Values = std::vector<double>;

/// The token dim in a `Shape`.
inline constexpr int64_t kT = kTokenDim;
inline constexpr std::array kFloatTypes = {F32, BF16, F16};
inline constexpr std::array kQuantizedTypes = {NF4, FP4, FP6, FP8, FP8E5M2, FP12, MXFP4};
/// What fp32 arithmetic may lose, relative to the largest expected value.
inline constexpr double kFloatError = 4e-6;

/// Rounds to nearest even.
double roundTo(ElementType type, double value);
Values roundTo(ElementType type, Values values);

/// The most that rounding to `type` moves a value, relative to that value.
double unitRoundoff(ElementType type);

/// For each element, the value nearest to `actual` within `reaches` of `expected`. As the expected
/// values of a comparison, they make anything in those intervals count as exact.
Values nearestWithin(const Values &actual, Values expected, const Values &reaches);

/// Whether each value is within one rounding to `type`, plus `error` times the largest expected
/// value. A value that is not finite matches only its like.
testing::AssertionResult areClose(const Values &actual, const Values &expected, ElementType type,
                                  double error = kFloatError);

/// The gradient of `weights · function(point)`, by central differences.
Values differentiate(const std::function<Values(const Values &)> &function, Values point,
                     const Values &weights);

template <typename T> void upload(std::byte *destination, const std::vector<T> &values) {
  subject().backend->copyToDevice(destination, std::as_bytes(std::span(values)));
}

template <typename T> std::vector<T> download(const std::byte *source, int64_t count) {
  std::vector<T> values(count);
  subject().backend->copyToHost(std::as_writable_bytes(std::span(values)), source);
  return values;
}

/// A quantized tensor's parts, decoded without the back end.
struct QuantizedParts {
  std::vector<int> codes;
  Values scales;
};
QuantizedParts partsOf(const Tensor &tensor);
/// What a code stands for, before its block's scale.
float valueOfCode(ElementType format, int code);
const std::array<float, 16> &nf4Levels();
const std::array<float, 256> &nestedLevels();

struct Instruction {
  std::string op;
  std::vector<std::optional<Tensor>> inputs;
  std::vector<Tensor> outputs;
  /// As JSON.
  std::string attributes = "{}";
};

class KernelTest : public testing::Test {
protected:
  KernelTest();
  void TearDown() override;

  /// Call it before making tensors. Each row's random key is its length, unless `keys` has it.
  void setRows(const std::vector<int64_t> &lengths, const std::vector<uint64_t> &keys = {});
  int64_t tokens() const { return offsets.back(); }
  /// Without the padding rows.
  int64_t countElements(const TensorType &type) const {
    return type.elements(tokens() * type.extent.factor);
  }

  /// Full of NaN, as are the padding rows of all the others.
  Tensor poisoned(const TensorType &type);
  Tensor poisoned(ElementType type, const Shape &shape) { return poisoned({type, shape}); }
  Tensor filled(const TensorType &type, const Values &values);
  Tensor filled(ElementType type, const Shape &shape, const Values &values) {
    return filled({type, shape}, values);
  }
  /// Uniform between the bounds. A quantized type has blocks of 64, and NF4 nested scales.
  Tensor random(ElementType type, const Shape &shape, double low = -1, double high = 1);
  Values randomValues(int64_t count, double low = -1, double high = 1);
  Tensor scalar(double value) { return filled(F32, {}, {value}); }
  Tensor copyOf(const Tensor &tensor) { return filled(tensor.type, read(tensor)); }

  /// Leaves out the padding rows.
  Values read(const Tensor &tensor) const;
  testing::AssertionResult holds(const Tensor &tensor, const Values &expected,
                                 double error = kFloatError) const;

  std::unique_ptr<Kernel> create(const Instruction &instruction);
  /// Waits for it. Also checks the guards, that the inputs are intact, and on the CPU that nothing
  /// was allocated.
  void run(const Instruction &instruction);
  /// Whether creating or running it throws an `InputError` that has `message` in it.
  testing::AssertionResult refuses(const Instruction &instruction, std::string_view message);
  /// Room for a value for each token, as a loss gives.
  Tensor perToken() { return poisoned(F32, {kT}); }
  Rows rows() const { return {offsets, randomKeys, supervisedBound}; }

  Backend *backend = subject().backend;
  std::vector<int64_t> offsets;
  int64_t capacity = 0;
  int64_t supervisedBound = Rows().supervisedBound;
  Exchange *tensorGroup = nullptr;

private:
  struct Allocation {
    Backend::Memory memory;
    int64_t bytes;
    /// The line of the op that last wrote it.
    Tally::Line *writer = nullptr;

    bool areGuardsIntact() const;
  };

  std::byte *allocateGuarded(int64_t bytes);
  /// Has the address sanitizer report any access to a guard, even a read whose value goes unused.
  void fenceGuards(bool isFenced) const;

  std::vector<uint64_t> randomKeys;
  /// By where the guarded bytes start.
  std::map<const std::byte *, Allocation> allocations;
  uint64_t draws = 0;
};

} // namespace graft::runtime::selftest

#endif // GRAFT_TOOLS_SELFTEST_HARNESS_H
