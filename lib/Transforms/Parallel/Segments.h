// A step, cut wherever a pipeline could cut it: between blocks, and before the head.

#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_SEGMENTS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_SEGMENTS_H

#include "Utils/StepModule.h"

namespace graft {

struct Segments {
  /// Activation `i` is all that passes from segment `i` to the next.
  llvm::SmallVector<mlir::Value> activations;
  /// What passes back at each of those cuts, or null. Empty without a backward pass.
  llvm::SmallVector<mlir::Value> gradients;
  /// The ops that are absent follow from the weights alone or from the inputs alone, so that any
  /// segment can compute them.
  llvm::DenseMap<mlir::Operation *, int64_t> ofOp;

  int64_t count() const { return std::ssize(activations) + 1; }
};

/// `backward` is null or unlinked. Emits an error if anything else would cross a cut.
std::optional<Segments> findSegments(mlir::func::FuncOp forward, mlir::func::FuncOp backward);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_SEGMENTS_H
