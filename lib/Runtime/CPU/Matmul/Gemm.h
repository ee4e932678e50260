// Large matmuls, on oneDNN.

#ifndef GRAFT_LIB_RUNTIME_CPU_MATMUL_GEMM_H
#define GRAFT_LIB_RUNTIME_CPU_MATMUL_GEMM_H

#include "KernelBuilder.h"

#include <compare>

namespace graft::runtime::cpu {

/// Whether the CPU has bf16 instructions that oneDNN will use.
bool hasBFloat16Matmuls();

/// The type that the factors of a matmul of `type` are given to oneDNN in. Values of every float
/// type are exact in fp32, so the choice changes only the order of the sums.
ElementType factorTypeFor(ElementType type);

/// result = lhs · rhs, summed in fp32. Either `rows` or `depth` is `kTokenDim`.
struct GemmShape {
  int64_t rows, columns, depth;
  ElementType factorType, resultType;
  /// The elements from one stored row to the next.
  int64_t lhsStride, rhsStride, resultStride;
  /// Whether memory holds the factor's transpose. Tokens are always stored rows.
  bool lhsTransposed = false, rhsTransposed = false;
  /// Whether the matmul is added to the result.
  bool accumulates = false;

  auto operator<=>(const GemmShape &) const = default;
};

class GemmPlan;

/// Owns oneDNN's primitives, which all kernels of one shape share.
class PlanCache {
public:
  PlanCache();
  ~PlanCache();

  /// `shape` has no token dim.
  const GemmPlan &get(const GemmShape &shape);
  /// The bytes that oneDNN may take for these plans, beyond their scratch.
  int64_t allowForLibrary(int threads) const;

private:
  struct State;
  std::unique_ptr<State> state;
};

/// A matmul that is planned for every token count up to a limit.
class Gemm {
public:
  /// A matmul whose depth is the tokens must accumulate.
  Gemm(PlanCache &plans, const GemmShape &shape, int64_t maxTokens);

  int64_t scratchBytes() const;
  /// Works on `tokens` rounded up to `kTokenAlignment`.
  void run(int64_t tokens, Elements lhs, Elements rhs, Elements result, std::byte *scratch) const;

private:
  struct Piece {
    int64_t tokens;
    const GemmPlan *plan;
  };

  GemmShape shape;
  /// The longest comes first.
  std::vector<Piece> pieces;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_MATMUL_GEMM_H
