// Reads a tensor's elements in another order: transposed or broadcast.

#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_VIEWS_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_VIEWS_H

#include "CUDA/Threads.h"
#include "Operands/Shapes.h"

namespace graft::runtime::cuda {

class Strides {
public:
  explicit Strides(const StridedDims &unmerged) {
    const StridedDims merged = mergeDims(unmerged);
    rank = static_cast<int>(merged.size());
    std::copy(merged.rbegin(), merged.rend(), dims);
  }

  /// Whether each pack of the view lies end to end in the tensor, or repeats one element.
  bool keepsPacks() const {
    return dims[0].stride <= 1 && (rank == 1 || dims[0].extent % kPackElements == 0);
  }

  __host__ __device__ bool repeats() const { return dims[0].stride == 0; }

  __device__ __forceinline__ int64_t offsetOf(int64_t index) const {
    int64_t offset = 0;
    GRAFT_UNROLL
    for (int dim = 0; dim < kMaxRank; ++dim) {
      // The outermost dim needs no division, and most views have no other.
      if (dim == rank - 1)
        return offset + index * dims[dim].stride;
      offset += index % dims[dim].extent * dims[dim].stride;
      index /= dims[dim].extent;
    }
    return offset;
  }

private:
  int rank;
  /// The innermost first.
  StridedDim dims[kMaxRank] = {};
};

struct View {
  Array array;
  Strides strides;

  /// `count` must be 1 unless the strides keep packs.
  __device__ __forceinline__ Pack loadPack(int64_t first, int count) const {
    const int64_t offset = strides.offsetOf(first);
    if (!strides.repeats())
      return array.loadPack(offset, count);
    const float value = array.load(offset);
    return makePack([&](int) { return value; });
  }
};

/// All elements of a result as one row of packs, or if need be as a row for each.
struct Sweep {
  int64_t rows, width;

  Sweep(int64_t elements, bool inPacks)
      : rows(inPacks ? 1 : elements), width(inPacks ? elements : 1) {}

  LaunchShape shape() const { return overPacks(rows, width); }
};

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_VIEWS_H
