// Which reshards share a collective. It is decided on whole tensors, so that all ranks agree.

#ifndef GRAFT_LIB_TRANSFORMS_PARALLEL_RESHARDBUCKETS_H
#define GRAFT_LIB_TRANSFORMS_PARALLEL_RESHARDBUCKETS_H

#include "graft/Dialect/Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace graft {

/// Reshards that follow each other, do not depend on each other, and need one kind of collective.
using ReshardBucket = llvm::SmallVector<ReshardOp, 4>;
/// By their first reshard. Every reshard is in one.
using ReshardBuckets = llvm::DenseMap<mlir::Operation *, ReshardBucket>;

/// Moves each `bucketed` reshard together with its neighbours, and what needs them after them.
void bucketReshards(mlir::func::FuncOp function, ReshardBuckets &buckets);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_PARALLEL_RESHARDBUCKETS_H
