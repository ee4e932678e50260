#include "PanelMatmul.h"

#include "Gemm.h"
#include "PairLoops.h"

namespace graft::runtime::cpu {

bool prefersPanels(ElementType inputType) {
  return pairLoopsFor(inputType) ||
         (simd().hasTunedPanels && factorTypeFor(inputType) == ElementType::F32);
}

PanelMatmul planPanelMatmul(KernelBuilder &builder, const std::vector<SumSpec> &specs,
                            int64_t maxTokens, const int32_t *groupOffsets) {
  return pairLoopsFor(specs.front().weights.front().inputType)
             ? planPairPanels(builder, specs, maxTokens, groupOffsets)
             : planFloatPanels(builder, specs, maxTokens, groupOffsets);
}

} // namespace graft::runtime::cpu
