// The parts of graft-lora.

#ifndef GRAFT_LIB_TRANSFORMS_ADAPTERS_ADAPTERS_H
#define GRAFT_LIB_TRANSFORMS_ADAPTERS_ADAPTERS_H

#include "Utils/StepModule.h"
#include "Utils/TargetMatcher.h"

namespace graft {

/// What PEFT's files put before a parameter's name.
inline constexpr llvm::StringLiteral kPeftPrefix = "base_model.model.";

/// Empty for an op that is not a whole module, such as an adapter's own matmul.
inline llvm::StringRef getModulePath(mlir::Operation *op) {
  auto path = op->getAttrOfType<mlir::StringAttr>("module");
  return path ? path.getValue() : "";
}

/// A module's path, or for experts, which are no module of their own, the name of their weight.
inline llvm::StringRef getLayerPath(mlir::Operation *op) {
  auto experts = llvm::dyn_cast<GroupedMatmulOp>(op);
  return experts ? experts.getParameter().value_or("") : getModulePath(op);
}

/// The weight of a `linear` or of experts, or the table of an `embedding`.
mlir::Value getMatrix(mlir::Operation *target);

/// The embeddings that look the tokens up, and not the positions.
llvm::SmallVector<EmbeddingOp> findTokenEmbeddings(mlir::func::FuncOp forward);

/// A trainable fp32 parameter of the adapter, which starts as zeros and is in no module yet.
ParameterOp createAdapterParameter(mlir::Location loc, llvm::StringRef name,
                                   llvm::ArrayRef<int64_t> shape);

struct AdapterSettings {
  int64_t rank;
  double scale;
  bool isDora;
};

/// One module's adapter. A target is a `linear`, an `embedding` or a `grouped_matmul`.
class Adapter {
public:
  /// Declares the parameters under `path`, and adds DoRA's norms to `@prepare`. Nothing, after an
  /// error.
  static std::optional<Adapter> declare(mlir::Operation *target, llvm::StringRef path,
                                        const AdapterSettings &settings,
                                        mlir::SymbolTable &symbols);

  /// An embedding has no dropout.
  mlir::LogicalResult applyTo(mlir::Operation *target, double dropout, int64_t site) const;

private:
  mlir::LogicalResult prepareNorms(mlir::Operation *target, mlir::SymbolTable &symbols);
  mlir::Value buildAdapted(mlir::ImplicitLocOpBuilder &builder, LinearOp linear,
                           llvm::function_ref<mlir::Value(mlir::Value)> dropOut) const;
  mlir::Value buildAdapted(mlir::ImplicitLocOpBuilder &builder, EmbeddingOp embedding) const;
  mlir::Value buildAdapted(mlir::ImplicitLocOpBuilder &builder, GroupedMatmulOp experts) const;
  mlir::Value buildGained(mlir::ImplicitLocOpBuilder &builder, mlir::Value sum) const;

  double scale = 1;
  ParameterOp down;
  ParameterOp up;
  /// Both are null without DoRA.
  ParameterOp magnitude;
  StateOp norms;
};

/// An op that is to get an adapter.
struct AdapterTarget {
  mlir::Operation *op;
  /// What patterns are matched against.
  llvm::StringRef name;
  /// What the adapter's parameters are named after.
  std::string path;
};

/// The matmuls of `function` whose weights match, as PEFT's `target_parameters` do.
llvm::SmallVector<AdapterTarget, 0> findTargetParameters(mlir::func::FuncOp function,
                                                         llvm::ArrayRef<TargetMatcher> matchers);

enum class TrainedBiases : uint8_t { None, OfTargets, All };

/// The names of the model's parameters, with each name of a tied one.
llvm::SmallVector<std::string> listParameterNames(mlir::ModuleOp module);

/// Gives the adapter a trainable copy of each parameter of the `saved` modules, and of the biases,
/// under PEFT's names. Parameters that nothing reads any more are erased.
mlir::LogicalResult copyIntoAdapter(mlir::ModuleOp module, llvm::ArrayRef<TargetMatcher> saved,
                                    TrainedBiases biases,
                                    const llvm::DenseSet<llvm::StringRef> &targets);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_ADAPTERS_ADAPTERS_H
