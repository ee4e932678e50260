// Where a model's blocks start. That follows from liveness, so module names play no part.

#ifndef GRAFT_LIB_TRANSFORMS_UTILS_BLOCKS_H
#define GRAFT_LIB_TRANSFORMS_UTILS_BLOCKS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

namespace graft {

struct Blocks {
  /// The activations that follow from weights, but for the balancing loss's running sum. The
  /// others, such as rotary tables, are small and serve every block.
  llvm::DenseSet<mlir::Value> hiddenStates;
  /// The hidden states that pass from one block to later ones beside its output, as shared keys and
  /// values do.
  llvm::DenseSet<mlir::Value> shared;
  /// The hidden states through which everything else passes.
  llvm::DenseSet<mlir::Value> bottlenecks;
  /// For each token mixer, the last of those before it.
  llvm::SetVector<mlir::Value> inputs;
  /// Likewise for the last matmul. Null unless it comes after the last mixer.
  mlir::Value headInput;

  /// Whether `op` makes a shared value, or takes a block's own part of one. To repeat it, a block
  /// would need what belongs to another.
  bool joinsBlocks(mlir::Operation *op) const;
  /// The hidden states at which a pipeline can be cut, in order.
  llvm::SmallVector<mlir::Value> listPipelineCuts() const;
};

/// A recomputed block passes each of its mixers and their gradients between two uses of a value,
/// and has at most one mixer of a kind. Uses that are more mixers apart belong to different blocks.
int64_t countMixersPerBlock(mlir::func::FuncOp function);

Blocks findBlocks(mlir::func::FuncOp forward);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_UTILS_BLOCKS_H
