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

std::span<const int32_t> Extents::takeOwn(std::span<const int32_t> column) const {
  const Interval own = findShare(std::ssize(column), contextIndex, contextRanks);
  return column.subspan(own.begin, own.size());
}

Rows Extents::scopeOf(const Extent &extent, const Rows &microBatch) {
  if (contextRanks == 1 || extent.kind == ExtentKind::Context || microBatch.tokens() == 0)
    return microBatch;
  return contextCutter.cut(microBatch, findShare(microBatch.tokens(), contextIndex, contextRanks));
}

Interval Extents::rangeIn(const Extent &extent, const Rows &scope) const {
  const int64_t tokens =
      extent.kind == ExtentKind::Selected ? scope.selectedTokens() : scope.tokens();
  const int64_t length = extent.isSortedByExpert() ? tokens * extent.factor : tokens;
  return findShare(length, extent.isShare() ? tensorIndex : 0, extent.shares);
}

Interval Extents::rangeOf(const Extent &extent, const Rows &microBatch) {
  return rangeIn(extent, scopeOf(extent, microBatch));
}

Rows Extents::rowsOf(const Extent &extent, const Rows &microBatch) {
  const Rows scope = scopeOf(extent, microBatch);
  if (extent.hasRows() && !extent.isShare())
    return scope;
  const Interval range = rangeIn(extent, scope);
  if (extent.hasRows())
    return cutter.cut(scope, range);
  // Instructions on other extents do not ask where rows start, so they are given a single one.
  selectedOffsets.back() = range.size();
  return {selectedOffsets, selectedKeys};
}

std::unique_ptr<Kernel> createKernelOn(Backend &backend, const Extent &extent,
                                       KernelRequest request) {
  const auto hide = [&](TensorType &type) {
    if (type.hasTokenDim() &&
        (type.extent.shares != extent.shares || type.extent.tile != extent.tile ||
         (type.extent.kind == ExtentKind::Context) != (extent.kind == ExtentKind::Context)))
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
