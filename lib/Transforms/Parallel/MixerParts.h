// How context-parallel ranks divide a token mixer. It follows from the op's sharding rule.

#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_MIXERPARTS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_MIXERPARTS_H

#include "graft/Dialect/ShardingRule.h"

namespace graft {

/// What the ranks have of one of a mixer's tensors.
struct TensorParts {
  /// Without one, each rank takes all of an operand, and gives a term of a result.
  int64_t dim = kNoDim;
  Parts held = {};
  /// As `held`, but empty for a rank that only repeats a head. Results are summed where these
  /// overlap.
  Parts counted = {};

  bool operator==(const TensorParts &) const = default;

  /// Whether no index is on several ranks.
  bool isDisjoint() const { return dim != kNoDim && findShared(held).empty(); }
  /// `whole` with the size of the part of `rank`.
  mlir::RankedTensorType getType(mlir::Type whole, int64_t rank) const;
};

/// Whether it counts as a mixer here: a block's, or an op whose rule says that it mixes the tokens
/// of the rows that it takes. The heads of the latter are its first factor.
bool needsWholeSequences(mlir::Operation *op);

/// Emits an error unless the op's rule divides its heads.
mlir::LogicalResult verifyDivisible(mlir::Operation *mixer);

/// The parts of the operands, and then of the results. Requires `verifyDivisible`.
llvm::SmallVector<TensorParts, 0> divideMixer(mlir::Operation *mixer, int64_t ranks);

/// Sets the attributes of `local`, a copy of `mixer` that works on the parts of `rank`.
void adaptMixer(mlir::Operation *mixer, llvm::ArrayRef<TensorParts> parts, mlir::Operation *local,
                int64_t rank);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_MIXERPARTS_H
