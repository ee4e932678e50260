#include "graft/Runtime/Extents.h"

#include "graft/Runtime/Error.h"

#include <algorithm>

namespace graft::runtime {

Interval findShare(int64_t length, int64_t index, int64_t shares) {
  const int64_t share = ceilDiv(length, shares);
  return {std::min(index * share, length), std::min((index + 1) * share, length)};
}

bool isShareOf(const TensorType &part, const TensorType &whole) {
  TensorType expected = part;
  expected.extent = part.extent.whole();
  return part.extent.isShare() && whole == expected;
}

Interval Extents::rangeOf(const Extent &extent, const Rows &microBatch) const {
  const int64_t length = extent.kind == ExtentKind::Selected ? microBatch.selectedTokens()
                                                             : microBatch.tokens() * extent.factor;
  return findShare(length, extent.isShare() ? index : 0, extent.shares);
}

Rows Extents::rowsOf(const Extent &extent, const Rows &microBatch) {
  if (extent == Extent())
    return microBatch;
  const Interval range = rangeOf(extent, microBatch);
  if (extent.kind == ExtentKind::Tokens)
    return cutter.cut(microBatch, range);
  // Instructions on other extents do not ask where rows start, so they are given a single one.
  selectedOffsets.back() = range.size();
  return {selectedOffsets, selectedKeys};
}

std::unique_ptr<Kernel> createKernelOn(Backend &backend, const Extent &extent,
                                       KernelRequest request) {
  const auto hide = [&](TensorType &type) {
    if (type.hasTokenDim() &&
        (type.extent.shares != extent.shares || type.extent.tile != extent.tile))
      throw InputError("it mixes the extents ", type.extent.str(), " and ", extent.str());
    // A kernel that goes between tokens and their rows must be able to check the rows' capacity.
    if (type.extent.kind != ExtentKind::Routed || extent.kind == ExtentKind::Routed)
      type.extent = {};
  };
  for (std::optional<Tensor> &input : request.inputs)
    if (input)
      hide(input->type);
  for (Tensor &output : request.outputs)
    hide(output.type);
  request.tokenCapacity = extent.capacity(request.tokenCapacity);
  return backend.createKernel(request);
}

int64_t countBytes(const TensorType &type, int64_t length) {
  return type.hasTokenDim() ? type.elements(length) * elementBytes(type.element) : type.bytes(0);
}

Rows RowCutter::cut(const Rows &rows, Interval range) {
  if (range.size() == 0) {
    offsets.assign(1, 0);
    return {offsets, {}, 0};
  }
  const auto first = std::ranges::upper_bound(rows.offsets, range.begin) - 1;
  offsets.clear();
  for (auto start = first; *start < range.end; ++start)
    offsets.push_back(*start - range.begin);
  offsets.push_back(range.size());
  return {offsets, rows.randomKeys.subspan(first - rows.offsets.begin(), offsets.size() - 1),
          std::min(rows.supervisedBound, range.size())};
}

} // namespace graft::runtime
