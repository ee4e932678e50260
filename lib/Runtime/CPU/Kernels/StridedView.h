#ifndef GRAFT_LIB_RUNTIME_CPU_KERNELS_STRIDEDVIEW_H
#define GRAFT_LIB_RUNTIME_CPU_KERNELS_STRIDEDVIEW_H

#include "Elements.h"
#include "Operands/Shapes.h"

namespace graft::runtime::cpu {

/// Reads a tensor's elements in another order: transposed, sliced or broadcast.
class StridedView {
public:
  StridedView(Elements start, const StridedDims &dims) : start(start), merged(mergeDims(dims)) {}

  /// The view's elements from `first` on, in row-major order: where they lie, or else in `buffer`.
  const float *read(int64_t first, int64_t count, float *buffer) const;

private:
  int64_t offsetOf(int64_t index) const;

  Elements start;
  StridedDims merged;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_KERNELS_STRIDEDVIEW_H
