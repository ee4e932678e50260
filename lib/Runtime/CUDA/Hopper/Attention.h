// Attention for compute capability 9.0. Results have other bits than those of the portable kernels.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_ATTENTION_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_ATTENTION_H

#include "CUDA/Attention/AttentionProblem.h"

namespace graft::runtime::cuda::hopper {

using attention::AttentionLaunch;

inline bool takes(const attention::Problem &problem, const Context &context) {
  const bool isPlain = problem.key.size == problem.value.size && problem.chunk == 0 &&
                       problem.bias == nullptr && !problem.sinks;
  // The scale goes in after the mask and the maxima, so it must keep the scores' order.
  return context.getHopperKernels().attention != HopperUse::Never && isPlain &&
         problem.onTensorCores && problem.movesChunks && problem.headSize <= 128 &&
         problem.cap == 0 && !problem.dropout.isOn() &&
         problem.dotFactor >= std::numeric_limits<float>::min();
}

AttentionLaunch prepareAttention(Context &context, int headSize);
AttentionLaunch prepareQueryGradient(Context &context, int headSize);
AttentionLaunch prepareKeyGradients(Context &context, int headSize);

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_ATTENTION_H
