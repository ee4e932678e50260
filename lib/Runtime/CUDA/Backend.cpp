#include "Backend.h"

#include "CUDA/Matmul/Gemm.h"
#include "CUDA/Matmul/SkinnyBatch.h"
#include "HostMemory.h"
#include "Kernels.h"
#include "Kernels/AdamW.h"
#include "Kernels/Weights.h"
#include "Replayer.h"
#include "Weights/QuantizedPart.h"

#include "graft/Runtime/KernelRegistry.h"

#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <cstdlib>

namespace graft::runtime::cuda {
namespace {

struct Registration {
  std::string_view op;
  Launch (*build)(KernelBuilder &builder);
};

constexpr auto kKernels = std::to_array<Registration>({
#define GRAFT_KERNEL(Op, name) {name, build##Op},
#include "Operands/Generated/Kernels.inc"
#undef GRAFT_KERNEL
});

/// Marks the launches in its scope for Nsight Systems. Without a profiler it does next to nothing.
class ProfilerRange {
public:
  explicit ProfilerRange(const std::string &name) { nvtxRangePushA(name.c_str()); }
  ProfilerRange(const ProfilerRange &) = delete;
  ProfilerRange &operator=(const ProfilerRange &) = delete;
  ~ProfilerRange() { nvtxRangePop(); }
};

class LaunchedKernel final : public Kernel {
public:
  LaunchedKernel(const KernelRequest &request, Launch launch, int64_t bytes, Context *toSynchronize)
      : name(std::string(request.op).append(" ").append(request.location)),
        launch(std::move(launch)), bytes(bytes), tokenCapacity(request.tokenCapacity),
        toSynchronize(toSynchronize) {}

  int64_t workspaceBytes() const override { return bytes; }

  void run(const Rows &rows, std::byte *workspace) override {
    requireMicroBatch(rows, tokenCapacity);
    const ProfilerRange range(name);
    launch(rows, workspace);
    if (toSynchronize != nullptr)
      toSynchronize->synchronize();
  }

private:
  std::string name;
  Launch launch;
  int64_t bytes, tokenCapacity;
  /// Null unless every kernel is waited for.
  Context *toSynchronize;
};

bool isSynchronous() {
  const char *setting = std::getenv("GRAFT_CUDA_SYNC");
  return setting != nullptr && std::string_view(setting) == "1";
}

class CudaBackend final : public Backend {
public:
  explicit CudaBackend(Context &context)
      : context(context), products(context), skinnyGemms(context) {}
  CudaBackend(const CudaBackend &) = delete;
  CudaBackend &operator=(const CudaBackend &) = delete;
  ~CudaBackend() override {
    context.forget(adamW);
    context.forget(skinnyGemms);
  }

  Memory allocate(int64_t bytes) override {
    DeviceBytes memory = context.allocate(bytes);
    check(cudaMemsetAsync(memory.get(), 0, bytes, context.getStream()), "cudaMemsetAsync");
    return {memory.release(), DeviceBytes::deleter_type()};
  }

  std::unique_ptr<OffloadedMemory> allocateOffloaded(int64_t bytes, const std::string &) override {
    return allocateHostMemory(context, bytes);
  }

  Overhead getOverhead() const override {
    // For the driver's context, and the code of the kernels and of cuBLASLt. They took 550 MiB on
    // an H100.
    constexpr int64_t kLibraryBytes = int64_t{768} << 20;
    return {.ownBytes = context.getOwnBytes(), .libraryBytes = kLibraryBytes};
  }

  std::optional<int64_t> getFreeBytes() const override { return measureMemory().free; }

  /// CUDA cannot tell this process's memory from that of others on the same GPU.
  std::optional<int64_t> getUsedBytes() const override {
    const MemoryUse use = measureMemory();
    return use.total - use.free;
  }

  void synchronize() override { context.synchronize(); }

  void copyToDevice(std::byte *destination, std::span<const std::byte> source) override {
    context.upload(destination, source);
  }

  void copyToHost(std::span<std::byte> destination, const std::byte *source) override {
    context.download(destination, source);
  }

  void copyOnDevice(std::byte *destination, const std::byte *source, int64_t bytes) override {
    if (bytes > 0)
      check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDeviceToDevice,
                            context.getStream()),
            "cudaMemcpyAsync");
  }

  void store(const Tensor &destination, const ElementReader &read) override {
    requireStorable(destination.type);
    if (isQuantized(destination.type.element))
      storeQuantized(*this, destination, read);
    else
      storeFloats(context, destination, read);
  }

  std::unique_ptr<Kernel> createKernel(const KernelRequest &request) override {
    const auto *found = std::ranges::find(kKernels, request.op, &Registration::op);
    if (found == kKernels.end())
      throw InputError("CUDA has no kernel for '", request.op, "'",
                       isForeignOp(request.op)
                           ? ": ops of other dialects run only on the CPU, so set the device to cpu"
                           : "");
    KernelBuilder builder(request, {context, products, adamW, skinnyGemms});
    context.reserveRows(request.tokenCapacity);
    Launch launch = found->build(builder);
    return std::make_unique<LaunchedKernel>(request, std::move(launch), builder.finishReading(),
                                            isSynchronous() ? &context : nullptr);
  }

  std::unique_ptr<Replayer> createReplayer() override {
    return isSynchronous() ? nullptr : createGraphReplayer(context);
  }

private:
  struct MemoryUse {
    size_t free = 0, total = 0;
  };

  static MemoryUse measureMemory() {
    MemoryUse use;
    check(cudaMemGetInfo(&use.free, &use.total), "cudaMemGetInfo");
    return use;
  }

  Context &context;
  MatmulPlans products;
  AdamWBatch adamW;
  SkinnyBatch skinnyGemms;
};

} // namespace

std::unique_ptr<Backend> createBackend(Context &context) {
  return std::make_unique<CudaBackend>(context);
}

std::vector<std::string_view> kernelNames() {
  std::vector<std::string_view> names(kKernels.size());
  std::ranges::transform(kKernels, names.begin(), &Registration::op);
  return names;
}

} // namespace graft::runtime::cuda
