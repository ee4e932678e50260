#include "KernelBuilder.h"

namespace graft::runtime::cpu {
namespace {

class LaunchedKernel final : public Kernel {
public:
  LaunchedKernel(Launch launch, std::unique_ptr<ThreadAreas> areas, int64_t bytes,
                 int64_t tokenCapacity, int threads)
      : launch(std::move(launch)), areas(std::move(areas)), bytes(bytes),
        tokenCapacity(tokenCapacity), threads(threads) {}

  int64_t workspaceBytes() const override { return bytes; }

  void run(const Rows &rows, std::byte *workspace) override {
    requireMicroBatch(rows, tokenCapacity);
    omp_set_num_threads(threads);
    launch(rows, workspace);
  }

private:
  Launch launch;
  std::unique_ptr<ThreadAreas> areas;
  int64_t bytes, tokenCapacity;
  int threads;
};

} // namespace

std::unique_ptr<Kernel> KernelBuilder::finish(Launch launch) {
  // A core that streams through its area fetches past the end, and would take the lines that the
  // next one is writing.
  constexpr int64_t kGapBytes = 16384;
  if (areaBytes > 0) {
    areas->stride = areaBytes + kGapBytes;
    require(areas->stride < std::numeric_limits<int64_t>::max() / threadCount,
            "the operands are too large");
    areas->start = reserve(areas->stride * threadCount - kGapBytes);
  }
  return std::make_unique<LaunchedKernel>(std::move(launch), std::move(areas), finishReading(),
                                          tokenCapacity(), threadCount);
}

} // namespace graft::runtime::cpu
