// `--load-dialect-plugin` and `--load-pass-plugin` for Graft's tools. MLIR's own flags go on after
// a plugin has failed to load, do not say why it did, and come too late for its passes to be flags.

#ifndef GRAFT_TOOLS_COMMON_PLUGINS_H
#define GRAFT_TOOLS_COMMON_PLUGINS_H

#include "mlir/IR/DialectRegistry.h"
#include "llvm/Support/Error.h"

namespace graft {

/// Loads the plugins that a command line names, and takes those flags out of it.
llvm::Error loadPlugins(llvm::SmallVectorImpl<const char *> &arguments,
                        mlir::DialectRegistry &registry);

/// Lists the flag for dialects in the `--help` of a tool that does not have MLIR's.
void describeDialectPlugins();

} // namespace graft

#endif // GRAFT_TOOLS_COMMON_PLUGINS_H
