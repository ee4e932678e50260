#include "Kernels.h"

namespace graft::runtime::cuda {

Launch buildTopK(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }
Launch buildGather(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }
Launch buildScatter(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }
Launch buildSortChoices(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }
Launch buildDispatch(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }
Launch buildCombine(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }
Launch buildCombineWeightsGrad(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }
Launch buildGroupedMatmul(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }
Launch buildGroupedWeightGrad(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }
Launch buildAccumulateGroupedWeightGrad(KernelBuilder &builder) {
  builder.refuse("it has no CUDA kernel");
}
Launch buildGroupedSum(KernelBuilder &builder) { builder.refuse("it has no CUDA kernel"); }

} // namespace graft::runtime::cuda
