// Where a model's blocks start. That follows from liveness, so module names play no part.

#ifndef GRAFT_LIB_TRANSFORMS_UTILS_BLOCKS_H
#define GRAFT_LIB_TRANSFORMS_UTILS_BLOCKS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

namespace graft {

struct Blocks {
  /// The activations that follow from weights. The others, such as rotary tables, are small and
  /// serve every block.
  llvm::DenseSet<mlir::Value> hiddenStates;
  /// The hidden states through which everything passes.
  llvm::DenseSet<mlir::Value> bottlenecks;
  /// For each attention, the last hidden state before it through which everything passes.
  llvm::SetVector<mlir::Value> inputs;
  /// Likewise for the last product. Null unless it comes after the last attention.
  mlir::Value headInput;
};

Blocks findBlocks(mlir::func::FuncOp forward);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_UTILS_BLOCKS_H
