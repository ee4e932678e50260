// Follows one element back through the ops that only move it, so that a pattern can ask what is
// computed, whatever slices and concatenations spell it.

#ifndef GRAFT_LIB_TRANSFORMS_RAISING_ORIGINS_H
#define GRAFT_LIB_TRANSFORMS_RAISING_ORIGINS_H

#include "graft/Dialect/Ops.h"

namespace graft {

/// One of a tensor's elements, counted within a token. It may stand for the element's negation.
struct Spot {
  mlir::Value tensor;
  int64_t index = 0;
  bool isNegated = false;

  template <typename Op> Op getOp() const { return tensor.getDefiningOp<Op>(); }
};

/// Where the op that gives `spot` took it from, unless that op computes it.
///
/// A token's elements are `heads` runs of equal length, and `spot` is in the first. An op is only
/// followed if it moves every run alike, so the answer holds for all of them.
std::optional<Spot> stepBack(const Spot &spot, int64_t heads = 1);

/// Steps back as far as it can.
Spot findOrigin(Spot spot, int64_t heads = 1);

/// The element of `operand` that an elementwise op reads for `spot`. It is not negated.
Spot findOperandSpot(const Spot &spot, mlir::Value operand);

/// Its value, if it comes from a constant.
std::optional<float> findConstantAt(const Spot &spot);

inline mlir::Value skipReshapes(mlir::Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_RAISING_ORIGINS_H
