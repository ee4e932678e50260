// The ways into the dialect from upstream's, and out to them.

#ifndef GRAFT_CONVERSION_PASSES_H
#define GRAFT_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace graft {

#define GEN_PASS_DECL
#include "graft/Conversion/Passes.h.inc"

/// Adds the dialects that a lowered module is made of.
void registerLoweredDialects(mlir::DialectRegistry &registry);

/// Adds those that a function for `graft-import-linalg` may be written in.
void registerImportedDialects(mlir::DialectRegistry &registry);

/// Makes the passes known by their flags.
void registerConversionPasses();

} // namespace graft

#endif // GRAFT_CONVERSION_PASSES_H
