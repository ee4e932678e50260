// The statistics of Graft's passes. docs/guide/graft-opt.md lists them.

#ifndef GRAFT_LIB_TRANSFORMS_UTILS_COUNTING_H
#define GRAFT_LIB_TRANSFORMS_UTILS_COUNTING_H

#include "graft/Transforms/Statistics.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/ScopeExit.h"

namespace graft {

namespace statistics {
inline constexpr Statistic kLinearsAdapted{"linears-adapted", "Linears that got an adapter"};
inline constexpr Statistic kEmbeddingsAdapted{"embeddings-adapted",
                                              "Embeddings that got an adapter"};
inline constexpr Statistic kElementsTrained{"elements-trained",
                                            "Elements of the parameters that get a gradient"};
inline constexpr Statistic kWeightsQuantized{"weights-quantized",
                                             "Weights that are stored in fewer bits"};
inline constexpr Statistic kBytesQuantized{"bytes-quantized",
                                           "Their size before, in their float types"};
inline constexpr Statistic kBytesPacked{"bytes-packed", "Their size now, with their scales"};
inline constexpr Statistic kLossesFused{"losses-fused", "Losses that were joined with their head"};
inline constexpr Statistic kLossesLeft{"losses-left", "Losses that still need all logits"};
inline constexpr Statistic kOpsPruned{"ops-pruned", "Ops that run only on the supervised tokens"};
inline constexpr Statistic kPrimitivesLeft{"primitives-left", "Primitives that no pattern claimed"};
inline constexpr Statistic kValuesSaved{"values-saved", "Values that @forward keeps for @backward"};
inline constexpr Statistic kParametersSplit{"parameters-split",
                                            "Parameters that tensor-parallel ranks divide"};
inline constexpr Statistic kReshardsPlaced{"reshards-placed", "Changes of sharding"};
inline constexpr Statistic kBlocksRecomputed{"blocks-recomputed",
                                             "Blocks that @backward computes again"};
inline constexpr Statistic kInputsRebuilt{"inputs-rebuilt", "Inputs of linears that are not saved"};
inline constexpr Statistic kCollectivesPlaced{"collectives-placed",
                                              "Collectives in the ranks' functions"};
inline constexpr Statistic kAdditionsFused{"additions-fused",
                                           "Additions that became part of another op"};
inline constexpr Statistic kMatmulsJoined{"matmuls-joined",
                                          "Matmuls that run together with another"};
inline constexpr Statistic kBlocksTiled{"blocks-tiled", "Loops over tiles of a feed-forward block"};
inline constexpr Statistic kAccumulationsFused{"accumulations-fused",
                                               "Weight gradients that are added as they are made"};
inline constexpr Statistic kValuesOffloaded{"values-offloaded",
                                            "Saved values that leave the device"};
inline constexpr Statistic kWeightsOffloaded{"weights-offloaded",
                                             "Weights that are kept off the device"};
inline constexpr Statistic kStateBytes{"state-bytes", "The largest state arena of any rank"};
inline constexpr Statistic kActivationBytes{"activation-bytes",
                                            "The largest activation arena of any rank"};
} // namespace statistics

/// Counts the `Op`s that `root` gains while the result lives.
template <typename Op>
[[nodiscard]] auto countNewOps(llvm::StringRef pass, const Statistic &statistic,
                               mlir::Operation *root) {
  auto countOps = [root] {
    int64_t count = 0;
    if (areStatisticsWanted())
      root->walk([&](Op) { ++count; });
    return count;
  };
  return llvm::scope_exit(
      [=, before = countOps()] { addToStatistic(pass, statistic, countOps() - before); });
}

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_UTILS_COUNTING_H
