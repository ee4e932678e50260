// The two ways in which the fused loss takes supervised tokens through the head.

#ifndef GRAFT_LIB_RUNTIME_CPU_KERNELS_HEADPASS_H
#define GRAFT_LIB_RUNTIME_CPU_KERNELS_HEADPASS_H

#include "RowMeasures.h"

namespace graft::runtime::cpu {

/// Some of the tokens that have a label.
struct SupervisedTokens {
  /// Their places in the micro-batch.
  std::span<const int32_t> places;
  std::span<const int32_t> labels;
  /// What each one's gradients are multiplied by.
  const float *weights;
  TokenOutcome *outcomes;

  int64_t count() const { return std::ssize(places); }
};

struct HeadPass {
  /// It is the same on all tensor-parallel ranks, which make one exchange in each run.
  int64_t maxTokens;
  /// Writes the tokens' outcomes and their inputs' gradients, and adds to the static gradients.
  std::function<void(const SupervisedTokens &, std::byte *workspace)> run;
};

/// Holds all logits of a few tokens.
HeadPass planChunkedHead(KernelBuilder &builder, const FusedLossOperands &op);

/// Whether each class's part in every gradient is known before the sum over all classes is.
bool canStreamHead(const FusedLossOperands &op);
/// Holds a few logits of many tokens.
HeadPass planStreamedHead(KernelBuilder &builder, const FusedLossOperands &op);

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_KERNELS_HEADPASS_H
