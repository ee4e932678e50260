#include "StridedView.h"

namespace graft::runtime::cpu {

int64_t StridedView::offsetOf(int64_t index) const {
  int64_t offset = 0;
  for (size_t dim = merged.size() - 1; dim > 0; --dim) {
    offset += index % merged[dim].extent * merged[dim].stride;
    index /= merged[dim].extent;
  }
  return offset + index * merged.front().stride;
}

const float *StridedView::read(int64_t first, int64_t count, float *buffer) const {
  const StridedDim &inner = merged.back();
  for (int64_t done = 0; done < count;) {
    int64_t length = std::min(count - done, inner.extent - (first + done) % inner.extent);
    Elements run = start + offsetOf(first + done);
    if (inner.stride == 1 && length == count)
      return run.read(count, buffer);

    float *values = buffer + done;
    if (inner.stride == 1) {
      run.widenTo(values, length);
    } else if (inner.stride == 0) {
      run.widenTo(values, 1);
      std::fill_n(values, length, float{values[0]});
    } else {
      for (int64_t index = 0; index < length; ++index)
        values[index] = *(run + index * inner.stride).read(1, values + index);
    }
    done += length;
  }
  return buffer;
}

} // namespace graft::runtime::cpu
