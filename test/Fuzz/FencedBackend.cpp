#include "FencedBackend.h"

#include "Fuzzer.h"

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Support/Layout.h"

#include <cstring>

// Linting needs no sanitizer's headers.
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

namespace graft::runtime::fuzz {
namespace {

using Region = std::span<std::byte>;
using Regions = std::list<Region>;

constexpr std::align_val_t kAlignment{kBufferAlignment};

bool isInAny(Region inner, const Regions &regions) {
  return inner.empty() || std::ranges::any_of(regions, [&](Region outer) {
           return inner.data() >= outer.data() &&
                  inner.data() + inner.size() <= outer.data() + outer.size();
         });
}

void unpoison(const Regions &regions) {
  for (const Region region : regions)
    ASAN_UNPOISON_MEMORY_REGION(region.data(), region.size());
}

class FencedKernel final : public Kernel {
public:
  FencedKernel(std::unique_ptr<Kernel> kernel, const KernelRequest &request,
               const Regions &allocations)
      : kernel(std::move(kernel)), allocations(allocations) {
    const auto add = [&](const Tensor &tensor) {
      operands.emplace_back(tensor.data, tensor.type.bytes(request.tokenCapacity));
      require(isInAny(operands.back(), allocations), "an operand is in an arena");
    };
    for (const std::optional<Tensor> &input : request.inputs)
      if (input)
        add(*input);
    std::ranges::for_each(request.outputs, add);
  }

  int64_t workspaceBytes() const override { return kernel->workspaceBytes(); }

  void run(const Rows &rows, std::byte *workspace) override {
    for (const Region region : allocations)
      ASAN_POISON_MEMORY_REGION(region.data(), region.size());
    unpoison(operands);
    ASAN_UNPOISON_MEMORY_REGION(workspace, workspaceBytes());
    try {
      kernel->run(rows, workspace);
    } catch (...) {
      unpoison(allocations);
      throw;
    }
    unpoison(allocations);
  }

private:
  std::unique_ptr<Kernel> kernel;
  const Regions &allocations;
  Regions operands;
};

void requireSmall(int64_t bytes) {
  if (bytes > FencedBackend::kMaxBytes)
    throw Error("cannot allocate ", bytes, " bytes");
}

} // namespace

FencedBackend::FencedBackend(int threads) : backend(cpu::createBackend(threads)) {}

Backend::Memory FencedBackend::allocate(int64_t bytes) {
  requireSmall(bytes);
  auto *start = static_cast<std::byte *>(::operator new(bytes, kAlignment));
  std::memset(start, 0, bytes);
  const auto entry = allocations.emplace(allocations.end(), start, bytes);
  return {start, [this, entry](std::byte *memory) {
            allocations.erase(entry);
            ::operator delete(memory, kAlignment);
          }};
}

std::unique_ptr<OffloadedMemory> FencedBackend::allocateOffloaded(int64_t bytes,
                                                                  const std::string &) {
  requireSmall(bytes);
  return backend->allocateOffloaded(bytes, getScratchFolder());
}

void FencedBackend::copyToDevice(std::byte *destination, std::span<const std::byte> source) {
  require(isInAny({destination, source.size()}, allocations), "a copy ends in an arena");
  backend->copyToDevice(destination, source);
}

void FencedBackend::copyToHost(std::span<std::byte> destination, const std::byte *source) {
  backend->copyToHost(destination, source);
}

void FencedBackend::copyOnDevice(std::byte *destination, const std::byte *source, int64_t bytes) {
  require(isInAny(Region(destination, bytes), allocations), "a copy ends in an arena");
  backend->copyOnDevice(destination, source, bytes);
}

void FencedBackend::store(const Tensor &destination, const ElementReader &read) {
  backend->store(destination, read);
}

std::unique_ptr<Kernel> FencedBackend::createKernel(const KernelRequest &request) {
  return std::make_unique<FencedKernel>(backend->createKernel(request), request, allocations);
}

void FencedBackend::scribble(uint32_t mask) {
  // A prime, so that buffers differ.
  std::array<uint32_t, 251> words;
  std::ranges::generate(words, [&, engine = std::minstd_rand(mask)]() mutable {
    return static_cast<uint32_t>(engine() * engine() >> 16) & mask;
  });
  for (const Region region : allocations)
    for (size_t first = 0; first < region.size(); first += sizeof words)
      std::memcpy(&region[first], words.data(), std::min(sizeof words, region.size() - first));
}

} // namespace graft::runtime::fuzz
