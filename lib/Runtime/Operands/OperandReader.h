// What every back end requires of an instruction. The readers of Ops.h call this for each op's
// operands, so that all back ends take and refuse the same.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_OPERANDREADER_H
#define GRAFT_LIB_RUNTIME_OPERANDS_OPERANDREADER_H

#include "Arithmetic.h"

#include "graft/Runtime/Backend.h"
#include "graft/Runtime/Error.h"
#include "graft/Support/Layout.h"

#include <algorithm>
#include <array>

namespace graft::runtime {

/// The types that an operand may have. Each is a `Graft_TensorOf` of the dialect.
struct Form {
  static constexpr unsigned kF32 = 1, kBF16 = 2, kF16 = 4, kI32 = 8, kU8 = 16, kQuantized = 32;
  enum class Tokens : uint8_t { Either, Required, Forbidden };

  const char *description;
  unsigned elements;
  Tokens tokens;
  /// Negative for any.
  int64_t rank;
};

/// The values that a real attribute may have. All are finite.
enum class Range : uint8_t { Any, NonNegative, Probability };

/// A checked operand.
struct Operand : Tensor {
  const char *name = "";

  explicit operator bool() const { return data != nullptr; }
  const std::vector<int64_t> &shape() const { return type.shape; }
  int64_t dim(int64_t index) const { return type.shape[index]; }
};

/// Hands a request's operands and attributes to a kernel, and refuses with `InputError` whatever is
/// missing, of the wrong form, left over or overlapping.
class OperandReader {
public:
  explicit OperandReader(const KernelRequest &request);

  /// These take the operands in order.
  Operand input(const char *name, const Form &form);
  Operand optionalInput(const char *name, const Form &form);
  /// At least one.
  std::vector<Operand> remainingInputs(const char *name, const Form &form);
  /// As many as the attribute `operand_counts` says next, or without that one at most.
  std::vector<Operand> countedInputs(const char *name, const Form &form);
  Operand output(const char *name, const Form &form);
  Operand optionalOutput(const char *name, const Form &form);
  std::vector<Operand> remainingOutputs(const char *name, const Form &form);
  /// Takes pairs of an input and its gradient, and reads the gradients that `wrt` lists.
  void gradientOutputs(std::initializer_list<std::pair<const Operand *, Operand *>> candidates,
                       const Form &form);

  /// These refuse an absent attribute, except that an absent flag is false.
  bool has(const char *name) const { return find(name, /*required=*/false) != nullptr; }
  double real(const char *name, Range range) const;
  int64_t integer(const char *name, int64_t least) const;
  /// None is negative.
  std::vector<int64_t> integers(const char *name) const;
  /// All are finite in fp32.
  std::vector<float> reals(const char *name) const;
  ScalarFunction function(const char *name) const;
  bool flag(const char *name) const;

  template <typename... Parts> [[noreturn]] void refuse(const Parts &...parts) const {
    throw InputError(request.op, ": ", parts...);
  }
  template <typename... Parts> void require(bool condition, const Parts &...parts) const {
    if (!condition)
      refuse(parts...);
  }
  /// An absent operand passes all four.
  void requireType(const Operand &operand, const TensorType &type) const;
  void requireShape(const Operand &operand, const std::vector<int64_t> &shape) const;
  void requireElement(const Operand &operand, ElementType element) const;
  /// Letters name each operand's last dims, as in the dialect's `Graft_Dims`.
  void requireDims(std::initializer_list<std::pair<const Operand *, const char *>> operands) const;
  /// Lets `result` be the very same tensor as some of `sources`, unless another input is that too.
  void allowInPlace(const Operand &result, std::initializer_list<Operand> sources);

  int64_t tokenCapacity() const { return request.tokenCapacity; }
  int64_t paddedCapacity() const { return roundUp(request.tokenCapacity, kTokenAlignment); }
  bool needsLibrary() const { return request.needsLibrary; }
  /// Null unless the instruction exchanges with other ranks.
  Exchange *tensorGroup() const { return request.tensorGroup; }

  /// Calls `plan(item)` for each item. What they reserve overlaps, so they must run one at a time.
  template <typename Items, typename Plan> void planInTurn(const Items &items, const Plan &plan) {
    const int64_t start = workspaceBytes;
    int64_t end = start;
    for (const auto &item : items) {
      workspaceBytes = start;
      plan(item);
      end = std::max(end, workspaceBytes);
    }
    workspaceBytes = end;
  }

  /// Refuses operands that were left over, or that overlap. Returns the workspace's size.
  int64_t finishReading() const;

protected:
  /// Returns the offset of so many more bytes of workspace.
  int64_t reserve(int64_t bytes);

private:
  Operand checked(const Tensor &tensor, const char *name, const Form &form) const;
  const nlohmann::json *find(const char *name, bool required) const;
  void checkOverlaps() const;

  const KernelRequest &request;
  size_t nextInput = 0;
  size_t nextCount = 0;
  std::vector<Operand> inputs, outputs;
  /// Where the outputs that may be an input start.
  std::vector<const std::byte *> inPlace;
  int64_t workspaceBytes = 0;
};

/// Whether a tensor is within the limits of `Layout.h`.
bool isWellFormed(const TensorType &type);

/// Throws `InputError` unless `Backend::store` can fill a tensor of this type.
void requireStorable(const TensorType &type);

/// Throws `InputError` unless these are the rows of a micro-batch, or of a shard of one.
void requireMicroBatch(const Rows &rows, int64_t tokenCapacity);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_OPERANDREADER_H
