// MLIR's language server, with the dialects that graft-opt has.

#include "Options.h"
#include "Plugins.h"

#include "graft/Conversion/Passes.h"
#include "graft/Dialect/Dialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

static constexpr int kBadInput = 2;

int main(int argc, char **argv) {
  graft::hideOptionsOfLLVM();
  mlir::DialectRegistry registry;
  registry.insert<graft::GraftDialect, mlir::func::FuncDialect>();
  graft::registerUpstreamDialects(registry);

  llvm::SmallVector<const char *> arguments(argv, argv + argc);
  if (llvm::Error error = graft::loadPlugins(arguments, registry)) {
    llvm::errs() << "graft-lsp-server: error: " << toString(std::move(error)) << "\n";
    return kBadInput;
  }
  graft::describeDialectPlugins();
  const mlir::LogicalResult result = mlir::MlirLspServerMain(
      static_cast<int>(arguments.size()), const_cast<char **>(arguments.data()), registry);
  return mlir::succeeded(result) ? 0 : 1;
}
