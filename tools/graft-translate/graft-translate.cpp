#include "Plugins.h"

#include "graft/Target/Program.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-translate/Translation.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ToolOutputFile.h"

namespace cl = llvm::cl;

/// Nothing but its input can make this tool fail.
static constexpr int kBadInput = 2;

// Not `mlirTranslateMain`, which exits with 1 on a bad flag and prints a whole op with each error.
int main(int argc, char **argv) {
  llvm::InitLLVM llvm(argc, argv);
  mlir::DialectRegistry pluginDialects;
  llvm::SmallVector<const char *> arguments(argv, argv + argc);
  if (llvm::Error error = graft::loadPlugins(arguments, pluginDialects)) {
    llvm::errs() << "graft-translate: error: " << toString(std::move(error)) << "\n";
    return kBadInput;
  }
  graft::describeDialectPlugins();
  graft::registerToProgramTranslation(&pluginDialects);
  cl::opt<std::string> inputPath(cl::Positional, cl::desc("<input file>"), cl::init("-"));
  cl::opt<std::string> outputPath("o", cl::desc("Output file"), cl::value_desc("file"),
                                  cl::init("-"));
  cl::opt<const mlir::Translation *, false, mlir::TranslationParser> translation(
      "", cl::desc("Translation to perform"));
  if (!cl::ParseCommandLineOptions(static_cast<int>(arguments.size()), arguments.data(),
                                   "Graft's translator\n", &llvm::errs()))
    return kBadInput;
  if (translation.getNumOccurrences() == 0) {
    llvm::errs() << "graft-translate: error: name a translation, such as --graft-to-program\n";
    return kBadInput;
  }

  std::string error;
  auto input = mlir::openInputFile(inputPath, &error);
  auto output = input ? mlir::openOutputFile(outputPath, &error) : nullptr;
  if (!output) {
    llvm::errs() << "graft-translate: error: " << error << "\n";
    return kBadInput;
  }

  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(input), llvm::SMLoc());
  mlir::MLIRContext context;
  context.printOpOnDiagnostic(false);
  mlir::SourceMgrDiagnosticHandler diagnostics(*sources, &context);
  if (mlir::failed((*translation)(sources, output->os(), &context)))
    return kBadInput;
  output->keep();
  return 0;
}
