// One view of `linear`, `matmul` and `joint_matmul`, in which they are easy to combine.

#ifndef GRAFT_LIB_TRANSFORMS_FUSION_MATMULSUMS_H
#define GRAFT_LIB_TRANSFORMS_FUSION_MATMULSUMS_H

#include "graft/Dialect/Ops.h"

namespace graft {

/// result = scale * (the sum of inputs[i] · weights[i] + bias + addend)
struct MatmulSum {
  llvm::SmallVector<mlir::Value, 2> inputs, weights;
  /// These may be null.
  mlir::Value bias, addend;
  double scale = 1;
  /// The value that it stands for.
  mlir::Value result;
};

struct MatmulSums {
  /// Nothing unless `op` is a matmul. It may be null.
  static std::optional<MatmulSums> of(mlir::Operation *op);
  /// The first input of the first sum, without the cost of `of`. Null unless `op` is a matmul.
  static mlir::Value getFirstInput(mlir::Operation *op);

  /// Builds a `joint_matmul` before `place`, which takes over the uses of the sums' results.
  JointMatmulOp build(mlir::Operation *place) const;
  /// Takes on the names of `other`, whose sums or terms come after these.
  void appendNames(const MatmulSums &other);

  llvm::SmallVector<MatmulSum, 3> sums;
  bool transposed = false;
  llvm::SmallVector<mlir::Attribute, 3> modules;
  llvm::SmallVector<mlir::Location, 3> locations;
};

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_FUSION_MATMULSUMS_H
