// A mesh and its collectives in upstream's `shard` dialect.

#ifndef GRAFT_LIB_CONVERSION_LOWER_GRID_H
#define GRAFT_LIB_CONVERSION_LOWER_GRID_H

#include "Frame.h"

#include "graft/Dialect/Ops.h"

namespace graft::lowering {

/// Adds the `shard.grid` that the collectives name, unless the mesh has a single rank.
void declareGrid(mlir::ModuleOp rank);

/// A collective of equal parts, which splits and joins along dim 0.
mlir::Value buildOnGrid(Frame &frame, Collective kind, Axis axis, mlir::Value input);

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_GRID_H
