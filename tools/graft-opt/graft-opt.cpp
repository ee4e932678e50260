#include "Help.h"

#include "graft/Conversion/Passes.h"
#include "graft/Dialect/Dialect.h"
#include "graft/Planner/Pipeline.h"
#include "graft/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/Error.h"

/// Nothing but its input can make this tool fail.
static constexpr int kBadInput = 2;

int main(int argc, char **argv) {
  graft::hideOptionsOfLLVM();
  mlir::registerTransformsPasses();
  graft::registerPasses();
  graft::registerConversionPasses();
#ifdef GRAFT_WITH_PLANNER
  graft::planner::registerPlanPipeline();
#endif
  mlir::DialectRegistry registry;
  registry.insert<graft::GraftDialect, mlir::func::FuncDialect>();
  graft::registerImportedDialects(registry);

  // MLIR's own parsing would exit with 1 on a bad flag, so the flags are parsed here.
  std::string help = mlir::registerCLIOptions(graft::getOverview(), registry);
  llvm::cl::opt<std::string> input(llvm::cl::Positional, llvm::cl::desc("<input file>"),
                                   llvm::cl::init("-"));
  llvm::cl::opt<std::string> output("o", llvm::cl::desc("Output file"),
                                    llvm::cl::value_desc("file"), llvm::cl::init("-"));
  llvm::cl::opt<std::string> explained(
      "explain", llvm::cl::desc("Describe a pass or the pipeline, with its options' defaults"),
      llvm::cl::value_desc("pass"));
  // A pass's options point into its flag until the pipeline is built, but the parser would free the
  // text of an @FILE as it returns.
  llvm::BumpPtrAllocator text;
  llvm::SmallVector<const char *> arguments(argv, argv + argc);
  if (llvm::Error error = llvm::cl::ExpansionContext(text, llvm::cl::TokenizeGNUCommandLine)
                              .expandResponseFiles(arguments)) {
    llvm::errs() << "graft-opt: error: " << toString(std::move(error)) << "\n";
    return kBadInput;
  }
  if (!llvm::cl::ParseCommandLineOptions(static_cast<int>(arguments.size()), arguments.data(), help,
                                         &llvm::errs()))
    return kBadInput;
  if (explained.getNumOccurrences() > 0)
    return mlir::succeeded(graft::explain(explained)) ? 0 : kBadInput;
  return mlir::succeeded(mlir::MlirOptMain(argc, argv, input, output, registry)) ? 0 : kBadInput;
}
