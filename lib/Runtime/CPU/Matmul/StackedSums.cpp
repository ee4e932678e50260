#include "StackedSums.h"

namespace graft::runtime::cpu {

void SumBlock::listOperands(Span rows, Span steps, Lookahead &ahead) const {
  sum.weights.forEachTerm(steps, [&](size_t term, Span own, int64_t) {
    const int64_t stride = sum.weights.depthOf(term);
    ahead.addRows(operands.inputs[term] + (rows.first * stride + own.first), rows.count, stride,
                  own.count);
  });
  const int64_t width = sum.weights.width();
  const int64_t corner = rows.first * width + columns.first;
  if (endsWith(steps))
    ahead.addRows(operands.result + corner, rows.count, width, columns.count);
}

static std::vector<int64_t> widthsOf(std::span<const SumSpec> specs) {
  std::vector<int64_t> widths(specs.size());
  std::ranges::transform(specs, widths.begin(),
                         [](const SumSpec &spec) { return spec.weights.front().outputs(); });
  return widths;
}

StackedSums::StackedSums(const std::vector<SumSpec> &specs, const DepthGeometry &depth,
                         const PanelGeometry &geometry, int64_t maxTokens, int64_t threads,
                         const int32_t *groupOffsets)
    : schedule(widthsOf(std::span(specs).first(groupOffsets ? 1 : specs.size())), geometry,
               maxTokens, groupOffsets ? 1 : threads),
      groupOffsets(groupOffsets) {
  for (const SumSpec &spec : specs) {
    const StackedWeights weights(spec.weights, depth.termAlignment);
    const int64_t tiles = ceilDiv(weights.depth(), depth.maxTileDepth);
    const int64_t tileDepth = roundUp(ceilDiv(weights.depth(), tiles), depth.tileAlignment);
    sums.push_back({weights, spec.bias, spec.scale, tileDepth});
  }
}

int64_t StackedSums::maxTileDepth() const {
  return std::ranges::max_element(sums, {}, &StackedSum::tileDepth)->tileDepth;
}

bool StackedSums::cutsDepth() const {
  return std::ranges::any_of(
      sums, [](const StackedSum &sum) { return sum.tileDepth < sum.weights.depth(); });
}

} // namespace graft::runtime::cpu
