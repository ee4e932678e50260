// A module's mesh, and the modules of its ranks.

#ifndef GRAFT_DIALECT_RANKS_H
#define GRAFT_DIALECT_RANKS_H

#include "graft/Dialect/Ops.h"
#include "graft/Support/Mesh.h"

namespace graft {

inline constexpr llvm::StringLiteral kMeshAttr = "graft.mesh";

/// That of the nearest module that has one, or else a single device's.
Mesh getMesh(mlir::Operation *op);
/// Emits an error for sizes that no mesh has.
mlir::LogicalResult setMesh(mlir::ModuleOp module, const Mesh &mesh);

/// The modules nested in `module`, or else that one itself.
llvm::SmallVector<mlir::ModuleOp> getRankModules(mlir::ModuleOp module);

/// It is 0 along the axes whose ranks share a module.
MeshPosition getPosition(mlir::ModuleOp rank);
/// `axis` is one of `kProgramAxes`.
void setIndexAlong(Axis axis, mlir::ModuleOp rank, int64_t index);

/// Whether shapes are still those of whole tensors that the tensor-parallel ranks share.
bool needsLocalizing(mlir::ModuleOp module);

/// A function's name in one of its rank's virtual stages: `forward`, `forward.1`, ...
std::string getVirtualStageName(llvm::StringRef function, int64_t chunk);

struct VirtualStageName {
  llvm::StringRef function;
  int64_t chunk;
};
VirtualStageName parseVirtualStageName(llvm::StringRef name);

/// The axis along which an op involves other ranks, if it does.
std::optional<Axis> getCommunicationAxis(mlir::Operation *op);
/// Whether ranks with other modules take part in the op, so that all must issue such ops in one
/// order. Data-parallel ranks share a module.
bool involvesOtherModules(mlir::Operation *op);

/// Requires a module for each rank, in order, whose parameters say consistently what they hold.
mlir::LogicalResult verifyRankModules(mlir::ModuleOp module);

/// Proves that, and that the ranks issue matching collectives in one
/// order, that the ends of each port agree, and that the pipeline's order cannot deadlock.
mlir::LogicalResult verifyRanks(mlir::ModuleOp module);

} // namespace graft

#endif // GRAFT_DIALECT_RANKS_H
