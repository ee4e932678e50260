#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_HELDPARTS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_HELDPARTS_H

#include "graft/Dialect/IndexSet.h"

#include "mlir/IR/Builders.h"

namespace graft {

/// A local tensor, and the indices of the whole that it holds along some dim.
struct HeldPart {
  mlir::Value value;
  IndexSet held;
  /// Those of them that may be taken.
  IndexSet offered;
};

/// Builds the tensor that holds `wanted` along `dim`, from slices of `parts`, whose offers must not
/// overlap. What none of them offers is zero.
mlir::Value assemble(mlir::ImplicitLocOpBuilder &builder, int64_t dim, const IndexSet &wanted,
                     llvm::ArrayRef<HeldPart> parts);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_HELDPARTS_H
