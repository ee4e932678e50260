#ifndef GRAFT_TOOLS_GRAFT_OPT_HELP_H
#define GRAFT_TOOLS_GRAFT_OPT_HELP_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/LogicalResult.h"

namespace graft {

/// The start of `--help`.
llvm::StringRef getOverview();

/// Prints what a registered pass or pipeline does, its options and their defaults.
llvm::LogicalResult explain(llvm::StringRef flag);

} // namespace graft

#endif // GRAFT_TOOLS_GRAFT_OPT_HELP_H
