// The parts of graft-raise.

#ifndef GRAFT_LIB_TRANSFORMS_IMPORT_RAISE_H
#define GRAFT_LIB_TRANSFORMS_IMPORT_RAISE_H

#include "graft/Dialect/Ops.h"

#include "mlir/IR/PatternMatch.h"

namespace graft {

/// Gives every module's matmul the form of a `linear`, with its bias. The passes that rewrite
/// linears call this first, so that they work on an exported graph.
void raiseLinears(mlir::ModuleOp module);

void addRopePatterns(mlir::RewritePatternSet &patterns);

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

/// Whether `vector` is static and has one element for each of the last dim's of `activation`.
inline bool isFeatureVector(mlir::Value vector, mlir::Value activation) {
  return !hasTokenDim(vector.getType()) && shapeOf(vector) == shapeOf(activation).take_back();
}

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_IMPORT_RAISE_H
