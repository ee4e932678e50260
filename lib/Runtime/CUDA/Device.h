// All that differs between a GPU and the host harness, apart from the tensor cores' wrappers.

#ifndef GRAFT_LIB_RUNTIME_CUDA_DEVICE_H
#define GRAFT_LIB_RUNTIME_CUDA_DEVICE_H

#include "Status.h"

#ifndef __CUDACC__
// The harness's own `threadIdx`, `__syncthreads`, shuffles and other intrinsics.
#include "Emulation/Intrinsics.h"
#endif

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstring>

namespace graft::runtime::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;
/// A kernel that wants more must ask for it with `allowSharedBytes`.
inline constexpr size_t kDefaultSharedBytes = size_t{48} << 10;

__device__ inline int lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int warp() { return static_cast<int>(threadIdx.x / kWarpSize); }

/// Calls `body(index)` unrolled, since only constant indices leave an array in registers.
template <int Count, typename Body> __device__ inline void repeat(const Body &body) {
#pragma unroll
  for (int index = 0; index < Count; ++index)
    body(index);
}

/// Two values as bf16, with the first in the low half.
__device__ inline uint32_t roundPair(const float *pair) {
  __nv_bfloat162_raw rounded = __floats2bfloat162_rn(pair[0], pair[1]);
  uint32_t bits = 0;
  memcpy(&bits, &rounded, sizeof(bits));
  return bits;
}

/// Every kernel starts with this. Since Hopper, a kernel is launched while the one before it ends
/// (programmatic dependent launch), and must wait here before it touches device memory. Letting the
/// next one start still earlier slows the large kernels down by more than it saves.
__device__ inline void awaitEarlierKernels() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t sharedBytes = 0;
  /// So many neighbours along x run at once, and reach each other's shared memory. Since Hopper.
  unsigned clusterBlocks = 1;
};

/// The block's shared memory. There is no static one, so that the harness can check all of it.
template <typename T> __device__ inline T *sharedMemory() {
#ifdef __CUDACC__
  // Swizzled tiles need this much.
  extern __shared__ __align__(1024) unsigned char bytes[];
  return reinterpret_cast<T *>(bytes);
#else
  return static_cast<T *>(emulation::sharedMemory());
#endif
}

template <typename... Parameters>
void allowSharedBytes(void (*kernel)(Parameters...), size_t bytes) {
  check(cudaFuncSetAttribute(reinterpret_cast<const void *>(kernel),
                             cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)),
        "cudaFuncSetAttribute");
}

#ifdef __CUDACC__
/// Whether the code that this GPU runs has the wait of `awaitEarlierKernels`.
inline bool canStartEarly(const void *kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes");
  // Before CUDA 12.3, a graph could not capture such a launch.
  return CUDART_VERSION >= 12030 && attributes.ptxVersion >= 90;
}
#endif

/// An empty grid does nothing, as for an empty micro-batch.
template <typename... Parameters>
void launch(void (*kernel)(Parameters...), const LaunchShape &shape, cudaStream_t stream,
            std::type_identity_t<Parameters>... arguments) {
  if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0)
    return;
#ifdef __CUDACC__
  void *addresses[] = {&arguments...};
  const auto *code = reinterpret_cast<const void *>(kernel);
  static const bool startsEarly = canStartEarly(code);
  cudaLaunchAttribute attributes[2] = {};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = startsEarly;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {shape.clusterBlocks, 1, 1};
  const cudaLaunchConfig_t config{shape.grid, shape.block, shape.sharedBytes,
                                  stream,     attributes,  shape.clusterBlocks > 1 ? 2U : 1U};
  check(cudaLaunchKernelExC(&config, code, addresses), "cudaLaunchKernel");
#else
  check(emulation::launch(kernel, {shape.grid, shape.block, shape.sharedBytes, shape.clusterBlocks},
                          stream, arguments...),
        "cudaLaunchKernel");
#endif
}

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_DEVICE_H
