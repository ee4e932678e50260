// The values that pass from @forward to @backward.

#ifndef GRAFT_LIB_TRANSFORMS_AUTODIFF_SAVEDVALUES_H
#define GRAFT_LIB_TRANSFORMS_AUTODIFF_SAVEDVALUES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace graft {

/// Gives `function` the types of its block's arguments and of what that returns.
void updateSignature(mlir::func::FuncOp function);

/// Makes `backward` use the values of `forward` directly, which is easy to rewrite but is not valid
/// IR. Requires `verifySavedValues`.
void unlinkSavedValues(mlir::func::FuncOp forward, mlir::func::FuncOp backward);

/// The reverse. Each value of `forward` that `backward` uses is returned and passed on, unless it
/// needs no input of `forward` or `shouldRecompute` its op: then it is computed again, just before
/// its first use.
void linkSavedValues(mlir::func::FuncOp forward, mlir::func::FuncOp backward,
                     llvm::function_ref<bool(mlir::Operation *)> shouldRecompute = nullptr);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_AUTODIFF_SAVEDVALUES_H
