// Refuses what cannot be lowered, so that no rule has to.

#ifndef GRAFT_LIB_CONVERSION_LOWER_CHECKS_H
#define GRAFT_LIB_CONVERSION_LOWER_CHECKS_H

#include "Rules.h"

namespace graft::lowering {

/// Emits one error if something in a rank's module has no lowering.
mlir::LogicalResult checkRank(mlir::ModuleOp rank, const Rules &rules);

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_CHECKS_H
