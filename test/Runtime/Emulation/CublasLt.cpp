// Stand-ins for cuBLASLt: column-major matmuls, accumulated in fp32.

#include "Machine.h"
#include "Memory.h"
#include "Pages.h"
#include "Streams.h"

#include <cublasLt.h>

#include <array>
#include <bit>
#include <cstring>
#include <vector>

using namespace graft::runtime::cuda::emulation;
using graft::runtime::Error;

struct cublasLtContext { // NOLINT(readability-identifier-naming): the name is cuBLASLt's.
  int device;
};

namespace {

constexpr cublasStatus_t kViolated = CUBLAS_STATUS_INVALID_VALUE;
constexpr size_t kWorkspaceAlignment = 256;
constexpr std::array<const char *, 4> kNames = {"matrix A", "matrix B", "matrix C", "matrix D"};

size_t sizeOf(cudaDataType type) { return type == CUDA_R_32F ? 4 : 2; }

struct Layout {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  size_t pitchBytes() const { return leading * sizeOf(type); }
  size_t extentBytes() const { return (columns - 1) * pitchBytes() + rows * sizeOf(type); }
  bool isDense() const { return leading == rows || columns == 1; }
  bool operator==(const Layout &) const = default;
};

struct Operation {
  cublasOperation_t onA = CUBLAS_OP_N;
  cublasOperation_t onB = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr;
  /// Negative for that of D.
  int32_t biasType = -1;
};

struct Preference {
  uint64_t workspaceBytes = 0;
  uint32_t reductionSchemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

/// The most demanding one that the heuristic would have been free to choose.
struct Algorithm {
  /// The types, transposes and epilogue that it is for.
  std::array<int32_t, 5> purpose;
  std::array<uint32_t, 4> alignments;
  std::array<uint8_t, 4> pitchAlignments;
  uint64_t workspaceBytes;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

struct Product {
  Operation operation;
  /// Of A, B, C and D.
  std::array<Layout, 4> layouts;
  int64_t m;
  int64_t n;
  int64_t k;

  bool hasBias() const { return operation.epilogue == CUBLASLT_EPILOGUE_BIAS; }
  std::array<int32_t, 5> purpose() const {
    return {layouts[0].type, layouts[3].type, operation.onA, operation.onB, operation.epilogue};
  }
};

template <typename T, typename Opaque> T &open(Opaque *handle) {
  require(handle, "a descriptor is null");
  return *reinterpret_cast<T *>(handle);
}

template <typename T, typename Opaque> cublasStatus_t destroy(Opaque *handle) {
  delete reinterpret_cast<T *>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T> void assign(T &attribute, const void *value, size_t bytes) {
  require(bytes == sizeof(T), "the attribute has ", sizeof(T), " bytes, not ", bytes);
  std::memcpy(static_cast<void *>(&attribute), value, bytes);
}

cublasStatus_t perform(const char *call, const std::function<void()> &body) {
  return serve(call, body) ? CUBLAS_STATUS_SUCCESS : kViolated;
}

void checkTypes(const Product &product) {
  const auto &[a, b, c, d] = product.layouts;
  require(a.type == CUDA_R_32F || a.type == CUDA_R_16BF || a.type == CUDA_R_16F,
          "the type of matrix A is not emulated");
  require(a.type == b.type && c.type == d.type && (d.type == a.type || d.type == CUDA_R_32F),
          "A and B must share a type, and C and D must both have that type or fp32");
  require(product.hasBias() || product.operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT,
          "the epilogue is not emulated");
  const int32_t biasType = product.operation.biasType;
  require(!product.hasBias() || biasType < 0 || biasType == d.type,
          "the bias must have the type of D");
  require(!product.hasBias() || product.operation.bias, "the bias pointer is not set");
}

Product describeMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                       const std::array<cublasLtMatrixLayout_t, 4> &layouts) {
  require(handle && handle->device == currentDevice(), "the handle is not the current device's");
  Product product = {};
  product.operation = open<Operation>(operation);
  for (size_t index = 0; index < layouts.size(); ++index) {
    const Layout &layout = product.layouts[index] = open<Layout>(layouts[index]);
    require(layout.rows > 0 && layout.columns > 0, kNames[index], " is empty");
    require(layout.leading >= layout.rows, "the leading dimension of ", kNames[index], " is ",
            layout.leading, ", less than its ", layout.rows, " rows");
  }
  checkTypes(product);

  const auto shapeOf = [](const Layout &layout, cublasOperation_t operation) {
    return operation == CUBLAS_OP_N ? std::pair(layout.rows, layout.columns)
                                    : std::pair(layout.columns, layout.rows);
  };
  const auto &[a, b, c, d] = product.layouts;
  const auto [m, k] = shapeOf(a, product.operation.onA);
  const auto [depth, n] = shapeOf(b, product.operation.onB);
  require(k == depth && d.rows == m && d.columns == n && c.rows == m && c.columns == n, m, " x ", k,
          " times ", depth, " x ", n, " does not fit C of ", c.rows, " x ", c.columns, " and D of ",
          d.rows, " x ", d.columns);
  product.m = m;
  product.n = n;
  product.k = k;
  return product;
}

Algorithm chooseAlgorithm(const Product &product, const Preference &preference) {
  Algorithm algorithm{product.purpose(), preference.alignments, {}, preference.workspaceBytes};
  for (size_t index = 0; index < product.layouts.size(); ++index) {
    const size_t bits = product.layouts[index].pitchBytes() | preference.alignments[index] | 16;
    algorithm.pitchAlignments[index] = bits & -bits;
  }
  return algorithm;
}

struct Arguments {
  float alpha;
  float beta;
  const void *a;
  const void *b;
  const void *c;
  void *d;
  void *workspace;
  size_t workspaceBytes;
};

bool isAligned(const void *address, size_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

void checkArguments(const Product &product, const Algorithm &algorithm, const Arguments &given) {
  require(algorithm.purpose == product.purpose(),
          "the algorithm was chosen for other types, transposes or another epilogue");
  require(given.workspaceBytes >= algorithm.workspaceBytes, "the algorithm needs a workspace of ",
          algorithm.workspaceBytes, " bytes, not ", given.workspaceBytes);
  require(isAligned(given.workspace, kWorkspaceAlignment), "the workspace is misaligned");
  requireInside(given.workspace, given.workspaceBytes, currentDevice(), "the workspace");

  const Layout &d = product.layouts[3];
  const std::array<const void *, 4> matrices = {given.a, given.b, given.c, given.d};
  for (size_t index = 0; index < matrices.size(); ++index) {
    const bool isC = index == 2;
    if (isC && given.beta == 0)
      continue;
    const Layout &layout = product.layouts[index];
    const void *matrix = matrices[index];
    const char *name = kNames[index];
    requireInside(matrix, layout.extentBytes(), currentDevice(), name);
    require(
        isAligned(matrix, sizeOf(layout.type)) && isAligned(matrix, algorithm.alignments[index]),
        name, " is misaligned: the preference promised ", algorithm.alignments[index], " bytes");
    require(layout.pitchBytes() % algorithm.pitchAlignments[index] == 0,
            "the leading dimension of ", name, " is less aligned than the algorithm's");
    require(!overlap(matrix, layout.extentBytes(), given.workspace, given.workspaceBytes), name,
            " overlaps the workspace");
    // Matrices with gaps may interleave.
    if (index >= 2 && matrix == given.d)
      require(layout == d, "C and D are the same memory, but their layouts differ");
    else if (layout.isDense() && d.isDense())
      require(!overlap(matrix, layout.extentBytes(), given.d, d.extentBytes()), name,
              " overlaps matrix D");
  }
  if (product.hasBias()) {
    requireInside(product.operation.bias, product.m * sizeOf(d.type), currentDevice(), "the bias");
    require(isAligned(product.operation.bias, sizeOf(d.type)), "the bias is misaligned");
  }
}

template <typename Visitor> void withElement(cudaDataType type, const Visitor &visit) {
  if (type == CUDA_R_16BF)
    visit(__nv_bfloat16());
  else if (type == CUDA_R_16F)
    visit(__half());
  else
    visit(0.0F);
}

/// Dense and column-major, after `operation`.
std::vector<float> widen(const void *matrix, const Layout &layout,
                         cublasOperation_t operation = CUBLAS_OP_N) {
  std::vector<float> dense(layout.rows * layout.columns);
  const int64_t rowStep = operation == CUBLAS_OP_N ? 1 : layout.columns;
  const int64_t columnStep = operation == CUBLAS_OP_N ? layout.rows : 1;
  withElement(layout.type, [&]<typename T>(T) {
    for (int64_t column = 0; column < layout.columns; ++column)
      for (int64_t row = 0; row < layout.rows; ++row)
        dense[row * rowStep + column * columnStep] =
            static_cast<const T *>(matrix)[column * layout.leading + row];
  });
  return dense;
}

std::vector<float> multiply(const Product &product, const Arguments &given) {
  const std::vector<float> a = widen(given.a, product.layouts[0], product.operation.onA);
  const std::vector<float> b = widen(given.b, product.layouts[1], product.operation.onB);
  const int64_t m = product.m;
  std::vector<float> sums(m * product.n);
  for (int64_t column = 0; column < product.n; ++column)
    for (int64_t inner = 0; inner < product.k; ++inner) {
      const float factor = b[column * product.k + inner];
      for (int64_t row = 0; row < m; ++row)
        sums[column * m + row] += a[inner * m + row] * factor;
    }
  return sums;
}

void run(const Product &product, const Arguments &given) {
  // All of it may be overwritten, but that would take longer than the matmul.
  poison(given.workspace, std::min<size_t>(given.workspaceBytes, 16 << 10));

  const Layout &d = product.layouts[3];
  const std::vector<float> sums = multiply(product, given);
  const std::vector<float> c =
      given.beta == 0 ? std::vector<float>(sums.size()) : widen(given.c, product.layouts[2]);
  const std::vector<float> bias = product.hasBias()
                                      ? widen(product.operation.bias, {d.type, d.rows, 1, d.rows})
                                      : std::vector<float>(d.rows);
  withElement(d.type, [&]<typename T>(T) {
    for (int64_t column = 0; column < d.columns; ++column)
      for (int64_t row = 0; row < d.rows; ++row) {
        const int64_t index = column * d.rows + row;
        static_cast<T *>(given.d)[column * d.leading + row] =
            T(given.alpha * sums[index] + given.beta * c[index] + bias[row]);
      }
  });
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuBLASLt's are in another case.

const char *cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? "success" : violation().c_str();
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  return perform(__func__, [&] { *handle = new cublasLtContext{currentDevice()}; });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<cublasLtContext>(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return perform(__func__, [&] {
    *layout = reinterpret_cast<cublasLtMatrixLayout_t>(
        new Layout{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading});
  });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes) {
  return perform(__func__, [&] {
    auto &layout = open<Layout>(handle);
    switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_ROWS:
      return assign(layout.rows, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_COLS:
      return assign(layout.columns, value, bytes);
    case CUBLASLT_MATRIX_LAYOUT_LD:
      return assign(layout.leading, value, bytes);
    default:
      throw Error("attribute ", attribute, " is not emulated");
    }
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
  return perform(__func__, [&] {
    require(computeType == CUBLAS_COMPUTE_32F && scaleType == CUDA_R_32F,
            "only CUBLAS_COMPUTE_32F with fp32 scales is emulated");
    *operation = reinterpret_cast<cublasLtMatmulDesc_t>(new Operation);
  });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
  return perform(__func__, [&] {
    auto &operation = open<Operation>(handle);
    switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return assign(operation.onA, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return assign(operation.onB, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return assign(operation.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return assign(operation.bias, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
      return assign(operation.biasType, value, bytes);
    default:
      throw Error("attribute ", attribute, " is not emulated");
    }
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
  return perform(__func__, [&] {
    *preference = reinterpret_cast<cublasLtMatmulPreference_t>(new Preference);
  });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
  return perform(__func__, [&] {
    auto &preference = open<Preference>(handle);
    switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return assign(preference.workspaceBytes, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return assign(preference.reductionSchemes, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: {
      uint32_t &alignment =
          preference.alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES];
      assign(alignment, value, bytes);
      return require(std::has_single_bit(alignment), "an alignment cannot be ", alignment);
    }
    default:
      throw Error("attribute ", attribute, " is not emulated");
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int *found) {
  return perform(__func__, [&] {
    require(wanted > 0, "no algorithm is asked for");
    const Algorithm algorithm = chooseAlgorithm(describeMatmul(handle, operation, {a, b, c, d}),
                                                open<Preference>(preference));
    results[0] = {};
    std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
    results[0].workspaceSize = algorithm.workspaceBytes;
    *found = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
                              const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t cLayout, void *d,
                              cublasLtMatrixLayout_t dLayout, const cublasLtMatmulAlgo_t *chosen,
                              void *workspace, size_t workspaceBytes, cudaStream_t stream) {
  return perform(__func__, [&] {
    const Product product = describeMatmul(handle, operation, {aLayout, bLayout, cLayout, dLayout});
    const auto readScale = [](const void *scale) {
      require(scale && findPlace(scale).value_or(kPinned) == kPinned,
              "alpha and beta must be on the host");
      return *static_cast<const float *>(scale);
    };
    const Arguments given{readScale(alpha), readScale(beta), a, b, c, d, workspace, workspaceBytes};
    Algorithm algorithm = chooseAlgorithm(product, {});
    if (chosen)
      std::memcpy(&algorithm, chosen, sizeof(algorithm));
    checkArguments(product, algorithm, given);
    findCurrentQueue(stream).add([product, given] { run(product, given); });
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
