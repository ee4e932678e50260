#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_ZEROLEVELS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_ZEROLEVELS_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace graft {

/// The ZeRO level that the options of `graft-zero` give each parameter, by name. Emits an error
/// for a bad level, and for a pattern that is malformed or matches nothing.
std::optional<llvm::StringMap<int64_t>> findZeroLevels(mlir::ModuleOp module, int64_t level,
                                                       llvm::StringRef patterns);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_ZEROLEVELS_H
