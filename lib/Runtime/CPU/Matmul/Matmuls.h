// Matmuls of activations, for the kernels to share. Each function picks an implementation by the
// shape, and reserves its workspace.
//
// Activations must have room for their token count rounded up to `kTokenAlignment`. What those
// padding rows hold never reaches a real row, and they may be written to.

#ifndef GRAFT_LIB_RUNTIME_CPU_MATMUL_MATMULS_H
#define GRAFT_LIB_RUNTIME_CPU_MATMUL_MATMULS_H

#include "KernelBuilder.h"
#include "Weight.h"

namespace graft::runtime::cpu {

/// result = input · weight + bias + addend
struct WeightMatmulSpec {
  Weight weight;
  /// May be null.
  Elements bias;
  bool hasAddend;
  /// The input may come as fp32, though `weight.inputType` is narrower.
  ElementType inputType, resultType;
  int64_t maxTokens;
};

struct WeightMatmulOperands {
  int64_t tokens;
  /// The addend may be null, or the result itself.
  Elements input, addend, result;
};

using WeightMatmul = std::function<void(const WeightMatmulOperands &, std::byte *workspace)>;

/// result = lhsᵀ · rhs, summed over tokens
struct OuterProductSpec {
  ElementType type;
  int64_t lhsWidth, rhsWidth;
  int64_t maxTokens;
};

struct OuterProductOperands {
  int64_t tokens;
  Elements lhs, rhs;
  float *result;
  /// Whether the matmul is added to the result.
  bool accumulates;
};

using OuterProduct = std::function<void(const OuterProductOperands &, std::byte *workspace)>;

WeightMatmul planWeightMatmul(KernelBuilder &builder, const WeightMatmulSpec &spec);
OuterProduct planOuterProduct(KernelBuilder &builder, const OuterProductSpec &spec);

/// Whether one side is as narrow as an adapter's rank.
inline bool isThin(int64_t rows, int64_t columns) {
  constexpr int64_t kMaxNarrow = 32;
  // Beyond this the weight no longer stays in cache.
  constexpr int64_t kMaxElements = int64_t{1} << 20;
  return std::min(rows, columns) <= kMaxNarrow && rows * columns <= kMaxElements;
}

/// These return nothing unless the matrix is skinny.
WeightMatmul planSkinnyWeightMatmul(KernelBuilder &builder, const WeightMatmulSpec &spec);
OuterProduct planSkinnyOuterProduct(KernelBuilder &builder, const OuterProductSpec &spec);

/// Sets `count` rows of `sums`, from the token `first` on, to the bias plus the addend.
void startSums(const WeightMatmulSpec &spec, Elements addend, int64_t first, int64_t count,
               Elements sums);

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_MATMUL_MATMULS_H
