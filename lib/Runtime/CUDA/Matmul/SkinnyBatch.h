#ifndef GRAFT_LIB_RUNTIME_CUDA_MATMUL_SKINNYBATCH_H
#define GRAFT_LIB_RUNTIME_CUDA_MATMUL_SKINNYBATCH_H

#include "CUDA/KernelBuilder.h"
#include "SkinnyGemm.h"

namespace graft::runtime::cuda {

/// Collects consecutive skinny GEMMs, which alone are too short to fill a GPU. Those that do not
/// depend on each other share a launch, and those of one input read it once. So the nine of an
/// attention layer's backward pass take two launches.
class SkinnyBatch final : public DeferredWork {
public:
  explicit SkinnyBatch(Context &context);

  /// It must be the first of a kernel's workspace, so that all kernels of a batch agree on it.
  static Scratch<float> reservePartialSums(KernelBuilder &builder);

  void add(const SkinnyInput &input, const SkinnyMatmul &product, float *partialSums);
  void flush(cudaStream_t stream) override;

private:
  struct Entry {
    SkinnySweep sweep;
    /// Launches go in this order.
    int round;
  };

  Context &context;
  unsigned *counters;
  std::array<Entry, kMaxSkinnySweeps> entries{};
  size_t count = 0;
  float *partialSums = nullptr;
  int64_t usedPartialSums = 0;
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_MATMUL_SKINNYBATCH_H
