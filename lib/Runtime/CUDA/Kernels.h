// A function for each instruction. It reads the operands, reserves workspace, and returns what to
// run. The dialect's ODS files give the mathematics.

#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_H

#include "KernelBuilder.h"

namespace graft::runtime::cuda {

Launch buildAdd(KernelBuilder &builder);
Launch buildSub(KernelBuilder &builder);
Launch buildMul(KernelBuilder &builder);
Launch buildDiv(KernelBuilder &builder);
Launch buildPow(KernelBuilder &builder);
Launch buildUnary(KernelBuilder &builder);
Launch buildUnaryGrad(KernelBuilder &builder);
Launch buildGated(KernelBuilder &builder);
Launch buildGatedGrad(KernelBuilder &builder);
Launch buildDropout(KernelBuilder &builder);
Launch buildAccumulate(KernelBuilder &builder);

Launch buildCast(KernelBuilder &builder);
Launch buildWrite(KernelBuilder &builder);
Launch buildClear(KernelBuilder &builder);
Launch buildTranspose(KernelBuilder &builder);
Launch buildSlice(KernelBuilder &builder);
Launch buildPad(KernelBuilder &builder);
Launch buildConcat(KernelBuilder &builder);
Launch buildBroadcast(KernelBuilder &builder);

Launch buildSelectTokens(KernelBuilder &builder);
Launch buildSpreadTokens(KernelBuilder &builder);

Launch buildSum(KernelBuilder &builder);
Launch buildMean(KernelBuilder &builder);

Launch buildLinear(KernelBuilder &builder);
Launch buildMatmul(KernelBuilder &builder);
Launch buildJointProduct(KernelBuilder &builder);
Launch buildWeightGrad(KernelBuilder &builder);
Launch buildAccumulateWeightGrad(KernelBuilder &builder);
Launch buildSquaredNorms(KernelBuilder &builder);

Launch buildQuantize(KernelBuilder &builder);
Launch buildDequantize(KernelBuilder &builder);

Launch buildEmbedding(KernelBuilder &builder);
Launch buildEmbeddingGrad(KernelBuilder &builder);

Launch buildRmsNorm(KernelBuilder &builder);
Launch buildLayerNorm(KernelBuilder &builder);
Launch buildRmsNormGrad(KernelBuilder &builder);
Launch buildLayerNormGrad(KernelBuilder &builder);

Launch buildRotaryTable(KernelBuilder &builder);
Launch buildRope(KernelBuilder &builder);

Launch buildAttention(KernelBuilder &builder);
Launch buildAttentionGrad(KernelBuilder &builder);

Launch buildCrossEntropy(KernelBuilder &builder);
Launch buildCrossEntropyGrad(KernelBuilder &builder);
Launch buildLinearCrossEntropy(KernelBuilder &builder);

Launch buildGlobalNorm(KernelBuilder &builder);
Launch buildClipFactor(KernelBuilder &builder);
Launch buildAdamW(KernelBuilder &builder);

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_H
