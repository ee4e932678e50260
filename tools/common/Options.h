#ifndef GRAFT_TOOLS_COMMON_OPTIONS_H
#define GRAFT_TOOLS_COMMON_OPTIONS_H

#include "llvm/Support/CommandLine.h"

namespace graft {

/// Takes the hundreds of options of LLVM's back ends out of `--help`. Call it before any other
/// option is registered.
inline void hideOptionsOfLLVM() {
  for (auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (!name.starts_with("help") && name != "version" && name != "color")
      option->setHiddenFlag(llvm::cl::ReallyHidden);
}

} // namespace graft

#endif // GRAFT_TOOLS_COMMON_OPTIONS_H
