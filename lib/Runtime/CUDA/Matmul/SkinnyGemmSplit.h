// How a skinny GEMM is split over thread blocks. It includes nothing of CUDA, so that a performance
// model can use it too.

#ifndef GRAFT_LIB_RUNTIME_CUDA_MATMUL_SKINNYGEMMSPLIT_H
#define GRAFT_LIB_RUNTIME_CUDA_MATMUL_SKINNYGEMMSPLIT_H

#include "graft/Support/Layout.h"

#include <algorithm>

namespace graft::runtime::cuda {

/// What a skinny GEMM sums over: an adapter's first half its features, and a weight gradient its
/// tokens.
enum class SkinnyDepth : uint8_t { Features, Tokens };

/// Each block computes one tile of the result's wide side, over one part of the depth (split-K).
struct SkinnyGemmSplit {
  /// What a block takes of the activations in one step, either way.
  static constexpr int kStepTokens = 64, kStepFeatures = 128;
  /// Two for each multiprocessor of an H100. The actual GPU has no say, since the workspace is
  /// planned without one.
  static constexpr int kMaxSplitBlocks = 264;
  /// Beyond these, adding the partial sums takes longer than the split saves.
  static constexpr int kMinPartSteps = 4, kMaxParts = 16;

  int64_t tiles, parts;
  /// Of all parts but the last.
  int64_t partSteps;

  constexpr int64_t blocks() const { return tiles * parts; }
};

constexpr SkinnyGemmSplit splitSkinnyGemm(SkinnyDepth depth, int64_t tokens, int64_t features) {
  using Split = SkinnyGemmSplit;
  const int64_t tokenSteps = ceilDiv(tokens, Split::kStepTokens);
  const int64_t featureSteps = ceilDiv(features, Split::kStepFeatures);
  const int64_t tiles = depth == SkinnyDepth::Features ? tokenSteps : featureSteps;
  const int64_t steps =
      std::max<int64_t>(depth == SkinnyDepth::Features ? featureSteps : tokenSteps, 1);
  const int64_t room =
      std::min(Split::kMaxSplitBlocks / std::max<int64_t>(tiles, 1), steps / Split::kMinPartSteps);
  const int64_t partSteps = ceilDiv(steps, std::clamp<int64_t>(room, 1, Split::kMaxParts));
  return {tiles, ceilDiv(steps, partSteps), partSteps};
}

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_MATMUL_SKINNYGEMMSPLIT_H
