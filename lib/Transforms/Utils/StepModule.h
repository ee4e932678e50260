// What the passes share: finding a step's functions, and declaring its slots.

#ifndef GRAFT_LIB_TRANSFORMS_UTILS_STEPMODULE_H
#define GRAFT_LIB_TRANSFORMS_UTILS_STEPMODULE_H

#include "graft/Dialect/Builders.h"
#include "graft/Dialect/MemoryPlan.h"
#include "graft/Dialect/Objective.h"
#include "graft/Dialect/Ranks.h"
#include "graft/Dialect/Sharding.h"
#include "graft/Transforms/Passes.h"

#include "llvm/ADT/SetVector.h"

namespace graft {

/// `@forward`, if there is one and all functions are straight lines. Otherwise null, after an
/// error.
mlir::func::FuncOp getForward(mlir::ModuleOp module, llvm::StringRef pass);

/// Any may be null, but not all, and `backward` only comes with `forward`.
struct StepFunctions {
  mlir::func::FuncOp forward;
  mlir::func::FuncOp backward;
  mlir::func::FuncOp evaluate;
  /// Only DoRA has one this early.
  mlir::func::FuncOp prepare;
};

/// For a pass that needs the whole model in one module, and no other functions or states than
/// DoRA and autodiff make. Otherwise nothing, after an error.
std::optional<StepFunctions> getWholeStep(mlir::ModuleOp module, llvm::StringRef pass);

/// Erases all that `module` holds, and gives it `ranks`, which are in no module yet.
void replaceBody(mlir::ModuleOp module, llvm::ArrayRef<mlir::ModuleOp> ranks);

/// An error about the whole module or an option, which does not print the module.
inline mlir::InFlightDiagnostic emitModuleError(mlir::ModuleOp module) {
  return mlir::emitError(mlir::UnknownLoc::get(module.getContext()));
}

/// Emits an error if the module has a symbol of this name.
mlir::LogicalResult requireUnusedName(mlir::SymbolTable &symbols, llvm::StringRef name);

/// Appends a function with an empty block. Null, after an error, if the name is taken.
mlir::func::FuncOp addFunction(mlir::SymbolTable &symbols, llvm::StringRef name,
                               mlir::TypeRange arguments, mlir::TypeRange results);

/// `@prepare`, which is added if it is absent. Null, after an error, if that is no function.
mlir::func::FuncOp getOrAddPrepare(mlir::SymbolTable &symbols);

/// Declares `@PARAMETER.ROLE` after the parameter, or under a fresh name if that one is taken.
StateOp addState(mlir::SymbolTable &symbols, ParameterOp parameter, Role role, mlir::Type type);

/// A parameter itself, or the one that a state is kept beside.
ParameterOp getParameterOf(mlir::Operation *slot, const mlir::SymbolTable &symbols);
ParameterOp getParameterOf(mlir::FlatSymbolRefAttr slot, const mlir::SymbolTable &symbols);

/// The parameter that `value` is a read of, or null.
ParameterOp getReadParameter(mlir::Value value, const mlir::SymbolTable &symbols);

/// Whether this is a state that `@prepare` computes from several parameters, and that no ZeRO level
/// shards.
bool isWeightNorm(mlir::Operation *slot);

/// The reads of each parameter, in all functions.
using ParameterReads = llvm::MapVector<ParameterOp, llvm::SmallVector<ReadOp>>;
ParameterReads collectParameterReads(mlir::ModuleOp module);

/// Changes the type of a parameter and its reads. Their users must accept it.
void setParameterType(ParameterOp parameter, llvm::ArrayRef<ReadOp> reads, mlir::Type type);

/// The linears of modules whose results reach a loss through no other matmul: the model's head.
llvm::SetVector<mlir::Operation *> findHeads(mlir::func::FuncOp function);

/// The linears whose results reach a `top_k` through no other matmul: the routers.
llvm::SetVector<mlir::Operation *> findRouters(mlir::func::FuncOp function);

/// The values that depend on the result of an op for which `isSource` holds.
llvm::DenseSet<mlir::Value> findDependents(mlir::func::FuncOp function,
                                           llvm::function_ref<bool(mlir::Operation *)> isSource);

/// Sets every probability to zero, and removes the ops that then do nothing.
void removeDropout(mlir::func::FuncOp function);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_UTILS_STEPMODULE_H
