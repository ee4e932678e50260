// bf16 products with an adapter's rank as one side of the result. Reading the wide factor is all
// their cost, and a library's tiles leave most of the GPU idle while it does.

#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_THINPRODUCTS_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_THINPRODUCTS_H

#include "CUDA/Elements.h"
#include "CUDA/KernelBuilder.h"

#include <span>

namespace graft::runtime::cuda {

/// A dense bf16 matrix of `[width, depth]`, or else of `[depth, width]`.
struct ThinFactor {
  const void *data;
  int64_t width;
  bool isWidthMajor;
};

/// result[i * wideStride + j * thinStride] = scale * the sum over k of wide[i, k] * factor[j, k]
struct ThinProduct {
  ThinFactor factor;
  Array result;
  int64_t wideStride, thinStride;
  float scale = 1;
  /// Whether that is added to what the result holds.
  bool accumulates = false;
};

/// Whether a product of these sizes is thin, and all rows are made of whole packs.
bool isThin(int64_t thinWidth, int64_t wideRowLength);

/// Room for the partial sums of any `multiplyThin`.
Scratch<float> reserveThinPartialSums(KernelBuilder &builder);

/// Up to three products of rank 16 read `wide` once. All their factors must be laid out alike, and
/// be depth-major if `wide` is.
void multiplyThin(cudaStream_t stream, const ThinFactor &wide, int64_t depth,
                  std::span<const ThinProduct> products, float *partialSums);

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_THINPRODUCTS_H
