// CPU kernels for the ops of other dialects. See docs/guide/plugins.md.

#ifndef GRAFT_RUNTIME_KERNELREGISTRY_H
#define GRAFT_RUNTIME_KERNELREGISTRY_H

#include "graft/Runtime/Backend.h"

namespace graft::runtime {

struct CpuKernelDefinition {
  /// With its dialect, as in `own.swiglu`.
  std::string_view op;
  /// Throws `InputError` for operands or attributes that it can't take. It must not read or write
  /// the operands, since a plan gives it addresses with no memory behind them.
  std::unique_ptr<Kernel> (*create)(const KernelRequest &request);
};

/// Gives the kernel to every CPU back end of the process. Throws `InputError` if the op's name has
/// no dialect, or if the op has another kernel already.
void registerCpuKernel(const CpuKernelDefinition &definition);

/// Raise it with any change to these structs, or to `Kernel`, `KernelRequest`, `Rows` or `Tensor`.
inline constexpr int kKernelLibraryVersion = 1;

/// What `graftKernelLibrary` returns.
struct KernelLibrary {
  int version = kKernelLibraryVersion;
  std::span<const CpuKernelDefinition> cpuKernels;
};

/// Registers the kernels of a shared library, which stays loaded. That runs its code, so `path`
/// must come from the user. Throws `InputError`.
void loadKernelLibrary(const std::string &path);

/// Whether an instruction's `op` is of another dialect than Graft's.
inline bool isForeignOp(std::string_view op) { return op.find('.') != std::string_view::npos; }

/// The ops that have been registered, sorted.
std::vector<std::string_view> listRegisteredKernels();

/// Throws `InputError` if the op has not been registered, or if its kernel refuses the request.
std::unique_ptr<Kernel> createRegisteredKernel(const KernelRequest &request);

} // namespace graft::runtime

/// The one symbol that a library of kernels must define.
extern "C" [[gnu::visibility("default")]] const graft::runtime::KernelLibrary *graftKernelLibrary();

#endif // GRAFT_RUNTIME_KERNELREGISTRY_H
