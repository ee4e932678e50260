// Ops of other dialects in a step. See docs/guide/plugins.md.

#ifndef GRAFT_DIALECT_FOREIGNOPS_H
#define GRAFT_DIALECT_FOREIGNOPS_H

#include "graft/Dialect/Dialect.h"

namespace graft {

inline bool isForeign(mlir::Operation *op) {
  return !llvm::isa_and_present<GraftDialect>(op->getDialect());
}

/// The op's name in a program. Only a foreign op keeps its dialect.
inline llvm::StringRef getInstructionName(mlir::Operation *op) {
  return isForeign(op) ? op->getName().getStringRef() : op->getName().stripDialect();
}

/// Checks what the passes take for granted of Graft's own ops.
mlir::LogicalResult verifyForeignOp(mlir::Operation *op);

} // namespace graft

#endif // GRAFT_DIALECT_FOREIGNOPS_H
