#include "Cut.h"

namespace graft::runtime {

Cut::Cut(const std::vector<int64_t> &wholeShape, const Split &split) : partShape(wholeShape) {
  int64_t stride = 1;
  for (int64_t dim = split.dim + 1; dim < std::ssize(wholeShape); ++dim)
    stride *= wholeShape[dim];
  partShape[split.dim] = 0;
  for (const Interval &interval : split.intervals) {
    partShape[split.dim] += interval.size();
    runs.push_back({interval.begin * stride, interval.end * stride});
  }
  wholeWidth = wholeShape[split.dim] * stride;
  partWidth = partShape[split.dim] * stride;
  for (size_t dim = 1; dim < wholeShape.size(); ++dim)
    rowElements *= wholeShape[dim];
}

void Cut::keepRows(Interval rows) {
  partShape.front() = rows.size();
  skipped = rows.begin * rowElements;
}

Interval Cut::runFrom(int64_t element) const {
  const int64_t start = skipped + element / partWidth * wholeWidth;
  int64_t offset = element % partWidth;
  auto run = runs.begin();
  for (; offset >= run->size(); ++run)
    offset -= run->size();
  return {start + run->begin + offset, start + run->end};
}

} // namespace graft::runtime
