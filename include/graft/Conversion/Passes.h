// The ways into the dialect from upstream's, and out to them.

#ifndef GRAFT_CONVERSION_PASSES_H
#define GRAFT_CONVERSION_PASSES_H

#include "mlir/Pass/Pass.h"

namespace graft {

#define GEN_PASS_DECL
#include "graft/Conversion/Passes.h.inc"

/// Adds the dialects that an imported function or a lowered module may be made of.
void registerUpstreamDialects(mlir::DialectRegistry &registry);

/// Makes the passes known by their flags.
void registerConversionPasses();

} // namespace graft

#endif // GRAFT_CONVERSION_PASSES_H
