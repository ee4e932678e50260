// Recognizes activations, gates and softmax.

#include "Raise.h"

#include "graft/Dialect/Functions.h"

#include <numbers>

using namespace mlir;
using namespace graft;

/// The tensor in `tensor Op scalar`. The tolerance covers constants written with fewer digits.
template <typename Op> static Value matchWith(Value value, double scalar) {
  std::optional<WithScalar> operands = value ? matchWithScalar<Op>(value) : std::nullopt;
  return operands && std::abs(operands->scalar - scalar) <= 1e-7 * scalar ? operands->tensor
                                                                          : nullptr;
}

/// `1 / (1 + exp(-x))`, and the same with `x` above the line. Written so, their gradients overflow.
static LogicalResult raiseSigmoid(DivOp quotient, PatternRewriter &rewriter) {
  Value power = matchWith<AddOp>(quotient.getRhs(), 1);
  Value negated = power ? matchUnary(power, Function::Exp) : nullptr;
  Value input = negated ? matchUnary(negated, Function::Neg) : nullptr;
  if (!input || shapeOf(input) != shapeOf(quotient))
    return failure();
  const bool isSilu = quotient.getLhs() == input;
  if (!isSilu && getScalarConstant(quotient.getLhs()) != 1)
    return failure();
  rewriter.replaceOpWithNewOp<UnaryOp>(quotient, quotient.getType(),
                                       isSilu ? Function::Silu : Function::Sigmoid, input);
  return success();
}

/// `log1p(exp(x))`, whose gradient overflows even where a `select` leaves it unused.
static LogicalResult raiseSoftplus(UnaryOp logarithm, PatternRewriter &rewriter) {
  Value power = matchUnary(logarithm, Function::Log1p);
  Value input = power ? matchUnary(power, Function::Exp) : nullptr;
  if (input)
    rewriter.replaceOpWithNewOp<UnaryOp>(logarithm, logarithm.getType(), Function::Softplus, input);
  return success(input != nullptr);
}

static LogicalResult raiseSilu(MulOp product, PatternRewriter &rewriter) {
  return success(matchEitherOrder(product, [&](Value input, Value factor) {
    if (matchUnary(factor, Function::Sigmoid) != input)
      return false;
    rewriter.replaceOpWithNewOp<UnaryOp>(product, product.getType(), Function::Silu, input);
    return true;
  }));
}

/// Whether `value` is `sqrt(2 / pi) * (input + 0.044715 * input³)`.
static bool isGeluCubic(Value value, Value input) {
  Value cubic = matchWith<MulOp>(value, std::sqrt(2 / std::numbers::pi));
  auto sum = cubic ? cubic.getDefiningOp<AddOp>() : nullptr;
  return sum && matchEitherOrder(sum, [&](Value linearTerm, Value cubicTerm) {
           Value cube = matchWith<MulOp>(cubicTerm, 0.044715);
           return linearTerm == input && cube && isPower(cube, input, 3);
         });
}

/// The form of GELU that `input * factor / 2` is, if any.
static std::optional<Function> matchGeluFactor(Value factor, Value input) {
  Value curve = input ? matchWith<AddOp>(factor, 1) : nullptr;
  if (!curve)
    return std::nullopt;
  if (Value argument = matchUnary(curve, Function::Tanh); argument && isGeluCubic(argument, input))
    return Function::GeluTanh;
  Value argument = matchUnary(curve, Function::Erf);
  auto quotient = argument ? argument.getDefiningOp<DivOp>() : nullptr;
  const bool divides = quotient && quotient.getLhs() == input &&
                       getScalarConstant(quotient.getRhs()) == std::numbers::sqrt2_v<float>;
  if (divides || matchWith<MulOp>(argument, 1 / std::numbers::sqrt2) == input)
    return Function::Gelu;
  return std::nullopt;
}

/// The half goes with either factor.
static LogicalResult raiseGelu(MulOp product, PatternRewriter &rewriter) {
  auto replace = [&](Value input, Value factor) {
    std::optional<Function> function = matchGeluFactor(factor, input);
    if (function)
      rewriter.replaceOpWithNewOp<UnaryOp>(product, product.getType(), *function, input);
    return function.has_value();
  };
  return success(matchEitherOrder(product, [&](Value input, Value factor) {
    return replace(matchWith<MulOp>(input, 0.5), factor) ||
           replace(input, matchWith<MulOp>(factor, 0.5));
  }));
}

static LogicalResult raiseGated(MulOp product, PatternRewriter &rewriter) {
  return success(matchEitherOrder(product, [&](Value activated, Value up) {
    auto activation = activated.getDefiningOp<UnaryOp>();
    if (!activation || !activation->hasOneUse() || !hasTokenDim(up.getType()) ||
        shapeOf(activated) != shapeOf(up) || activation.getInput() == up)
      return false;
    if (!isActivation(activation.getFunction()))
      return false;
    rewriter.replaceOpWithNewOp<GatedOp>(product, product.getType(), activation.getFunction(),
                                         activation.getInput(), up);
    return true;
  }));
}

/// `exp(x) / sum(exp(x))` over the last dim.
static LogicalResult raiseSoftmax(DivOp quotient, PatternRewriter &rewriter) {
  Value input = matchUnary(quotient.getLhs(), Function::Exp);
  if (!input || matchOverFeatures<SumOp>(quotient.getRhs()) != quotient.getLhs())
    return failure();
  rewriter.replaceOpWithNewOp<SoftmaxOp>(quotient, quotient.getType(), input);
  return success();
}

/// Softmax subtracts the largest element itself.
static LogicalResult dropShiftBeforeSoftmax(SoftmaxOp softmax, PatternRewriter &rewriter) {
  Value input = matchShiftedBy<MaxOp>(softmax.getInput());
  if (input)
    rewriter.modifyOpInPlace(softmax, [&] { softmax.getInputMutable().assign(input); });
  return success(input != nullptr);
}

void graft::addActivationPatterns(RewritePatternSet &patterns) {
  patterns.add(raiseSigmoid);
  patterns.add(raiseSoftplus);
  patterns.add(raiseSilu);
  patterns.add(raiseGelu);
  patterns.add(raiseGated);
  patterns.add(raiseSoftmax);
  patterns.add(dropShiftBeforeSoftmax);
}
