// Builds `linalg` and `tensor` ops from formulas whose dims are letters, as in an einsum.

#ifndef GRAFT_LIB_CONVERSION_LOWER_LOOPS_H
#define GRAFT_LIB_CONVERSION_LOWER_LOOPS_H

#include "Scalar.h"

#include "graft/Dialect/Shapes.h"

#include <functional>
#include <limits>
#include <string>

namespace graft::lowering {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A tensor, and the loop that runs along each of its dims. A `0` stays at the dim's first element.
struct Input {
  /// An optional operand may be null. Its elements are then `ifAbsent`.
  mlir::Value tensor;
  std::string dims;
  double ifAbsent = 0;
};
using Inputs = llvm::ArrayRef<Input>;

/// `ab...`, for a tensor of any rank.
std::string dimsOf(mlir::Type type);
/// `tensor` under NumPy's rule, in the loops `dimsOf(to)`.
Input broadcastTo(mlir::Value tensor, mlir::RankedTensorType to);

/// The length of dim 0.
Scalar lengthOf(mlir::ImplicitLocOpBuilder &builder, mlir::Value tensor);

/// One iteration of the loops.
class Point {
public:
  Point(mlir::ImplicitLocOpBuilder &builder, llvm::StringRef loops, llvm::ArrayRef<Scalar> elements)
      : builder(builder), loops(loops), elements(elements) {}

  /// The element of an input.
  const Scalar &operator[](size_t input) const { return elements[input]; }
  Scalar index(char loop) const;
  Scalar load(mlir::Value tensor, llvm::ArrayRef<Scalar> indices) const;

private:
  mlir::ImplicitLocOpBuilder &builder;
  llvm::StringRef loops;
  llvm::ArrayRef<Scalar> elements;
};
using Formula = llvm::function_ref<Scalar(const Point &)>;

/// Without a type, a result is fp32 and takes its extents from the inputs. Any of its dims may be
/// dynamic, and is then as long as the token dim.
class Loops {
public:
  /// `buildCount` builds the length of the token dim, when that is first needed.
  Loops(mlir::ImplicitLocOpBuilder &builder, std::function<Scalar()> buildCount)
      : builder(builder), buildCount(std::move(buildCount)) {}
  Loops(mlir::ImplicitLocOpBuilder &builder, const Scalar &count)
      : Loops(builder, [count] { return count; }) {}

  Scalar countTokens();

  mlir::Value map(llvm::StringRef dims, Inputs inputs, Formula formula);
  mlir::Value map(mlir::RankedTensorType type, llvm::StringRef dims, Inputs inputs,
                  Formula formula);
  /// A `map` of operands that broadcast to `type`.
  mlir::Value elementwise(mlir::RankedTensorType type, mlir::ValueRange operands, Formula formula);

  // These reduce the loops that `dims` lacks, in fp32.
  mlir::Value sum(llvm::StringRef dims, const Input &input);
  mlir::Value sum(llvm::StringRef dims, Inputs inputs, Formula formula);
  mlir::Value sum(mlir::RankedTensorType type, llvm::StringRef dims, Inputs inputs,
                  Formula formula);
  mlir::Value largest(llvm::StringRef dims, const Input &input);
  /// Adds to `initial`, which is fp32, or to zeros.
  mlir::Value product(llvm::StringRef dims, const Input &lhs, const Input &rhs,
                      mlir::Value initial = nullptr);

  mlir::Value constant(mlir::DenseElementsAttr elements);
  mlir::Value constant(llvm::ArrayRef<float> vector);
  mlir::Value fill(mlir::RankedTensorType type, double element);
  /// `tensor` itself if it has that element type.
  mlir::Value convert(mlir::Value tensor, mlir::Type element);
  /// Keeps the token dim as it is.
  mlir::Value reshape(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  mlir::Value slice(mlir::Value tensor, int64_t dim, int64_t start, int64_t length);
  /// Converts `part` to the element type of `whole`.
  mlir::Value insert(mlir::Value part, mlir::Value whole, int64_t dim, const Scalar &start);

  // In these, the other tensor's token dim may be of any length.
  /// The corner of `tensor` that has `shape`, from row `firstRow`.
  mlir::Value crop(mlir::Value tensor, llvm::ArrayRef<int64_t> shape, const Scalar &firstRow = 0);
  /// The reverse: puts `part` into the corner of `whole`.
  mlir::Value place(mlir::Value part, mlir::Value whole, const Scalar &firstRow = 0) {
    return insert(part, whole, 0, firstRow);
  }
  /// One shape is the other with all dims from its last one on joined.
  mlir::Value regroup(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);
  /// Changes only which dims are dynamic.
  mlir::Value castShape(mlir::Value tensor, llvm::ArrayRef<int64_t> shape);

private:
  using Combine = Scalar (*)(const Scalar &, const Scalar &);
  /// Without `combine`, the elements of `initial` are not read.
  mlir::Value generic(mlir::Value initial, llvm::StringRef dims, Inputs inputs, Formula formula,
                      Combine combine);
  mlir::RankedTensorType inferType(llvm::StringRef dims, Inputs inputs);
  llvm::SmallVector<mlir::OpFoldResult> extentsOf(llvm::ArrayRef<int64_t> shape);
  mlir::Value empty(mlir::RankedTensorType type);
  mlir::Value extract(mlir::Value tensor, llvm::ArrayRef<int64_t> shape, int64_t dim,
                      const Scalar &start);

  mlir::ImplicitLocOpBuilder &builder;
  std::function<Scalar()> buildCount;
  /// Each is built at its first use, which comes before all others.
  mlir::Value tokenCount;
  llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
};

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_LOOPS_H
