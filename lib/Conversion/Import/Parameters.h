// The function's weights, as named parameters.

#ifndef GRAFT_LIB_CONVERSION_IMPORT_PARAMETERS_H
#define GRAFT_LIB_CONVERSION_IMPORT_PARAMETERS_H

#include "graft/Dialect/GraphBuilder.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace graft::importing {

class Parameters {
public:
  explicit Parameters(GraphBuilder &layers) : layers(layers) {}

  /// Takes the float arguments for the weights. `names` may be empty, or has a name for each.
  mlir::LogicalResult nameArguments(mlir::Block &body, llvm::ArrayRef<std::string> names);
  bool hasArguments() const { return !arguments.empty(); }

  mlir::Value read(mlir::BlockArgument argument);
  mlir::Value read(mlir::DenseResourceElementsAttr resource);

  /// If `weight` is a parameter, gives `layer` the module path that adapters' targets match.
  void nameLayer(mlir::Operation *layer, mlir::Value weight);
  /// Does nothing unless `value` is a parameter.
  void freeze(mlir::Value value);
  /// False if there is no such parameter.
  bool freeze(llvm::StringRef name);

  bool hasResources() const { return !resources.empty(); }
  /// Writes the parameters that came as resources to a safetensors file.
  llvm::Error saveResources(llvm::StringRef path) const;

private:
  mlir::Value declare(llvm::StringRef name, mlir::ShapedType type);

  GraphBuilder &layers;
  llvm::DenseMap<mlir::Value, std::string> arguments;
  llvm::MapVector<llvm::StringRef, mlir::DenseResourceElementsAttr> resources;
  llvm::StringMap<ParameterOp> declarations;
  /// The weight and the kind of op that each path stands for.
  llvm::StringMap<std::pair<llvm::StringRef, mlir::OperationName>> modules;
};

} // namespace graft::importing

#endif // GRAFT_LIB_CONVERSION_IMPORT_PARAMETERS_H
