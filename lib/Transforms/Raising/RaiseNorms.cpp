// Recognizes RMS norms and layer norms, with their weights and biases.

#include "Raise.h"

using namespace mlir;
using namespace graft;

static LogicalResult raiseMean(DivOp quotient, PatternRewriter &rewriter) {
  auto sum = quotient.getLhs().getDefiningOp<SumOp>();
  if (!sum || !hasTokenDim(sum.getType()) || sum.getType() != quotient.getType())
    return failure();
  const int64_t count =
      countStaticElements(shapeOf(sum.getInput())) / countStaticElements(shapeOf(sum));
  if (getScalarConstant(quotient.getRhs()) != static_cast<float>(count))
    return failure();
  rewriter.replaceOpWithNewOp<MeanOp>(quotient, quotient.getType(), sum.getInput());
  return success();
}

/// Whether `value` is `mean(input²)` over the last dim.
static bool isMeanSquare(Value value, Value input) {
  if (Value squares = matchOverFeatures<MeanOp>(value))
    return isPower(squares, input, 2);
  // Flax writes that of `x - mean(x)` as `max(0, mean(x²) - mean(x)²)`.
  Value uncentred = matchShiftedBy<MeanOp>(input);
  Value limited = matchUnary(value, Function::Relu);
  auto variance = (limited ? limited : value).getDefiningOp<SubOp>();
  Value squares = variance ? matchOverFeatures<MeanOp>(variance.getLhs()) : nullptr;
  return uncentred && squares && isPower(squares, uncentred, 2) &&
         isPower(variance.getRhs(), input.getDefiningOp<SubOp>().getRhs(), 2);
}

/// The epsilon in `root(mean(input²) + epsilon)` over the last dim. `root` is `sqrt` or `rsqrt`.
static std::optional<float> matchRms(Value value, Value input, Function root) {
  Value radicand = matchUnary(value, root);
  double exponent = root == Function::Sqrt ? 0.5 : -0.5;
  if (auto power = value.getDefiningOp<PowOp>(); power && power.getExponent() == exponent)
    radicand = power.getInput();
  std::optional<WithScalar> sum = radicand ? matchWithScalar<AddOp>(radicand) : std::nullopt;
  if (!sum || sum->scalar < 0)
    return std::nullopt;
  return isMeanSquare(sum->tensor, input) ? std::optional(sum->scalar) : std::nullopt;
}

static LogicalResult raiseRmsNorm(MulOp product, PatternRewriter &rewriter) {
  return success(matchEitherOrder(product, [&](Value input, Value factor) {
    std::optional<float> epsilon = matchRms(factor, input, Function::Rsqrt);
    if (epsilon)
      rewriter.replaceOpWithNewOp<RmsNormOp>(product, product.getType(), input, /*weight=*/nullptr,
                                             *epsilon);
    return epsilon.has_value();
  }));
}

static LogicalResult raiseDividingRmsNorm(DivOp quotient, PatternRewriter &rewriter) {
  std::optional<float> epsilon = matchRms(quotient.getRhs(), quotient.getLhs(), Function::Sqrt);
  if (epsilon)
    rewriter.replaceOpWithNewOp<RmsNormOp>(quotient, quotient.getType(), quotient.getLhs(),
                                           /*weight=*/nullptr, *epsilon);
  return success(epsilon.has_value());
}

/// `input * (rsqrt(...) * weight)`.
static LogicalResult raiseWeightedRmsNorm(MulOp product, PatternRewriter &rewriter) {
  return success(matchEitherOrder(product, [&](Value input, Value factors) {
    auto inner = factors.getDefiningOp<MulOp>();
    return inner && matchEitherOrder(inner, [&](Value factor, Value weight) {
             std::optional<float> epsilon = matchRms(factor, input, Function::Rsqrt);
             if (!epsilon || !isFeatureVector(weight, input))
               return false;
             rewriter.replaceOpWithNewOp<RmsNormOp>(product, product.getType(), input, weight,
                                                    *epsilon);
             return true;
           });
  }));
}

static LogicalResult raiseLayerNorm(RmsNormOp norm, PatternRewriter &rewriter) {
  Value input = matchShiftedBy<MeanOp>(norm.getInput());
  if (input)
    rewriter.replaceOpWithNewOp<LayerNormOp>(norm, norm.getType(), input, norm.getWeight(),
                                             /*bias=*/nullptr, norm.getEpsilon());
  return success(input != nullptr);
}

/// Makes the feature vector that `op` applies to a norm's result an operand of that norm, if
/// `getPlace` gives one for it.
template <typename Norm, typename Op, typename GetPlace>
static LogicalResult absorbVector(Op op, PatternRewriter &rewriter, GetPlace getPlace) {
  return success(matchEitherOrder(op, [&](Value normalized, Value vector) {
    auto norm = normalized.getDefiningOp<Norm>();
    if (!norm || !getPlace(norm) || !norm->hasOneUse() || !isFeatureVector(vector, norm))
      return false;
    auto wider = cast<Norm>(rewriter.clone(*norm));
    wider->setLoc(op.getLoc());
    wider->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    wider.getResult().setType(op.getType());
    getPlace(wider)->assign(vector);
    rewriter.replaceOp(op, wider);
    return true;
  }));
}

template <typename Norm> static LogicalResult raiseNormWeight(MulOp op, PatternRewriter &rewriter) {
  return absorbVector<Norm>(op, rewriter, [](Norm norm) {
    return norm->getNumOperands() == 1 ? std::optional(norm.getWeightMutable()) : std::nullopt;
  });
}

static LogicalResult raiseNormBias(AddOp op, PatternRewriter &rewriter) {
  return absorbVector<LayerNormOp>(op, rewriter, [](LayerNormOp norm) {
    return norm.getBias() ? std::nullopt : std::optional(norm.getBiasMutable());
  });
}

void graft::addNormPatterns(RewritePatternSet &patterns) {
  patterns.add(raiseMean);
  patterns.add(raiseRmsNorm);
  patterns.add(raiseDividingRmsNorm);
  patterns.add(raiseWeightedRmsNorm);
  patterns.add(raiseLayerNorm);
  patterns.add(raiseNormWeight<RmsNormOp>);
  patterns.add(raiseNormWeight<LayerNormOp>);
  patterns.add(raiseNormBias);
}
