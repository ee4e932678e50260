// How a skinny GEMM is split over thread blocks. It includes nothing of CUDA, so that a performance
// model can use it too.

#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_SKINNYGEMMSPLIT_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_SKINNYGEMMSPLIT_H

#include "graft/Support/Layout.h"

#include <algorithm>

namespace graft::runtime::cuda {

/// Each block computes one tile of the result's wide side, over one part of the depth (split-K).
struct SkinnyGemmSplit {
  static constexpr int kTileWidth = 32;
  /// What a block's warps read at once. A shallower part would leave some of them idle.
  static constexpr int kStepDepth = 1024;
  /// Split-K stops short of a second wave on an H100, where a multiprocessor holds one block. The
  /// actual GPU has no say, since the workspace is planned without one.
  static constexpr int kMaxSplitBlocks = 132;

  int64_t tiles;
  /// The most depth that a part has, rounded up to a multiple of `kStepDepth`.
  int64_t partDepth;
  int64_t parts;

  constexpr int64_t blocks() const { return tiles * parts; }
};

/// For an adapter's first matmul, `wideWidth` is the tokens. For a weight gradient, `depth` is.
constexpr SkinnyGemmSplit splitSkinnyGemm(int64_t wideWidth, int64_t depth) {
  using Split = SkinnyGemmSplit;
  const int64_t tiles = ceilDiv(wideWidth, Split::kTileWidth);
  const int64_t steps = std::max<int64_t>(ceilDiv(depth, Split::kStepDepth), 1);
  const int64_t room = std::max<int64_t>(Split::kMaxSplitBlocks / std::max<int64_t>(tiles, 1), 1);
  const int64_t partSteps = ceilDiv(steps, room);
  return {tiles, partSteps * Split::kStepDepth, ceilDiv(steps, partSteps)};
}

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_SKINNYGEMMSPLIT_H
