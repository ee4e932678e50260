// Matmuls on cuBLASLt, in row-major terms.

#ifndef GRAFT_LIB_RUNTIME_CUDA_MATMUL_GEMM_H
#define GRAFT_LIB_RUNTIME_CUDA_MATMUL_GEMM_H

#include "CUDA/KernelBuilder.h"

#include <map>

struct cublasLtContext;

namespace graft::runtime::cuda {

/// What a matmul of two row-major matrices is, apart from its token count.
struct GemmSpec {
  enum class Form : uint8_t {
    /// [tokens, depth] · [columns, depth]ᵀ
    Linear,
    /// [tokens, depth] · [depth, columns]
    Matmul,
    /// [tokens, depth]ᵀ · [tokens, columns]
    Outer,
  };

  Form form;
  ElementType factorType;
  /// That of the factors, or fp32. A bias and an addend have it too.
  ElementType resultType;
  int64_t depth, columns;
  /// The elements from one row to the next, of the left factor and of the result.
  int64_t lhsStride, resultStride;
  bool hasBias = false;
  /// That of the addend, which must then be given. Zero if it is the result's.
  int64_t addendStride = 0;

  auto operator<=>(const GemmSpec &) const = default;
};

/// All are aligned as buffers are.
struct GemmArguments {
  const void *lhs;
  const void *rhs;
  void *result;
  /// It may be the result.
  const void *addend = nullptr;
  const void *bias = nullptr;
};

class GemmPlan;

/// Runs on the token count rounded up to `kTokenAlignment`, so that few heuristics are needed. For
/// an `Outer` product, the rows of both factors up to there must be zeros.
class Gemm {
public:
  Gemm() = default;
  Gemm(KernelBuilder &builder, const GemmSpec &spec, int64_t maxTokens, Scratch<std::byte> scratch);

  /// The workspace that any number of one kernel's matmuls can share.
  static Scratch<std::byte> reserveScratch(KernelBuilder &builder);

  /// `tokens` must be positive.
  void run(int64_t tokens, const GemmArguments &arguments, std::byte *workspace) const;

private:
  Context *context = nullptr;
  GemmPlan *plan = nullptr;
  Scratch<std::byte> scratch;
};

/// Where a format's table starts in `MatmulPlans::getLevels()`.
constexpr int64_t offsetOfTable(int formatIndex) {
  return 256 + int64_t{formatIndex} * kTableCodes;
}

/// What a back end's matmuls share: cuBLASLt's handle, and a plan for each kind of matmul.
class MatmulPlans {
public:
  explicit MatmulPlans(Context &context);
  MatmulPlans(const MatmulPlans &) = delete;
  MatmulPlans &operator=(const MatmulPlans &) = delete;
  ~MatmulPlans();

  GemmPlan &find(const GemmSpec &spec);
  /// In device memory: `scaleLevels()`, and then the table of each of `kFormats`.
  const float *getLevels() const { return reinterpret_cast<const float *>(levels); }

private:
  cublasLtContext *handle = nullptr;
  std::map<GemmSpec, std::unique_ptr<GemmPlan>> plans;
  const std::byte *levels = nullptr;
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_MATMUL_GEMM_H
