// A step, cut wherever a pipeline could cut it: between blocks, and before the head.

#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_SEGMENTS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_SEGMENTS_H

#include "Utils/StepModule.h"

namespace graft {

struct Segments {
  using Crossing = llvm::SmallVector<mlir::Value, 1>;

  /// All that passes from segment `i` to the next: its output, and what later segments share.
  llvm::SmallVector<Crossing> activations;
  /// What passes back at each of those cuts. Empty without a backward pass.
  llvm::SmallVector<Crossing> gradients;
  /// The ops that are absent follow from the weights alone or from the inputs alone, so that any
  /// segment can compute them.
  llvm::DenseMap<mlir::Operation *, int64_t> ofOp;

  int64_t count() const { return std::ssize(activations) + 1; }
};

/// `backward` is null or unlinked. Emits an error if no port could carry what crosses a cut.
std::optional<Segments> findSegments(mlir::func::FuncOp forward, mlir::func::FuncOp backward);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_SEGMENTS_H
