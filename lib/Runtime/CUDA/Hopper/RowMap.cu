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

} // namespace

CUtensorMap encodeRowMap(const RowTensor &tensor, int boxRows, BoxShape shape) {
  static const Encode encode = findEncoder();
  const cuuint64_t headBytes = tensor.columns * sizeof(__nv_bfloat16);
  const cuuint64_t rowBytes = tensor.heads * headBytes;
  const auto rows = static_cast<cuuint32_t>(boxRows);
  const bool isPanel = shape == BoxShape::Panel;

  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(tensor.columns), rows,
                              static_cast<cuuint64_t>(tensor.heads),
                              static_cast<cuuint64_t>(tensor.rows + 1)};
  const cuuint64_t strides[] = {rowBytes, headBytes, rowBytes};
  const cuuint32_t box[] = {static_cast<cuuint32_t>(isPanel ? kPanelColumns : kChunkColumns), rows,
                            1, 1};
  const cuuint32_t steps[] = {1, 1, 1, 1};
  // The two row coordinates always add up to a box more than the row. Nothing is read here.
  auto *origin =
      const_cast<std::byte *>(static_cast<const std::byte *>(tensor.data)) - rows * rowBytes;

  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, std::size(sizes), origin, sizes, strides, box,
             steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
             isPanel ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw Error("cuTensorMapEncodeTiled failed with ", static_cast<int>(status), " for ",
                tensor.rows, " x ", tensor.heads, " x ", tensor.columns);
  return map;
}

} // namespace graft::runtime::cuda::hopper
