// cuBLASLt is column-major, so it computes the transpose: its A is our right factor, and its B our
// left one.

#include "Gemm.h"

#include "graft/Runtime/NestedScales.h"

#include <cublasLt.h>

namespace graft::runtime::cuda {
namespace {

/// What NVIDIA recommends for Hopper, and more than earlier GPUs need.
constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;

using Layout = Owner<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

void checkLt(cublasStatus_t status, const char *call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(call, " failed: ", cublasLtGetStatusString(status));
}

cudaDataType_t dataTypeOf(ElementType type) {
  if (type == ElementType::F32)
    return CUDA_R_32F;
  return type == ElementType::BF16 ? CUDA_R_16BF : CUDA_R_16F;
}

/// Of a row-major matrix.
Layout createLayout(ElementType type, int64_t rows, int64_t columns, int64_t stride) {
  cublasLtMatrixLayout_t layout = nullptr;
  checkLt(cublasLtMatrixLayoutCreate(&layout, dataTypeOf(type), columns, rows, stride),
          "cublasLtMatrixLayoutCreate");
  return Layout(layout);
}

void setRows(const Layout &layout, uint64_t rows) {
  checkLt(cublasLtMatrixLayoutSetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_COLS, &rows,
                                           sizeof(rows)),
          "cublasLtMatrixLayoutSetAttribute");
}

} // namespace

class GemmPlan {
public:
  GemmPlan(cublasLtHandle_t handle, const GemmSpec &spec);

  void reserve(int64_t maxTokens) {
    algorithms.resize(std::max<size_t>(algorithms.size(), ceilDiv(maxTokens, kTokenAlignment) + 1));
  }
  void run(int64_t tokens, const GemmArguments &arguments, std::byte *workspace,
           cudaStream_t stream);

private:
  template <typename T> void set(cublasLtMatmulDescAttributes_t attribute, const T &value) {
    checkLt(cublasLtMatmulDescSetAttribute(description.get(), attribute,
                                           static_cast<const void *>(&value), sizeof(T)),
            "cublasLtMatmulDescSetAttribute");
  }
  template <typename T> void prefer(cublasLtMatmulPreferenceAttributes_t attribute, T value) {
    checkLt(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof(T)),
            "cublasLtMatmulPreferenceSetAttribute");
  }
  cublasLtMatmulAlgo_t chooseAlgorithm(int64_t tokens) const;

  cublasLtHandle_t handle;
  GemmSpec spec;
  Owner<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description;
  Owner<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
  Layout lhs, rhs, addend, result;
  /// For each multiple of `kTokenAlignment` that has been met. Heuristics are not timings, so every
  /// run chooses the same.
  std::vector<std::optional<cublasLtMatmulAlgo_t>> algorithms;
};

GemmPlan::GemmPlan(cublasLtHandle_t handle, const GemmSpec &spec) : handle(handle), spec(spec) {
  using enum GemmSpec::Form;
  cublasLtMatmulDesc_t created = nullptr;
  checkLt(cublasLtMatmulDescCreate(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F),
          "cublasLtMatmulDescCreate");
  description.reset(created);
  set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, spec.form == Linear ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, spec.form == Outer ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (spec.hasBias)
    set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);

  cublasLtMatmulPreference_t preferred = nullptr;
  checkLt(cublasLtMatmulPreferenceCreate(&preferred), "cublasLtMatmulPreferenceCreate");
  preference.reset(preferred);
  prefer<uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  // Other schemes round a split sum's parts to the result's type.
  prefer<uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                   CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);

  lhs = createLayout(spec.factorType, kTokenAlignment, spec.depth, spec.lhsStride);
  rhs = spec.form == Linear ? createLayout(spec.factorType, spec.columns, spec.depth, spec.depth)
                            : createLayout(spec.factorType, spec.depth, spec.columns, spec.columns);
  result = createLayout(spec.resultType, spec.depth, spec.columns, spec.resultStride);
  addend = createLayout(spec.resultType, spec.depth, spec.columns,
                        spec.addendStride != 0 ? spec.addendStride : spec.resultStride);
}

cublasLtMatmulAlgo_t GemmPlan::chooseAlgorithm(int64_t tokens) const {
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  checkLt(cublasLtMatmulAlgoGetHeuristic(handle, description.get(), rhs.get(), lhs.get(),
                                         addend.get(), result.get(), preference.get(), 1, &best,
                                         &found),
          "cublasLtMatmulAlgoGetHeuristic");
  if (found == 0 || best.state != CUBLAS_STATUS_SUCCESS)
    throw Error("cuBLASLt has no algorithm for ", tokens, " tokens by ", spec.depth, " by ",
                spec.columns, " in ", nameOf(spec.factorType));
  return best.algo;
}

void GemmPlan::run(int64_t tokens, const GemmArguments &arguments, std::byte *workspace,
                   cudaStream_t stream) {
  const int64_t rows = roundUp(tokens, kTokenAlignment);
  setRows(lhs, rows);
  if (spec.form == GemmSpec::Form::Outer) {
    setRows(rhs, rows);
  } else {
    setRows(addend, rows);
    setRows(result, rows);
  }
  if (spec.hasBias)
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, arguments.bias);
  std::optional<cublasLtMatmulAlgo_t> &algorithm = algorithms[rows / kTokenAlignment];
  if (!algorithm)
    algorithm = chooseAlgorithm(rows);

  const float alpha = 1;
  const float beta = arguments.addend != nullptr ? 1 : 0;
  const void *start = arguments.addend != nullptr ? arguments.addend : arguments.result;
  checkLt(cublasLtMatmul(handle, description.get(), &alpha, arguments.rhs, rhs.get(), arguments.lhs,
                         lhs.get(), &beta, start, addend.get(), arguments.result, result.get(),
                         &*algorithm, workspace, kWorkspaceBytes, stream),
          "cublasLtMatmul");
}

Gemm::Gemm(KernelBuilder &builder, const GemmSpec &spec, int64_t maxTokens,
           Scratch<std::byte> scratch)
    : context(&builder.context()), scratch(scratch) {
  if (!context->hasDevice())
    return;
  plan = &builder.products().find(spec);
  plan->reserve(maxTokens);
}

Scratch<std::byte> Gemm::reserveScratch(KernelBuilder &builder) {
  return builder.scratch<std::byte>(kWorkspaceBytes);
}

void Gemm::run(int64_t tokens, const GemmArguments &arguments, std::byte *workspace) const {
  plan->run(tokens, arguments, scratch.in(workspace), context->getStream());
}

MatmulPlans::MatmulPlans(Context &context) {
  std::vector<float> all(scaleLevels().begin(), scaleLevels().end());
  for (const Format &format : kFormats)
    all.insert(all.end(), std::begin(format.levels), std::end(format.levels));
  levels = context.uploadConstant(std::as_bytes(std::span(all)));
  if (context.hasDevice())
    checkLt(cublasLtCreate(&handle), "cublasLtCreate");
}

MatmulPlans::~MatmulPlans() {
  plans.clear();
  if (handle != nullptr)
    static_cast<void>(cublasLtDestroy(handle));
}

GemmPlan &MatmulPlans::find(const GemmSpec &spec) {
  std::unique_ptr<GemmPlan> &plan = plans[spec];
  if (!plan)
    plan = std::make_unique<GemmPlan>(handle, spec);
  return *plan;
}

} // namespace graft::runtime::cuda
