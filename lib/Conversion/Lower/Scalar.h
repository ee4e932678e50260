// Formulas that build `arith` and `math` ops as they are evaluated.

#ifndef GRAFT_LIB_CONVERSION_LOWER_SCALAR_H
#define GRAFT_LIB_CONVERSION_LOWER_SCALAR_H

#include "mlir/IR/Builders.h"

namespace graft::lowering {

/// An f32, an index, an i1 or an i64 key; or a literal, which takes the type of what it meets.
/// Adding a literal 0 and multiplying by a literal 1 build nothing. An operation needs one operand
/// that is no literal.
class Scalar {
public:
  Scalar(double literal) : literal(literal) {}
  Scalar(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}

  /// A tensor's element: a float becomes an f32, and an i32 or an unsigned byte an index.
  static Scalar widen(mlir::ImplicitLocOpBuilder &builder, mlir::Value element);
  /// The reverse. It rounds to nearest even, and takes a whole f32 for an integer too.
  mlir::Value narrow(mlir::Type element) const;
  mlir::Value materialize(mlir::ImplicitLocOpBuilder &builder, mlir::Type type) const;
  /// An index, as an attribute if it is a literal.
  mlir::OpFoldResult getIndex(mlir::Builder &attributes) const;
  /// A literal has none.
  mlir::ImplicitLocOpBuilder &getBuilder() const { return *builder; }

  Scalar toFloat() const;
  /// The f32 that has the low 32 bits of this index.
  Scalar bitsToFloat() const;

  Scalar operator-() const;
  Scalar exp() const;
  Scalar expm1() const;
  Scalar log() const;
  Scalar log1p() const;
  Scalar sqrt() const;
  Scalar rsqrt() const;
  Scalar sin() const;
  Scalar cos() const;
  Scalar tanh() const;
  Scalar erf() const;
  Scalar floor() const;
  Scalar pow(double exponent) const;

  friend Scalar operator+(const Scalar &lhs, const Scalar &rhs);
  friend Scalar operator-(const Scalar &lhs, const Scalar &rhs);
  friend Scalar operator*(const Scalar &lhs, const Scalar &rhs);
  /// Of indices, these take only those that are not negative.
  friend Scalar operator/(const Scalar &lhs, const Scalar &rhs);
  friend Scalar operator%(const Scalar &lhs, const Scalar &rhs);
  friend Scalar operator>>(const Scalar &lhs, const Scalar &rhs);

  friend Scalar max(const Scalar &lhs, const Scalar &rhs);
  friend Scalar operator<(const Scalar &lhs, const Scalar &rhs);
  friend Scalar operator<=(const Scalar &lhs, const Scalar &rhs);
  friend Scalar isEqual(const Scalar &lhs, const Scalar &rhs);
  friend Scalar both(const Scalar &lhs, const Scalar &rhs);
  /// Two literals give an f32.
  friend Scalar select(const Scalar &condition, const Scalar &ifTrue, const Scalar &ifFalse);

private:
  bool is(double number) const { return !value && literal == number; }
  template <typename Op> Scalar apply() const;
  /// Calls `build` with a builder and two values of one type.
  template <typename Build>
  static Scalar combine(const Scalar &lhs, const Scalar &rhs, Build build);
  template <typename FloatOp, typename IntegerOp>
  static Scalar arithmetic(const Scalar &lhs, const Scalar &rhs);
  template <auto OfFloats, auto OfIntegers>
  static Scalar compare(const Scalar &lhs, const Scalar &rhs);

  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;
  double literal = 0;
};

inline Scalar divideRoundingUp(const Scalar &index, int64_t divisor) {
  return (index + (divisor - 1)) / divisor;
}

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_SCALAR_H
