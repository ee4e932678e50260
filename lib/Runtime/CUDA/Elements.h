// Kernels compute in fp32, on packs of eight elements: 16 bytes of a narrow type. An operand's type
// is a branch that all threads take alike. `UsualArrays.h` removes it where it would cost time.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ELEMENTS_H
#define GRAFT_LIB_RUNTIME_CUDA_ELEMENTS_H

#include "Device.h"
#include "graft/Runtime/Tensor.h"
#include "graft/Support/Layout.h"

#ifdef __CUDACC__
#define GRAFT_UNROLL _Pragma("unroll")
#else
#define GRAFT_UNROLL
#endif

namespace graft::runtime::cuda {

inline constexpr int kPackElements = 8;

struct Pack {
  float values[kPackElements];
};

/// Builds a pack from `valueAt(index)`. Indices are constants, so packs stay in registers.
template <typename ValueAt> __device__ __forceinline__ Pack makePack(const ValueAt &valueAt) {
  Pack pack;
  GRAFT_UNROLL
  for (int index = 0; index < kPackElements; ++index)
    pack.values[index] = valueAt(index);
  return pack;
}

/// The sum of `termAt(index)` over the first `count` elements of a pack.
template <typename TermAt>
__device__ __forceinline__ float sumOver(int count, const TermAt &termAt) {
  float sum = 0;
  GRAFT_UNROLL
  for (int index = 0; index < kPackElements; ++index)
    sum += index < count ? termAt(index) : 0;
  return sum;
}

/// A typed pointer to device memory that is aligned as buffers are. It is null by default.
class Array {
public:
  Array() = default;
  __host__ __device__ Array(ElementType type, void *data) : type(type), data(data) {}
  explicit Array(const Tensor &tensor) : Array(tensor.type.element, tensor.data) {}
  __host__ __device__ explicit Array(float *values) : data(values) {}

  __host__ __device__ explicit operator bool() const { return data != nullptr; }

  __device__ __forceinline__ float load(int64_t index) const {
    if (type == ElementType::F32)
      return static_cast<const float *>(data)[index];
    if (type == ElementType::I32)
      return static_cast<float>(static_cast<const int32_t *>(data)[index]);
    return widen(static_cast<const uint16_t *>(data)[index]);
  }

  __device__ __forceinline__ void store(int64_t index, float value) const {
    if (type == ElementType::F32)
      static_cast<float *>(data)[index] = value;
    else
      static_cast<uint16_t *>(data)[index] = narrow(value);
  }

  /// The elements past `count` are zeros.
  __device__ __forceinline__ Pack loadPack(int64_t first, int count) const {
    if (!isWhole(first, count) || type == ElementType::I32)
      return makePack([&](int index) { return index < count ? load(first + index) : 0.0F; });
    return loadWholePack(first);
  }

  __device__ __forceinline__ void storePack(int64_t first, int count, const Pack &pack) const {
    if (isWhole(first, count))
      return storeWholePack(first, pack);
    GRAFT_UNROLL
    for (int index = 0; index < kPackElements; ++index)
      if (index < count)
        store(first + index, pack.values[index]);
  }

private:
  template <ElementType> friend class AlignedArray;

  __device__ __forceinline__ Pack loadWholePack(int64_t first) const {
    if (type == ElementType::F32) {
      const float4 low = *vectorAt<float4, float>(first);
      const float4 high = *vectorAt<float4, float>(first + 4);
      return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
    }
    const uint4 vector = *vectorAt<uint4, uint16_t>(first);
    const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
    return makePack([&](int index) {
      return widen(static_cast<uint16_t>(words[index / 2] >> (index % 2 * 16)));
    });
  }

  /// nvcc splits many a plain assignment of a vector into four stores.
  __device__ __forceinline__ void storeWholePack(int64_t first, const Pack &pack) const {
    const float *values = pack.values;
    if (type == ElementType::F32) {
      __stwb(vectorAt<float4, float>(first), float4{values[0], values[1], values[2], values[3]});
      __stwb(vectorAt<float4, float>(first + 4),
             float4{values[4], values[5], values[6], values[7]});
    } else {
      const auto word = [&](int low) {
        if (type == ElementType::BF16)
          return roundPair(values + low);
        return uint32_t{narrow(values[low])} | uint32_t{narrow(values[low + 1])} << 16;
      };
      __stwb(vectorAt<uint4, uint16_t>(first), uint4{word(0), word(2), word(4), word(6)});
    }
  }

  __device__ __forceinline__ static bool isWhole(int64_t first, int count) {
    return count == kPackElements && first % kPackElements == 0;
  }
  template <typename Vector, typename Element>
  __device__ __forceinline__ Vector *vectorAt(int64_t first) const {
    return reinterpret_cast<Vector *>(static_cast<Element *>(data) + first);
  }
  __device__ __forceinline__ float widen(uint16_t bits) const {
    return type == ElementType::BF16 ? __uint_as_float(uint32_t{bits} << 16)
                                     : __half2float(__half(__half_raw{bits}));
  }
  __device__ __forceinline__ uint16_t narrow(float value) const {
    return type == ElementType::BF16 ? static_cast<__nv_bfloat16_raw>(__float2bfloat16_rn(value)).x
                                     : static_cast<__half_raw>(__float2half_rn(value)).x;
  }

  ElementType type = ElementType::F32;
  void *data = nullptr;
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_ELEMENTS_H
