#ifndef GRAFT_LIB_TRANSFORMS_RAISING_ANNOTATIONKEEPER_H
#define GRAFT_LIB_TRANSFORMS_RAISING_ANNOTATIONKEEPER_H

#include "graft/Dialect/Sharding.h"

#include "mlir/IR/PatternMatch.h"

namespace graft {

/// Moves a user's `graft.sharding` to the op that now gives the value, and warns if there is none.
struct AnnotationKeeper : mlir::RewriterBase::Listener {
  using Listener::notifyOperationReplaced;

  void notifyOperationReplaced(mlir::Operation *op, mlir::ValueRange replacements) override {
    auto result = replacements.empty() ? nullptr : llvm::dyn_cast<mlir::OpResult>(replacements[0]);
    if (op->hasAttr(kShardingAttr) && result && result.getResultNumber() == 0)
      result.getOwner()->setDiscardableAttr(kShardingAttr,
                                            op->removeDiscardableAttr(kShardingAttr));
  }

  void notifyOperationErased(mlir::Operation *op) override {
    if (op->hasAttr(kShardingAttr))
      mlir::emitWarning(op->getLoc()) << "the " << kShardingAttr << " of this " << op->getName()
                                      << " is dropped, since its result no longer exists";
  }
};

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_RAISING_ANNOTATIONKEEPER_H
