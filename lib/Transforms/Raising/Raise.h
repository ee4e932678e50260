// The parts of graft-raise.

#ifndef GRAFT_LIB_TRANSFORMS_RAISING_RAISE_H
#define GRAFT_LIB_TRANSFORMS_RAISING_RAISE_H

#include "graft/Dialect/Ops.h"

#include "mlir/IR/PatternMatch.h"

namespace graft {

/// Gives every module's matmul the form of a `linear`, with its bias. The passes that rewrite
/// linears call this first, so that they work on an exported graph.
void raiseLinears(mlir::ModuleOp module);

void addActivationPatterns(mlir::RewritePatternSet &patterns);
void addAttentionPatterns(mlir::RewritePatternSet &patterns);
void addNormPatterns(mlir::RewritePatternSet &patterns);
void addRopePatterns(mlir::RewritePatternSet &patterns);

/// Nothing can run attention that is still written out, so this says why it was not raised.
mlir::LogicalResult verifyAttentionIsRaised(mlir::ModuleOp module);

/// Calls `match` with the operands of a commutative op in either order, until it succeeds.
template <typename Op, typename Match> auto matchEitherOrder(Op op, Match match) {
  if (auto matched = match(op.getLhs(), op.getRhs()))
    return matched;
  return match(op.getRhs(), op.getLhs());
}

/// The operand of `value`'s op, if that is `function`.
inline mlir::Value matchUnary(mlir::Value value, Function function) {
  auto unary = value.getDefiningOp<UnaryOp>();
  return unary && unary.getFunction() == function ? unary.getInput() : nullptr;
}

/// The operands of a commutative op of which one is a scalar constant.
struct WithScalar {
  mlir::Value tensor;
  float scalar;
};

template <typename Op> std::optional<WithScalar> matchWithScalar(mlir::Value value) {
  auto op = value.getDefiningOp<Op>();
  if (!op)
    return std::nullopt;
  return matchEitherOrder(op, [&](mlir::Value tensor, mlir::Value other) {
    std::optional<float> scalar = getScalarConstant(other);
    if (!scalar || !std::isfinite(*scalar) || tensor.getType() != value.getType())
      return std::optional<WithScalar>();
    return std::optional<WithScalar>({.tensor = tensor, .scalar = *scalar});
  });
}

/// Whether `value` is `base` to that power, as a `pow` or as products.
inline bool isPower(mlir::Value value, mlir::Value base, int exponent) {
  if (exponent == 1)
    return value == base;
  if (auto power = value.getDefiningOp<PowOp>())
    return power.getInput() == base && power.getExponent() == exponent;
  auto product = value.getDefiningOp<MulOp>();
  return product && matchEitherOrder(product, [&](mlir::Value lower, mlir::Value factor) {
           return factor == base && isPower(lower, base, exponent - 1);
         });
}

/// The activation whose last dim `value` reduces by `Op`, and no other dim.
template <typename Op> mlir::Value matchOverFeatures(mlir::Value value) {
  auto reduction = value ? value.getDefiningOp<Op>() : nullptr;
  if (!reduction || !hasTokenDim(value.getType()) || shapeOf(value).size() < 2)
    return nullptr;
  Shape reduced(shapeOf(reduction.getInput()));
  reduced.back() = 1;
  return shapeOf(value) == llvm::ArrayRef(reduced) ? reduction.getInput() : nullptr;
}

/// The `x` in `x - Op(x)` over the last dim.
template <typename Op> mlir::Value matchShiftedBy(mlir::Value value) {
  auto difference = value.getDefiningOp<SubOp>();
  const bool isMatch =
      difference && matchOverFeatures<Op>(difference.getRhs()) == difference.getLhs();
  return isMatch ? difference.getLhs() : nullptr;
}

/// Whether `vector` is static and has one element for each of the last dim's of `activation`.
inline bool isFeatureVector(mlir::Value vector, mlir::Value activation) {
  return !hasTokenDim(vector.getType()) && shapeOf(vector) == shapeOf(activation).take_back();
}

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_RAISING_RAISE_H
