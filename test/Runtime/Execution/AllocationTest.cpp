// A step must not allocate. oneDNN does, a little: each call of a matmul builds and frees a few
// small objects. So a matmul may use `new` within a bound, nothing else may, and the heap, which
// also sees `malloc`, must not grow.

#include "JobFixture.h"

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Runtime/Trainer.h"

#include <atomic>
#include <cstdlib>

#include <malloc.h>

namespace {

std::atomic<int64_t> bytesFromNew = 0;

} // namespace

// Not inlined, or GCC takes them for a `new` that is paired with `free`.
[[gnu::noinline]] void *operator new(size_t bytes) {
  bytesFromNew += static_cast<int64_t>(bytes);
  if (void *memory = std::malloc(bytes))
    return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void *memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace graft::runtime::test {
namespace {

constexpr int64_t kMaxBytesForAMatmul = 4096;

/// Takes a matmul's allocations out of the count.
class MatmulKernel : public Kernel {
public:
  explicit MatmulKernel(std::unique_ptr<Kernel> kernel) : kernel(std::move(kernel)) {}

  int64_t workspaceBytes() const override { return kernel->workspaceBytes(); }
  void run(const Rows &rows, std::byte *workspace) override {
    const int64_t before = bytesFromNew;
    kernel->run(rows, workspace);
    EXPECT_LE(bytesFromNew.exchange(before) - before, kMaxBytesForAMatmul);
  }

private:
  std::unique_ptr<Kernel> kernel;
};

class MatmulExemptingBackend : public Backend {
public:
  Memory allocate(int64_t bytes) override { return backend->allocate(bytes); }
  std::unique_ptr<OffloadedMemory> allocateOffloaded(int64_t bytes,
                                                     const std::string &folder) override {
    return backend->allocateOffloaded(bytes, folder);
  }
  void copyToDevice(std::byte *destination, std::span<const std::byte> source) override {
    backend->copyToDevice(destination, source);
  }
  void copyToHost(std::span<std::byte> destination, const std::byte *source) override {
    backend->copyToHost(destination, source);
  }
  void copyOnDevice(std::byte *destination, const std::byte *source, int64_t bytes) override {
    backend->copyOnDevice(destination, source, bytes);
  }
  void store(const Tensor &destination, const ElementReader &read) override {
    backend->store(destination, read);
  }
  std::unique_ptr<Kernel> createKernel(const KernelRequest &request) override {
    std::unique_ptr<Kernel> kernel = backend->createKernel(request);
    if (request.op == "linear" || request.op == "matmul" || request.op.ends_with("weight_grad"))
      return std::make_unique<MatmulKernel>(std::move(kernel));
    return kernel;
  }

private:
  std::unique_ptr<Backend> backend = cpu::createBackend(1);
};

int64_t heapBytesInUse() {
  const auto heap = ::mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

class AllocationTest : public JobFixture {};

TEST_F(AllocationTest, StepsAllocateNothing) {
  for (size_t length = 2; length <= 48; ++length)
    rows.push_back({Ids(length, 1)});
  const Program program = loadEditedProgram();
  const Dataset dataset(writeRows("rows", rows), program);
  MatmulExemptingBackend backend;
  Executor executor(program, backend);
  TrainingOptions options;
  options.maxSteps = 550;
  Trainer trainer(executor, dataset, options);
  const auto train = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      trainer.accumulateGradients();
      trainer.applyGradients();
    }
  };

  const int64_t bytesBefore = bytesFromNew;
  ASSERT_GT(bytesBefore, 0);
  train(50);
  // By now the allocator's own caches, which count as in use, are full.
  const int64_t heapBefore = heapBytesInUse();
  train(500);
  EXPECT_EQ(bytesFromNew, bytesBefore);
  EXPECT_LE(heapBytesInUse(), heapBefore + kMaxBytesForAMatmul);
}

} // namespace
} // namespace graft::runtime::test
