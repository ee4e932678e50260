#include "Rules.h"

#include <numbers>

using namespace mlir;

namespace graft::lowering {

static constexpr double kRootOfHalf = 1 / std::numbers::sqrt2;
/// The normal density at 0.
static constexpr double kDensityPeak = std::numbers::inv_sqrtpi * kRootOfHalf;
static constexpr double kGeluCubic = 0.044715;

static Scalar sigmoid(const Scalar &x) { return 1 / ((-x).exp() + 1); }
static Scalar normalCdf(const Scalar &x) { return ((x * kRootOfHalf).erf() + 1) * 0.5; }
static Scalar geluTangent(const Scalar &x) {
  return ((x * x * kGeluCubic + 1) * x * (2 * kDensityPeak)).tanh();
}

static Scalar evaluate(Function function, const Scalar &x) {
  switch (function) {
  case Function::Neg:
    return -x;
  case Function::Exp:
    return x.exp();
  case Function::Log:
    return x.log();
  case Function::Sqrt:
    return x.sqrt();
  case Function::Rsqrt:
    return x.rsqrt();
  case Function::Sin:
    return x.sin();
  case Function::Cos:
    return x.cos();
  case Function::Tanh:
    return x.tanh();
  case Function::Sigmoid:
    return sigmoid(x);
  case Function::Relu:
    return max(x, 0);
  case Function::Silu:
    return sigmoid(x) * x;
  case Function::Gelu:
    return normalCdf(x) * x;
  case Function::GeluTanh:
    return (geluTangent(x) + 1) * x * 0.5;
  case Function::Erf:
    return x.erf();
  case Function::Log1p:
    return x.log1p();
  case Function::Expm1:
    return x.expm1();
  case Function::Softplus:
    return max(x, 0) + (-max(x, -x)).exp().log1p();
  case Function::Floor:
    return x.floor();
  }
  llvm_unreachable("the cases are complete");
}

static Scalar slopeOf(Function function, const Scalar &x) {
  switch (function) {
  case Function::Neg:
    return -1;
  case Function::Exp:
    return x.exp();
  case Function::Log:
    return 1 / x;
  case Function::Sqrt:
    return x.rsqrt() * 0.5;
  case Function::Rsqrt:
    return x.rsqrt() / x * -0.5;
  case Function::Sin:
    return x.cos();
  case Function::Cos:
    return -x.sin();
  case Function::Tanh:
    return softCapSlope(x.tanh(), 1);
  case Function::Sigmoid: {
    const Scalar share = sigmoid(x);
    return (1 - share) * share;
  }
  case Function::Relu:
    return select(0 < x, 1, 0);
  case Function::Silu: {
    const Scalar share = sigmoid(x);
    return ((1 - share) * x + 1) * share;
  }
  case Function::Gelu: {
    const Scalar cdf = normalCdf(x);
    return cdf + (x * x * -0.5).exp() * x * kDensityPeak;
  }
  case Function::GeluTanh: {
    const Scalar tangent = geluTangent(x);
    const Scalar inner = (x * x * (3 * kGeluCubic) + 1) * (2 * kDensityPeak);
    return (softCapSlope(tangent, 1) * inner * x + tangent + 1) * 0.5;
  }
  case Function::Erf:
    return (-(x * x)).exp() * (2 * std::numbers::inv_sqrtpi);
  case Function::Log1p:
    return 1 / (x + 1);
  case Function::Expm1:
    return x.exp();
  case Function::Softplus:
    return sigmoid(x);
  case Function::Floor:
    return 0;
  }
  llvm_unreachable("the cases are complete");
}

template <typename Op, typename Arithmetic> static Value lowerBinary(Loops &loops, Op op) {
  return loops.elementwise(op.getType(), op->getOperands(),
                           [](const Point &at) { return Arithmetic()(at[0], at[1]); });
}

static Value lowerSelect(Loops &loops, SelectOp op) {
  return loops.elementwise(op.getType(), op->getOperands(),
                           [](const Point &at) { return select(0 < at[0], at[1], at[2]); });
}

static Value lowerPow(Loops &loops, PowOp op) {
  return loops.elementwise(op.getType(), op->getOperands(),
                           [&](const Point &at) { return at[0].pow(op.getExponent()); });
}

static Value lowerClamp(Loops &loops, ClampOp op) {
  const double lower = op.getLower().value_or(-INFINITY), upper = op.getUpper().value_or(INFINITY);
  return loops.elementwise(op.getType(), op->getOperands(), [&](const Point &at) {
    const Scalar raised = select(at[0] < lower, lower, at[0]);
    return select(upper < raised, upper, raised);
  });
}

static Value lowerClampGrad(Loops &loops, ClampGradOp op) {
  const double lower = op.getLower().value_or(-INFINITY), upper = op.getUpper().value_or(INFINITY);
  return loops.elementwise(op.getType(), op->getOperands(), [&](const Point &at) {
    return select(both(lower < at[1], at[1] < upper), at[0], 0);
  });
}

static Value lowerCast(Loops &loops, CastOp op) {
  return loops.convert(op.getInput(), elementTypeOf(op));
}

static Value lowerUnary(Loops &loops, UnaryOp op) {
  return loops.elementwise(op.getType(), op->getOperands(),
                           [&](const Point &at) { return evaluate(op.getFunction(), at[0]); });
}

static Value lowerUnaryGrad(Loops &loops, UnaryGradOp op) {
  return loops.elementwise(op.getType(), op->getOperands(), [&](const Point &at) {
    return at[0] * slopeOf(op.getFunction(), at[1]);
  });
}

static Value gate(Loops &loops, RankedTensorType type, Function function, Value gate, Value up) {
  return loops.elementwise(type, {gate, up},
                           [&](const Point &at) { return evaluate(function, at[0]) * at[1]; });
}

static Value lowerGated(Loops &loops, GatedOp op) {
  return gate(loops, op.getType(), op.getFunction(), op.getGate(), op.getUp());
}

static Results lowerGatedGrad(Loops &loops, GatedGradOp op) {
  Value ofGate =
      loops.elementwise(op.getGateGradient().getType(), op->getOperands(), [&](const Point &at) {
        return at[0] * slopeOf(op.getFunction(), at[1]) * at[2];
      });
  return {ofGate, gate(loops, op.getUpGradient().getType(), op.getFunction(), op.getGate(),
                       op.getGradient())};
}

void addElementwiseRules(Rules &rules) {
  rules.add(lowerBinary<AddOp, std::plus<>>);
  rules.add(lowerBinary<SubOp, std::minus<>>);
  rules.add(lowerBinary<MulOp, std::multiplies<>>);
  rules.add(lowerBinary<DivOp, std::divides<>>);
  rules.add(lowerSelect);
  rules.add(lowerPow);
  rules.add(lowerClamp);
  rules.add(lowerClampGrad);
  rules.add(lowerCast);
  rules.add(lowerUnary);
  rules.add(lowerUnaryGrad);
  rules.add(lowerGated);
  rules.add(lowerGatedGrad);
}

} // namespace graft::lowering
