// The function's weights, as named parameters.

#ifndef GRAFT_LIB_CONVERSION_IMPORT_PARAMETERS_H
#define GRAFT_LIB_CONVERSION_IMPORT_PARAMETERS_H

#include "graft/Dialect/GraphBuilder.h"

#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Error.h"

namespace graft::importing {

class Parameters {
public:
  explicit Parameters(GraphBuilder &layers) : layers(layers) {}

  /// Takes the float arguments for the weights. `given` may be empty, or has a name for each.
  mlir::LogicalResult nameArguments(mlir::Block &body, llvm::ArrayRef<std::string> given);
  bool hasArguments() const { return !arguments.empty(); }

  mlir::Value read(mlir::BlockArgument argument);
  mlir::Value read(mlir::DenseResourceElementsAttr resource);

  /// If `weight` is a parameter, gives `layer` the module path that adapters' targets match.
  void nameLayer(mlir::Operation *layer, mlir::Value weight);
  /// Resources do not say whether such a table is learned, so `setTrained` must.
  void noteTableOfPositions(mlir::Value table);
  /// Does nothing unless `value` is a parameter.
  void freeze(mlir::Value value);
  /// False if there is no such parameter.
  bool setTrained(llvm::StringRef name, bool isTrained);
  /// Gives the parameters of the finished `graph` their final names.
  mlir::LogicalResult finish(mlir::ModuleOp graph);

  bool hasResources() const { return !resources.empty(); }
  /// Writes the parameters that came as resources to a safetensors file.
  llvm::Error saveResources(llvm::StringRef path) const;

private:
  mlir::Value declare(llvm::StringRef name, mlir::ShapedType type);

  GraphBuilder &layers;
  llvm::DenseMap<mlir::Value, std::string> arguments;
  llvm::MapVector<llvm::StringRef, mlir::DenseResourceElementsAttr> resources;
  llvm::StringSet<> names = {"", "forward"};
  llvm::StringMap<ParameterOp> declarations;
  llvm::SetVector<llvm::StringRef> undecided, unadaptable;
  llvm::MapVector<llvm::StringRef, llvm::SetVector<mlir::StringAttr>> pathsOfWeights;
  /// The weight and the kind of op that each path stands for.
  llvm::StringMap<std::pair<llvm::StringRef, mlir::OperationName>> modules;
};

} // namespace graft::importing

#endif // GRAFT_LIB_CONVERSION_IMPORT_PARAMETERS_H
