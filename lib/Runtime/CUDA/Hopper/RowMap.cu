#include "Hopper/RowMap.h"

namespace graft::runtime::cuda::hopper {
namespace {

using Encode = decltype(&cuTensorMapEncodeTiled);

/// Linking to the driver would keep the plugin from loading where there is none.
Encode findEncoder() {
  constexpr const char *kName = "cuTensorMapEncodeTiled";
  void *function = nullptr;
#if CUDART_VERSION >= 12050
  constexpr unsigned kFirstVersion = 12000;
  check(cudaGetDriverEntryPointByVersion(kName, &function, kFirstVersion, cudaEnableDefault),
        "cudaGetDriverEntryPointByVersion");
#else
  check(cudaGetDriverEntryPoint(kName, &function, cudaEnableDefault), "cudaGetDriverEntryPoint");
#endif
  if (function == nullptr)
    throw Error("the NVIDIA driver has no ", kName);
  return reinterpret_cast<Encode>(function);
}

struct Dims {
  cuuint64_t sizes[kMapRank];
  /// In bytes, of all dims but the first.
  cuuint64_t strides[kMapRank - 1];
};

Dims measure(const RowTensor &tensor) {
  const cuuint64_t headBytes = tensor.columns * sizeof(__nv_bfloat16);
  const cuuint64_t rowBytes = tensor.heads * headBytes;
  return {{static_cast<cuuint64_t>(tensor.columns), static_cast<cuuint64_t>(tensor.rows),
           static_cast<cuuint64_t>(tensor.heads), 1, 1},
          {rowBytes, headBytes, rowBytes, rowBytes}};
}

CUtensorMap encodeMap(const RowTensor &tensor, const Dims &dims, int boxRows, BoxShape shape) {
  static const Encode encode = findEncoder();
  const bool isPanel = shape == BoxShape::Panel;
  const cuuint32_t box[] = {static_cast<cuuint32_t>(isPanel ? kPanelColumns : kChunkColumns),
                            static_cast<cuuint32_t>(boxRows), 1, 1, 1};
  const cuuint32_t steps[] = {1, 1, 1, 1, 1};
  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, kMapRank, const_cast<void *>(tensor.data),
             dims.sizes, dims.strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
             isPanel ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw Error("cuTensorMapEncodeTiled failed with ", static_cast<int>(status), " for ",
                tensor.rows, " x ", tensor.heads, " x ", tensor.columns);
  return map;
}

} // namespace

CUtensorMap encodeMatrixMap(const RowTensor &matrix, int boxRows) {
  return encodeMap(matrix, measure(matrix), boxRows, BoxShape::Panel);
}

CUtensorMap encodeRowMap(const RowTensor &tensor, int boxRows, BoxShape shape) {
  constexpr cuuint64_t kSpan = RowMap<1>::kSpan;
  constexpr cuuint64_t kWrappingBytes = cuuint64_t{1} << 35;
  static_assert(kSpan * kWrappingBytes == 0);
  Dims dims = measure(tensor);
  dims.sizes[1] = kSpan;
  // No larger than they must be: the hardware may read ahead within them.
  dims.sizes[3] = kSpan + 1;
  dims.sizes[4] = tensor.rows + 1;
  dims.strides[2] = kWrappingBytes - dims.strides[0];
  return encodeMap(tensor, dims, boxRows, shape);
}

} // namespace graft::runtime::cuda::hopper
