#include "graft/Runtime/CPU/Backend.h"

#include "Kernels.h"
#include "Matmul/Gemm.h"
#include "OffloadFile.h"
#include "Weights/QuantizedPart.h"

#include "graft/Runtime/KernelRegistry.h"

#include <sys/mman.h>

namespace graft::runtime::cpu {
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

void storeFloats(const Tensor &destination, const ElementReader &read) {
  constexpr int64_t kPieceElements = int64_t{1} << 18;
  int64_t elements = destination.type.staticElements();
  std::vector<float> buffer(std::min(elements, kPieceElements));
  forEachPiece(elements, kPieceElements, [&](int64_t first, int64_t count) {
    Elements piece = Elements(destination) + first;
    float *values = piece.target(buffer.data());
    read(first, std::span(values, count));
    piece.write(values, count);
  });
}

class CpuBackend final : public Backend {
public:
  explicit CpuBackend(int threads) : threads(threads) {}

  Memory allocate(int64_t bytes) override {
    constexpr int64_t kPageBytes = 4096;
    int64_t size = std::max<int64_t>(bytes, 1);
    void *mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
      throw Error("cannot allocate ", bytes, " bytes of memory");
#ifdef MADV_HUGEPAGE
    // Only advice: strided operands miss the TLB less if the system takes it.
    madvise(mapping, size, MADV_HUGEPAGE);
#endif
    Memory memory(static_cast<std::byte *>(mapping),
                  [size](std::byte *start) { munmap(start, size); });
    omp_set_num_threads(threads);
    forEachRow(ceilDiv(size, kPageBytes), /*width=*/16,
               [&](int64_t page) { memory.get()[page * kPageBytes] = std::byte{0}; });
    return memory;
  }

  std::unique_ptr<OffloadedMemory> allocateOffloaded(int64_t bytes,
                                                     const std::string &folder) override {
    return createOffloadFile(bytes, folder);
  }

  Overhead getOverhead() const override {
    constexpr int64_t kStackBytes = int64_t{256} << 10;
    return {.libraryBytes = threads * kStackBytes + plans.allowForLibrary(threads)};
  }

  void copyToDevice(std::byte *destination, std::span<const std::byte> source) override {
    std::copy(source.begin(), source.end(), destination);
  }

  void copyToHost(std::span<std::byte> destination, const std::byte *source) override {
    std::copy_n(source, destination.size(), destination.begin());
  }

  void copyOnDevice(std::byte *destination, const std::byte *source, int64_t bytes) override {
    std::copy_n(source, bytes, destination);
  }

  void store(const Tensor &destination, const ElementReader &read) override {
    const TensorType &type = destination.type;
    requireStorable(type);
    omp_set_num_threads(threads);
    if (isQuantized(type.element))
      storeQuantized(*this, destination, read);
    else
      storeFloats(destination, read);
  }

  std::unique_ptr<Kernel> createKernel(const KernelRequest &request) override {
    // oneDNN plans for the thread count that it finds.
    omp_set_num_threads(threads);
    if (isForeignOp(request.op))
      return createRegisteredKernel(request);
    const auto *found = std::ranges::find(kKernels, request.op, &Registration::op);
    if (found == kKernels.end())
      throw InputError("the CPU has no kernel for '", request.op, "'");
    KernelBuilder builder(request, threads, plans);
    return builder.finish(found->build(builder));
  }

private:
  int threads;
  PlanCache plans;
};

} // namespace

Machine describeMachine() { return {hasBFloat16Matmuls(), simd().name, omp_get_num_procs()}; }

std::vector<std::string_view> kernelNames() {
  std::vector<std::string_view> names(kKernels.size());
  std::ranges::transform(kKernels, names.begin(), &Registration::op);
  std::ranges::copy(listRegisteredKernels(), std::back_inserter(names));
  std::ranges::sort(names);
  return names;
}

std::unique_ptr<Backend> createBackend(int threads) {
  if (threads < 1)
    throw InputError("the thread count must be positive, but is ", threads);
  // A bad GRAFT_SIMD must be reported here, not from inside a task.
  simd();
  // oneDNN's plans count on all of their threads.
  omp_set_dynamic(0);
  return std::make_unique<CpuBackend>(threads);
}

} // namespace graft::runtime::cpu
