// Translation of a planned module to the runtime's program. See docs/internals/program.md.

#ifndef GRAFT_TARGET_PROGRAM_H
#define GRAFT_TARGET_PROGRAM_H

#include "mlir/IR/BuiltinOps.h"

namespace graft {

/// Writes nothing, and emits an error, unless the module is a whole step with a valid memory plan.
mlir::LogicalResult translateToProgram(mlir::ModuleOp module, llvm::raw_ostream &output);

/// Makes it known as `--graft-to-program`. `otherDialects` must outlive the translation's use.
void registerToProgramTranslation(const mlir::DialectRegistry *otherDialects = nullptr);

} // namespace graft

#endif // GRAFT_TARGET_PROGRAM_H
