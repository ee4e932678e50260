#ifndef GRAFT_LIB_TRANSFORMS_OBJECTIVES_SFTOBJECTIVE_H
#define GRAFT_LIB_TRANSFORMS_OBJECTIVES_SFTOBJECTIVE_H

#include "mlir/IR/BuiltinOps.h"

namespace graft {

/// What `graft-sft-objective` does. It leaves a module without a summed cross-entropy as it is.
void expandSummedLosses(mlir::ModuleOp module);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_OBJECTIVES_SFTOBJECTIVE_H
