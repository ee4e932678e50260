// One tensor passes each way between two virtual stages. Several values travel side by side in it.

#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_PORTS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_PORTS_H

#include "graft/Dialect/Ops.h"

#include "mlir/IR/IRMapping.h"

namespace graft {

/// Whether it can share a port with others.
bool isPackable(mlir::Value value);

/// The two ends of one function of a virtual stage. `copies` maps the whole step's values to the
/// stage's.
class Ports {
public:
  Ports(mlir::IRMapping &copies, int64_t tensorRanks) : copies(copies), tensorRanks(tensorRanks) {}

  /// Adds an argument to the builder's block, from which `values` get their copies.
  void receive(mlir::ImplicitLocOpBuilder &builder, llvm::ArrayRef<mlir::Value> values);
  /// The result that carries the copies of `values`. Null if there are none.
  mlir::Value send(mlir::ImplicitLocOpBuilder &builder, llvm::ArrayRef<mlir::Value> values);
  /// Values that only pass through need not be unpacked.
  void eraseUnusedCopies();

private:
  mlir::RankedTensorType getPackedType(llvm::ArrayRef<mlir::Value> values) const;

  mlir::IRMapping &copies;
  int64_t tensorRanks;
  /// The received values' parts of the argument.
  llvm::DenseMap<mlir::Value, mlir::Value> pieces;
  llvm::SmallVector<mlir::Operation *> unpacking;
};

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_PORTS_H
