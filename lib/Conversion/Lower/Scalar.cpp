#include "Scalar.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace graft::lowering {

static bool isFloat(Value value) { return isa<FloatType>(value.getType()); }

Scalar Scalar::widen(ImplicitLocOpBuilder &builder, Value element) {
  if (element.getType().isF32() || element.getType().isInteger(64))
    return {builder, element};
  if (isFloat(element))
    return {builder, arith::ExtFOp::create(builder, builder.getF32Type(), element)};
  if (element.getType().isInteger(8))
    return {builder, arith::IndexCastUIOp::create(builder, builder.getIndexType(), element)};
  return {builder, arith::IndexCastOp::create(builder, builder.getIndexType(), element)};
}

Value Scalar::narrow(Type element) const {
  if (element == value.getType())
    return value;
  if (isa<FloatType>(element))
    return arith::TruncFOp::create(*builder, element, value);
  if (isFloat(value))
    return arith::FPToSIOp::create(*builder, element, value);
  return arith::IndexCastOp::create(*builder, element, value);
}

Value Scalar::materialize(ImplicitLocOpBuilder &builder, Type type) const {
  if (value)
    return value;
  if (isa<FloatType>(type))
    return arith::ConstantOp::create(builder, builder.getFloatAttr(type, literal));
  return arith::ConstantOp::create(builder,
                                   builder.getIntegerAttr(type, static_cast<int64_t>(literal)));
}

OpFoldResult Scalar::getIndex(Builder &attributes) const {
  if (value)
    return value;
  return attributes.getIndexAttr(static_cast<int64_t>(literal));
}

Scalar Scalar::toFloat() const {
  if (isFloat(value))
    return *this;
  Value integer = arith::IndexCastOp::create(*builder, builder->getI32Type(), value);
  return {*builder, arith::SIToFPOp::create(*builder, builder->getF32Type(), integer)};
}

Scalar Scalar::bitsToFloat() const {
  Value bits = arith::IndexCastOp::create(*builder, builder->getI32Type(), value);
  return {*builder, arith::BitcastOp::create(*builder, builder->getF32Type(), bits)};
}

template <typename Op> Scalar Scalar::apply() const {
  return {*builder, Op::create(*builder, value)};
}

Scalar Scalar::operator-() const { return apply<arith::NegFOp>(); }
Scalar Scalar::exp() const { return apply<math::ExpOp>(); }
Scalar Scalar::expm1() const { return apply<math::ExpM1Op>(); }
Scalar Scalar::log() const { return apply<math::LogOp>(); }
Scalar Scalar::sqrt() const { return apply<math::SqrtOp>(); }
Scalar Scalar::rsqrt() const { return apply<math::RsqrtOp>(); }
Scalar Scalar::sin() const { return apply<math::SinOp>(); }
Scalar Scalar::cos() const { return apply<math::CosOp>(); }
Scalar Scalar::tanh() const { return apply<math::TanhOp>(); }
Scalar Scalar::log1p() const { return apply<math::Log1pOp>(); }
Scalar Scalar::erf() const { return apply<math::ErfOp>(); }
Scalar Scalar::floor() const { return apply<math::FloorOp>(); }

template <typename Build>
Scalar Scalar::combine(const Scalar &lhs, const Scalar &rhs, Build build) {
  const Scalar &typed = lhs.value ? lhs : rhs;
  ImplicitLocOpBuilder &builder = *typed.builder;
  Value left = lhs.materialize(builder, typed.value.getType());
  Value right = rhs.materialize(builder, typed.value.getType());
  return {builder, build(builder, left, right)};
}

template <typename FloatOp, typename IntegerOp>
Scalar Scalar::arithmetic(const Scalar &lhs, const Scalar &rhs) {
  return combine(lhs, rhs, [](ImplicitLocOpBuilder &builder, Value left, Value right) -> Value {
    if (isFloat(left))
      return FloatOp::create(builder, left, right);
    return IntegerOp::create(builder, left, right);
  });
}

template <auto OfFloats, auto OfIntegers>
Scalar Scalar::compare(const Scalar &lhs, const Scalar &rhs) {
  return combine(lhs, rhs, [](ImplicitLocOpBuilder &builder, Value left, Value right) -> Value {
    if (isFloat(left))
      return arith::CmpFOp::create(builder, OfFloats, left, right);
    return arith::CmpIOp::create(builder, OfIntegers, left, right);
  });
}

Scalar Scalar::pow(double exponent) const {
  return arithmetic<math::PowFOp, math::IPowIOp>(*this, exponent);
}

Scalar operator+(const Scalar &lhs, const Scalar &rhs) {
  return rhs.is(0) ? lhs : Scalar::arithmetic<arith::AddFOp, arith::AddIOp>(lhs, rhs);
}

Scalar operator-(const Scalar &lhs, const Scalar &rhs) {
  return rhs.is(0) ? lhs : Scalar::arithmetic<arith::SubFOp, arith::SubIOp>(lhs, rhs);
}

Scalar operator*(const Scalar &lhs, const Scalar &rhs) {
  return rhs.is(1) ? lhs : Scalar::arithmetic<arith::MulFOp, arith::MulIOp>(lhs, rhs);
}

Scalar operator/(const Scalar &lhs, const Scalar &rhs) {
  return rhs.is(1) ? lhs : Scalar::arithmetic<arith::DivFOp, arith::DivUIOp>(lhs, rhs);
}

Scalar operator%(const Scalar &lhs, const Scalar &rhs) {
  return Scalar::arithmetic<arith::RemFOp, arith::RemUIOp>(lhs, rhs);
}

Scalar operator>>(const Scalar &lhs, const Scalar &rhs) {
  return {*lhs.builder, arith::ShRUIOp::create(*lhs.builder, lhs.value, rhs.value)};
}

Scalar max(const Scalar &lhs, const Scalar &rhs) {
  return Scalar::arithmetic<arith::MaximumFOp, arith::MaxSIOp>(lhs, rhs);
}

Scalar operator<(const Scalar &lhs, const Scalar &rhs) {
  return Scalar::compare<arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt>(lhs, rhs);
}

Scalar operator<=(const Scalar &lhs, const Scalar &rhs) {
  return Scalar::compare<arith::CmpFPredicate::OLE, arith::CmpIPredicate::sle>(lhs, rhs);
}

Scalar isEqual(const Scalar &lhs, const Scalar &rhs) {
  return Scalar::compare<arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq>(lhs, rhs);
}

Scalar both(const Scalar &lhs, const Scalar &rhs) {
  return {*lhs.builder, arith::AndIOp::create(*lhs.builder, lhs.value, rhs.value)};
}

Scalar select(const Scalar &condition, const Scalar &ifTrue, const Scalar &ifFalse) {
  ImplicitLocOpBuilder &builder = *condition.builder;
  Value typed = ifTrue.value ? ifTrue.value : ifFalse.value;
  Type type = typed ? typed.getType() : builder.getF32Type();
  Value first = ifTrue.materialize(builder, type);
  Value second = ifFalse.materialize(builder, type);
  return {builder, arith::SelectOp::create(builder, condition.value, first, second)};
}

} // namespace graft::lowering
