// Expert parallelism, which is a part of graft-zero.

#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_SPLITEXPERTS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_SPLITEXPERTS_H

#include "Utils/StepModule.h"

namespace graft {

/// Gives each rank along the mesh's `ep` its experts, and the rows that choose them.
mlir::LogicalResult splitExperts(mlir::ModuleOp module);

/// The axis along which ZeRO shards a parameter.
inline Axis getShardAxis(ParameterOp parameter, const Mesh &mesh) {
  return mesh.simplify(parameter.getExpertsSplit() ? Axis::Shard - Axis::Expert : Axis::Shard);
}

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_SPLITEXPERTS_H
