#include "Help.h"
#include "Options.h"
#include "Plugins.h"

#include "graft/Conversion/Passes.h"
#include "graft/Dialect/Dialect.h"
#include "graft/Planner/Pipeline.h"
#include "graft/Runtime/KernelRegistry.h"
#include "graft/Transforms/Passes.h"
#include "graft/Transforms/Statistics.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/Statistic.h"
#include "llvm/Support/Error.h"

/// Nothing but its input can make this tool fail.
static constexpr int kBadInput = 2;

static int refuse(const llvm::Twine &cause) {
  llvm::errs() << "graft-opt: error: " << cause << "\n";
  return kBadInput;
}

/// Runs `body`. With `--mlir-pass-statistics`, Graft's figures then follow MLIR's report.
static mlir::LogicalResult runCounting(llvm::function_ref<mlir::LogicalResult()> body) {
  const llvm::cl::Option *flag = llvm::cl::getRegisteredOptions().lookup("mlir-pass-statistics");
  if (!*static_cast<const llvm::cl::opt<bool> *>(flag))
    return body();
  graft::StatisticsReport report;
  const graft::StatisticsScope scope(report);
  const mlir::LogicalResult result = body();
  report.print(*llvm::CreateInfoOutputFile());
  return result;
}

int main(int argc, char **argv) {
  graft::hideOptionsOfLLVM();
  mlir::registerTransformsPasses();
  graft::registerPasses();
  graft::registerConversionPasses();
#ifdef GRAFT_WITH_PLANNER
  graft::planner::registerPlanPipeline();
  llvm::cl::list<std::string> kernelLibraries(
      "load-kernels", llvm::cl::desc("Load kernels for --graft-plan-pipeline to measure"),
      llvm::cl::value_desc("library"));
#endif
  mlir::DialectRegistry registry;
  registry.insert<graft::GraftDialect, mlir::func::FuncDialect>();
  graft::registerUpstreamDialects(registry);

  // A pass's options point into its flag until the pipeline is built, but the parser would free the
  // text of an @FILE as it returns.
  llvm::BumpPtrAllocator text;
  llvm::SmallVector<const char *> arguments(argv, argv + argc);
  if (llvm::Error error = llvm::cl::ExpansionContext(text, llvm::cl::TokenizeGNUCommandLine)
                              .expandResponseFiles(arguments))
    return refuse(toString(std::move(error)));
  if (llvm::Error error = graft::loadPlugins(arguments, registry))
    return refuse(toString(std::move(error)));

  // MLIR's own parsing would exit with 1 on a bad flag, so the flags are parsed here.
  std::string help = mlir::registerCLIOptions(graft::getOverview(), registry);
  llvm::cl::opt<std::string> input(llvm::cl::Positional, llvm::cl::desc("<input file>"),
                                   llvm::cl::init("-"));
  llvm::cl::opt<std::string> output("o", llvm::cl::desc("Output file"),
                                    llvm::cl::value_desc("file"), llvm::cl::init("-"));
  llvm::cl::opt<std::string> explained(
      "explain", llvm::cl::desc("Describe a pass or the pipeline, with its options' defaults"),
      llvm::cl::value_desc("pass"));
  if (!llvm::cl::ParseCommandLineOptions(static_cast<int>(arguments.size()), arguments.data(), help,
                                         &llvm::errs()))
    return kBadInput;
  if (explained.getNumOccurrences() > 0)
    return mlir::succeeded(graft::explain(explained)) ? 0 : kBadInput;
#ifdef GRAFT_WITH_PLANNER
  try {
    llvm::for_each(kernelLibraries, graft::runtime::loadKernelLibrary);
  } catch (const std::exception &error) {
    return refuse(error.what());
  }
#endif
  auto run = [&] { return mlir::MlirOptMain(argc, argv, input, output, registry); };
  return mlir::succeeded(runCounting(run)) ? 0 : kBadInput;
}
