// Sums of bf16 matmuls, each in one pass: all terms meet in the same fp32 registers. A library
// would write the result after each term, and for an adapter's that costs far more than the
// matmul.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_MATMULSUMS_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_MATMULSUMS_H

#include "Context.h"
#include "Elements.h"

namespace graft::runtime::cuda::hopper {

/// result = scale * (the terms + bias + addend), for each of `sums`. All matrices are dense.
struct MatmulSums {
  /// What fits in a kernel's parameters.
  static constexpr int kMaxSums = 4, kMaxTerms = 8;

  struct Term {
    const void *input, *weight;
    int64_t depth;
  };
  struct Sum {
    /// How many of `terms` are its own. They follow those of the sum before.
    int terms;
    int64_t columns;
    Array bias;
    /// It may be null, or the result.
    const void *addend;
    void *result;
    float scale;
  };

  /// Whether the weights are `[columns, depth]`.
  bool transposed = false;
  std::vector<Term> terms;
  std::vector<Sum> sums;

  /// Whether the kernel can take it at all.
  bool fits() const;
  /// On an H100. With few tokens, the kernel's large tiles leave much of the GPU idle.
  double estimateSeconds(int64_t tokens, const Context &context) const;
  /// Must come before the first `run`.
  void prepare() const;
  void run(int64_t tokens, Context &context) const;
};

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_MATMULSUMS_H
