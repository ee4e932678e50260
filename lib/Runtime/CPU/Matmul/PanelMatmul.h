// Sums of matmuls, on Graft's own loops.
//
// A tile of the weights that fits the second-level cache is expanded straight into panels, and
// strips of a few tokens are taken past it. The terms of a sum are stacked along the depth, so an
// adapter is a few more steps of its layer's matmul.

#ifndef GRAFT_LIB_RUNTIME_CPU_MATMUL_PANELMATMUL_H
#define GRAFT_LIB_RUNTIME_CPU_MATMUL_PANELMATMUL_H

#include "KernelBuilder.h"
#include "Weight.h"

namespace graft::runtime::cpu {

/// result = scale * (the sum of inputs[i] · weights[i] + bias + addend)
struct SumSpec {
  std::vector<Weight> weights;
  /// May be null.
  Elements bias;
  float scale;
};

struct SumOperands {
  std::span<const Elements> inputs;
  /// The addend may be null, or the result itself. Both have one type.
  Elements addend, result;
};

using PanelMatmul =
    std::function<void(int64_t tokens, std::span<const SumOperands>, std::byte *workspace)>;

/// Whether these loops are known to beat oneDNN here, for inputs of this type.
bool prefersPanels(ElementType inputType);

/// Picks one of the next two. With `groupOffsets`, the sums are alternatives of one shape that
/// share one set of operands: sum i takes the rows from `groupOffsets[i]` up to the next offset.
PanelMatmul planPanelMatmul(KernelBuilder &builder, const std::vector<SumSpec> &specs,
                            int64_t maxTokens, const int32_t *groupOffsets = nullptr);
/// Multiplies in fp32.
PanelMatmul planFloatPanels(KernelBuilder &builder, const std::vector<SumSpec> &specs,
                            int64_t maxTokens, const int32_t *groupOffsets);
/// Multiplies bf16 inputs in pairs.
PanelMatmul planPairPanels(KernelBuilder &builder, const std::vector<SumSpec> &specs,
                           int64_t maxTokens, const int32_t *groupOffsets);

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_MATMUL_PANELMATMUL_H
