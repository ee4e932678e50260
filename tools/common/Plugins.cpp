#include "Plugins.h"

#include "graft/Dialect/Copies.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;

static constexpr StringLiteral kDialectFlag = "load-dialect-plugin";
static constexpr StringLiteral kPassFlag = "load-pass-plugin";

#ifdef GRAFT_WHEEL
static constexpr bool kExportsSymbols = false;
#else
static constexpr bool kExportsSymbols = true;
#endif

static int copiesOfDialect = 0;

void graftNoteCopyOfDialect() { ++copiesOfDialect; }

template <typename Plugin> static llvm::Expected<Plugin> openPlugin(const std::string &path) {
  if (!kExportsSymbols)
    return llvm::createStringError("this Graft is from a wheel, which has no headers and exports "
                                   "no symbols; build Graft from source to use plugins");
  if (path.empty())
    return llvm::createStringError("the path is empty");
  // For a bare name, the loader would search only the system's folders.
  const bool isHere = !StringRef(path).contains('/') && llvm::sys::fs::exists(path);
  llvm::Expected<Plugin> plugin = Plugin::load(isHere ? "./" + path : path);
  if (plugin && copiesOfDialect > 1)
    return llvm::createStringError(graft::kSecondCopyAdvice);
  return plugin;
}

static llvm::Error loadPlugin(StringRef flag, const std::string &path, DialectRegistry &registry) {
  if (flag == kPassFlag) {
    llvm::Expected<PassPlugin> plugin = openPlugin<PassPlugin>(path);
    if (plugin)
      plugin->registerPassRegistryCallbacks();
    return plugin.takeError();
  }
  llvm::Expected<DialectPlugin> plugin = openPlugin<DialectPlugin>(path);
  if (plugin)
    plugin->registerDialectRegistryCallbacks(registry);
  return plugin.takeError();
}

llvm::Error graft::loadPlugins(SmallVectorImpl<const char *> &arguments,
                               DialectRegistry &registry) {
  SmallVector<const char *> others;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const StringRef argument = arguments[index];
    auto [flag, path] = argument.ltrim('-').split('=');
    if (!argument.starts_with("-") || (flag != kDialectFlag && flag != kPassFlag)) {
      others.push_back(arguments[index]);
      continue;
    }
    if (!argument.contains('=') && index + 1 < arguments.size())
      path = arguments[++index];
    if (llvm::Error error = loadPlugin(flag, path.str(), registry))
      return llvm::createStringError("cannot load the plugin '" + path +
                                     "': " + toString(std::move(error)));
  }
  arguments = std::move(others);
  return llvm::Error::success();
}

void graft::describeDialectPlugins() {
  static llvm::cl::list<std::string> option(StringRef(kDialectFlag),
                                            llvm::cl::desc("Load dialects from plugin library"));
}
