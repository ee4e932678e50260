// A branch on an operand's type makes a thread wait for each load before it starts the next. So the
// kernels that a step spends time in are compiled twice: for any operands, and for the usual ones,
// which are bf16 activations and fp32 vectors in whole packs.

#ifndef GRAFT_LIB_RUNTIME_CUDA_USUALARRAYS_H
#define GRAFT_LIB_RUNTIME_CUDA_USUALARRAYS_H

#include "Threads.h"

#include <initializer_list>

namespace graft::runtime::cuda {

/// An `Array` of that type, whose packs are all whole and aligned.
template <ElementType Type> class AlignedArray {
public:
  // NOLINTNEXTLINE(google-explicit-constructor): a launch converts its arguments.
  __host__ __device__ AlignedArray(Array array) : data(array.data) {}

  static bool takes(Array array) { return !array || array.type == Type; }

  __device__ explicit operator bool() const { return data != nullptr; }
  __device__ __forceinline__ float load(int64_t index) const {
    return Array(Type, data).load(index);
  }
  __device__ __forceinline__ Pack loadPack(int64_t first, int) const {
    return Array(Type, data).loadWholePack(first);
  }
  __device__ __forceinline__ void storePack(int64_t first, int, const Pack &pack) const {
    Array(Type, data).storeWholePack(first, pack);
  }

private:
  void *data;
};

struct AnyArrays {
  using Activations = Array;
  using Floats = Array;

  __device__ static int countAt(int64_t column, int64_t width) { return packCount(column, width); }
};

struct UsualArrays {
  using Activations = AlignedArray<ElementType::BF16>;
  using Floats = AlignedArray<ElementType::F32>;

  __device__ static int countAt(int64_t, int64_t) { return kPackElements; }
};

/// Calls `body` with `UsualArrays` or `AnyArrays`. Each of the kernel's accesses must start and end
/// at a multiple of `width` or of a pack. Null arrays suit both.
template <typename Body>
void chooseArrays(int64_t width, std::initializer_list<Array> activations,
                  std::initializer_list<Array> floats, const Body &body) {
  if (width % kPackElements == 0 &&
      std::ranges::all_of(activations, UsualArrays::Activations::takes) &&
      std::ranges::all_of(floats, UsualArrays::Floats::takes))
    body(UsualArrays{});
  else
    body(AnyArrays{});
}

/// `Count` packs of a row, `stride` apart, that a thread loads together so as to wait only once.
/// `load(column, count)` gives what it needs of a pack.
template <typename Arrays, int Count, typename Load> class LoadedPacks {
public:
  /// The row must not be empty.
  __device__ __forceinline__ LoadedPacks(int64_t first, int64_t stride, int64_t width,
                                         const Load &load)
      : first(first), stride(stride), width(width) {
    repeat<Count>([&](int index) {
      // Past the end it loads the row's start, since a branch would keep the loads apart.
      const int64_t column = first + index * stride < width ? first + index * stride : 0;
      items[index] = load(column, Arrays::countAt(column, width));
    });
  }

  /// Calls `body(item, column, count)`.
  template <typename Body> __device__ __forceinline__ void forEach(const Body &body) const {
    repeat<Count>([&](int index) {
      if (const int64_t column = first + index * stride; column < width)
        body(items[index], column, Arrays::countAt(column, width));
    });
  }

private:
  int64_t first, stride, width;
  std::invoke_result_t<Load, int64_t, int> items[Count];
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_USUALARRAYS_H
