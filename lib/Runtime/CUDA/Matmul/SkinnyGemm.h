// bf16 GEMMs with an adapter's rank as one side of the result. Reading the activations is all their
// cost, and a library's tiles leave most of the GPU idle while it does.

#ifndef GRAFT_LIB_RUNTIME_CUDA_MATMUL_SKINNYGEMM_H
#define GRAFT_LIB_RUNTIME_CUDA_MATMUL_SKINNYGEMM_H

#include "CUDA/Status.h"
#include "SkinnyGemmSplit.h"

#include <span>

namespace graft::runtime::cuda {

inline constexpr int kMaxSkinnyRank = 64;

/// Whether a GEMM of these sizes is skinny, all its rows are made of 16-byte chunks, and the places
/// in its result fit 32 bits.
constexpr bool isSkinny(int64_t rank, int64_t features) {
  constexpr int64_t kMaxWidth = int64_t{1} << 24;
  static_assert(kMaxTokenCapacity <= kMaxWidth);
  return rank <= kMaxSkinnyRank && rank % 8 == 0 && features % 8 == 0 && features <= kMaxWidth;
}

/// Dense bf16 activations, and which way they are summed.
struct SkinnyInput {
  const void *data;
  int tokens, features;
  SkinnyDepth depth;

  static SkinnyInput of(const void *data, int64_t tokens, int64_t features, SkinnyDepth depth) {
    return {data, static_cast<int>(tokens), static_cast<int>(features), depth};
  }

  bool operator==(const SkinnyInput &) const = default;
  SkinnyGemmSplit split() const { return splitSkinnyGemm(depth, tokens, features); }
};

/// What an input is multiplied by, and where that goes.
///
/// | depth    | factor, in bf16  | result                     |
/// |----------|------------------|----------------------------|
/// | features | [features, rank] | [tokens, rank], in bf16    |
/// | tokens   | [tokens, rank]   | [features, rank], in fp32  |
struct SkinnyMatmul {
  const void *factor;
  void *result;
  int rank;
  /// Whether the matrix that has the features is `[rank, features]`.
  bool isRankMajor;
  /// Whether a sum over tokens is added to what the result holds.
  bool accumulates = false;
  float scale = 1;
};

/// One reading of an input, for several matmuls that agree in `isRankMajor`.
struct SkinnySweep {
  /// A matmul takes a strip for each 16 of its rank.
  static constexpr int kStripRank = 16, kMaxStrips = kMaxSkinnyRank / kStripRank;

  struct Strip {
    SkinnyMatmul product;
    int firstRank;
  };

  SkinnyInput input;
  int count = 0;
  Strip strips[kMaxStrips] = {};
};

/// What the sweeps of one launch may take in all.
inline constexpr int kMaxSkinnySweeps = 12;
inline constexpr int kSkinnyCounters = kMaxSkinnySweeps * SkinnyGemmSplit::kMaxSplitBlocks / 2;

/// The floats that a sweep needs for its partial sums, for each strip.
int64_t countPartialSums(const SkinnyInput &input);

/// Runs sweeps side by side in one launch. A matmul's bits do not depend on the others. The
/// `kSkinnyCounters` must be zeros, and are left so.
void launchSkinnySweeps(cudaStream_t stream, std::span<const SkinnySweep> sweeps,
                        float *partialSums, unsigned *counters);

/// Must come before the first launch on a GPU.
void prepareSkinnySweeps();

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_MATMUL_SKINNYGEMM_H
