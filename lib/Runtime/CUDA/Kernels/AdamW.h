#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_ADAMW_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_ADAMW_H

#include "CUDA/Context.h"
#include "Operands/Ops.h"
#include "TensorTable.h"

namespace graft::runtime::cuda {

/// Collects consecutive `adamw` instructions, so that hundreds of small adapters take a few
/// launches.
class AdamWBatch final : public DeferredWork {
public:
  /// What the instructions of one launch have in common.
  struct Settings {
    const float *learningRate;
    const int32_t *counter;
    const float *factor;
    double beta1, beta2, epsilon;

    bool operator==(const Settings &) const = default;
  };

  struct Entry {
    float *parameter, *gradient, *average, *squareAverage;
    float weightDecay;
  };

  void add(Context &context, const ops::AdamW &op);
  void flush(cudaStream_t stream) override;

private:
  Settings settings{};
  TensorTable<Entry> table;
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_ADAMW_H
