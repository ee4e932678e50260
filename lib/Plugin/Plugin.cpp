// The entry points of `mlir-opt --load-dialect-plugin` and `--load-pass-plugin`.

#include "graft/Conversion/Passes.h"
#include "graft/Dialect/Copies.h"
#include "graft/Dialect/Dialect.h"
#include "graft/Transforms/Passes.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/Config/llvm-config.h"

#include <mutex>

/// `mlir-opt` has no other way to refuse a plugin that is loaded after this one.
void graftNoteCopyOfDialect() {
  static bool hasCopy = false;
  if (std::exchange(hasCopy, true))
    llvm::reportFatalUsageError(llvm::Twine("cannot load a plugin: ") + graft::kSecondCopyAdvice);
}

/// Either flag is enough for the passes, and a pipeline may be registered only once.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, [] {
    graft::registerPasses();
    graft::registerConversionPasses();
  });
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "graft", LLVM_VERSION_STRING,
          [](mlir::DialectRegistry *registry) {
            registry->insert<graft::GraftDialect>();
            registerPassesOnce();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "graft", LLVM_VERSION_STRING, registerPassesOnce};
}
