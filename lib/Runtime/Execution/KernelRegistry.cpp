#include "graft/Runtime/KernelRegistry.h"

#include "IO/ErrorPlace.h"

#include <nlohmann/json.hpp>

#include <filesystem>
#include <map>
#include <mutex>

#include <dlfcn.h>

namespace graft::runtime {
namespace {

using KernelFactory = decltype(CpuKernelDefinition::create);

struct KernelRegistry {
  std::mutex mutex;
  std::map<std::string, KernelFactory, std::less<>> factories;
};

KernelRegistry &getKernelRegistry() {
  static KernelRegistry registry;
  return registry;
}

KernelFactory findKernelFactory(std::string_view op) {
  auto &[mutex, factories] = getKernelRegistry();
  const std::scoped_lock lock(mutex);
  const auto found = factories.find(op);
  return found != factories.end() ? found->second : nullptr;
}

const KernelLibrary &openKernelLibrary(const std::string &path) {
  if (path.empty())
    throw InputError("the path is empty");
  // For a bare name, dlopen would search the system's folders, and not the current one.
  void *handle = ::dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr)
    throw InputError(::dlerror());
  void *entry = ::dlsym(handle, "graftKernelLibrary");
  const KernelLibrary *library =
      entry != nullptr ? reinterpret_cast<decltype(&graftKernelLibrary)>(entry)() : nullptr;
  if (library == nullptr)
    throw InputError("it has no graftKernelLibrary");
  if (library->version != kKernelLibraryVersion)
    throw InputError("it has version ", library->version, " of the kernels' interface, and not ",
                     kKernelLibraryVersion, "; build it again against this Graft");
  return *library;
}

} // namespace

void registerCpuKernel(const CpuKernelDefinition &definition) {
  if (!isForeignOp(definition.op) || definition.create == nullptr)
    throw InputError("a kernel for '", definition.op,
                     "' needs a function, and a name of the form DIALECT.OP");
  auto &[mutex, factories] = getKernelRegistry();
  const std::scoped_lock lock(mutex);
  if (factories.emplace(definition.op, definition.create).first->second != definition.create)
    throw InputError("'", definition.op, "' has a kernel already");
}

void loadKernelLibrary(const std::string &path) {
  try {
    std::ranges::for_each(openKernelLibrary(path).cpuKernels, registerCpuKernel);
  } catch (...) {
    rethrowAt("cannot load the kernels '", path, "'");
  }
}

std::vector<std::string_view> listRegisteredKernels() {
  auto &[mutex, factories] = getKernelRegistry();
  const std::scoped_lock lock(mutex);
  std::vector<std::string_view> names;
  names.reserve(factories.size());
  for (const auto &entry : factories)
    names.emplace_back(entry.first);
  return names;
}

std::unique_ptr<Kernel> createRegisteredKernel(const KernelRequest &request) {
  const KernelFactory create = findKernelFactory(request.op);
  if (create == nullptr)
    throw InputError("no kernel is registered for '", request.op,
                     "'; name its library with --load-kernels");
  try {
    if (std::unique_ptr<Kernel> kernel = create(request))
      return kernel;
  } catch (const nlohmann::json::exception &error) {
    throw InputError("its kernel cannot read its attributes: ", error.what());
  }
  throw Error("the function that was registered for '", request.op, "' gave no kernel");
}

} // namespace graft::runtime
