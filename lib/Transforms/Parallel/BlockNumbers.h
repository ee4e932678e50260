#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_BLOCKNUMBERS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_BLOCKNUMBERS_H

#include "mlir/IR/BuiltinOps.h"

namespace graft {

/// Which of the model's blocks each use of a slot is in. The embedding and the head count as
/// blocks of their own.
class BlockNumbers {
public:
  /// Takes one rank's module.
  explicit BlockNumbers(mlir::ModuleOp module);

  /// `use` is of a `read`.
  int64_t lookUp(mlir::OpOperand &use) const;

private:
  llvm::DenseMap<mlir::Operation *, int64_t> ofOp;
  /// A backward pass has no blocks of its own, so it goes by where the forward pass uses a slot.
  llvm::DenseMap<mlir::Attribute, int64_t> ofSlot;
};

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_BLOCKNUMBERS_H
