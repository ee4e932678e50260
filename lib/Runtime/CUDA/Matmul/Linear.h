#ifndef GRAFT_LIB_RUNTIME_CUDA_MATMUL_LINEAR_H
#define GRAFT_LIB_RUNTIME_CUDA_MATMUL_LINEAR_H

#include "Gemm.h"

namespace graft::runtime::cuda {

/// A `Gemm` with a bias of any type, or none. cuBLASLt takes only one of the result's type, and may
/// round before it adds it. So unless both are fp32, the matmul is left in fp32 and a second
/// kernel finishes it.
class BiasedGemm {
public:
  BiasedGemm(KernelBuilder &builder, GemmSpec spec, const Operand &bias, int64_t maxTokens,
             Scratch<std::byte> gemmScratch);

  void run(int64_t tokens, GemmArguments arguments, std::byte *workspace) const;

private:
  Context *context;
  GemmSpec spec;
  Operand bias;
  Gemm gemm;
  std::optional<Scratch<float>> unrounded;
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_MATMUL_LINEAR_H
