// Weights on their way in, and on their way to a matmul.

#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_WEIGHTS_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_WEIGHTS_H

#include "CUDA/KernelBuilder.h"

namespace graft::runtime::cuda {

class Array;

/// Streams a tensor to the device, which converts each piece while the host reads the next.
void storeFloats(Context &context, const Tensor &destination, const ElementReader &read);

/// `levels` are those of `MatmulPlans`.
void dequantizeInto(Context &context, const float *levels, const Tensor &packed, Array result);

/// A stored matrix as a factor of a matmul: dequantized or rounded to the other factor's type.
class WeightFactor {
public:
  WeightFactor(KernelBuilder &builder, const Operand &weight, ElementType type);
  /// Always makes a copy, at `place`, which starts at a whole pack.
  WeightFactor(KernelBuilder &builder, const Operand &weight, ElementType type,
               Scratch<std::byte> place);

  /// The weight itself, or else a copy that it makes in the workspace.
  const void *expand(std::byte *workspace) const;

private:
  Context *context;
  const float *levels;
  Operand weight;
  ElementType type;
  std::optional<Scratch<std::byte>> copy;
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_WEIGHTS_H
