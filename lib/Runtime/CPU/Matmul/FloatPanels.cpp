// Panel matmuls in fp32, on the vector unit.

#include "StackedSums.h"

namespace graft::runtime::cpu {
namespace {

constexpr int64_t kExpansionInTokens = 32;

struct Buffers {
  Scratch<float> tile, stage, strip, sums;
};

class FloatBlock : SumBlock {
public:
  FloatBlock(const SumBlock &block, const Buffers &buffers, std::byte *workspace)
      : SumBlock(block), width(sum.weights.width()),
        sumStride(roundUp(columns.count, kColumnGroup)), tile(buffers.tile.in(workspace)),
        stage(buffers.stage.in(workspace)), sums(buffers.sums.in(workspace)),
        stripBuffer(buffers.strip), workspace(workspace) {}

  void run() const {
    forEachStrip(
        kStripRows, [&](Span steps) { sum.weights.pack(steps, columns, tile, stage); },
        [&](int64_t token, Span steps, Lookahead &ahead) { listStrip(token, steps, ahead); },
        [&](Span rows, Span steps, Lookahead &ahead, bool) { runStrip(rows, steps, ahead); });
  }

private:
  /// More terms than this in one tile are gathered.
  using Parts = std::array<StripPart, 8>;

  /// Lists what `runStrip` will touch.
  void listStrip(int64_t token, Span steps, Lookahead &ahead) const {
    listOperands({token, kStripRows}, steps, ahead);
    if (steps.first == 0)
      ahead.addRows(operands.addend + (token * width + columns.first), kStripRows, width,
                    columns.count);
    if (steps.first > 0 || !endsWith(steps))
      ahead.addRows(Elements(partialSumsOf(token)), kStripRows, sumStride, sumStride);
  }

  float *partialSumsOf(int64_t token) const { return sums + (token - tokens.first) * sumStride; }

  void runStrip(Span rows, Span steps, Lookahead &ahead) const {
    float *partial = partialSumsOf(rows.first);
    Parts parts;
    StripMatmul product{.columns = sumStride,
                        .depth = steps.count,
                        .parts = parts.data(),
                        .partsEnd = parts.data() + findInputs(rows, steps, parts),
                        .panels = tile,
                        .addend = partial,
                        .addendStride = sumStride,
                        .result = partial,
                        .resultStride = sumStride,
                        .fetches = ahead.fetches()};

    // The loop reads and writes whole register blocks of fp32. All else goes through `partial`.
    bool isWhole = rows.count == kStripRows && columns.count == sumStride;
    int64_t corner = rows.first * width + columns.first;
    if (steps.first == 0) {
      Elements addend = operands.addend + corner;
      if (!addend || (isWhole && addend.isF32())) {
        product.addend = addend.floats();
        product.addendStride = width;
      } else {
        std::fill_n(partial, kStripRows * sumStride, 0.0F);
        for (int64_t row = 0; row < rows.count; ++row)
          (addend + row * width).widenTo(partial + row * sumStride, columns.count);
      }
    }
    Elements result = operands.result + corner;
    bool isLast = endsWith(steps);
    bool writesResult = isLast && isWhole && result.isF32() && !sum.bias && sum.scale == 1;
    if (writesResult) {
      product.result = result.floats();
      product.resultStride = width;
    }
    simd().multiplyStrip(product);
    for (int64_t row = 0; isLast && !writesResult && row < rows.count; ++row)
      finish(partial + row * sumStride, result + row * width);
  }

  /// Uses the terms' inputs where they lie, or else gathers them. Returns the count of parts.
  size_t findInputs(Span rows, Span steps, Parts &parts) const {
    size_t count = 0;
    bool areUsable = rows.count == kStripRows;
    sum.weights.forEachTerm(steps, [&](size_t term, Span own, int64_t) {
      int64_t stride = sum.weights.depthOf(term);
      Elements input = operands.inputs[term] + (rows.first * stride + own.first);
      areUsable = areUsable && input.isF32() && count < parts.size();
      if (areUsable)
        parts[count++] = {input.floats(), stride, own.count};
    });
    if (areUsable)
      return count;

    float *strip = stripBuffer.in(workspace);
    sum.weights.forEachTerm(steps, [&](size_t term, Span own, int64_t offset) {
      int64_t stride = sum.weights.depthOf(term);
      for (int64_t row = 0; row < rows.count; ++row)
        (operands.inputs[term] + ((rows.first + row) * stride + own.first))
            .widenTo(strip + row * steps.count + offset, own.count);
    });
    std::fill(strip + rows.count * steps.count, strip + kStripRows * steps.count, 0.0F);
    parts.front() = {strip, steps.count, steps.count};
    return 1;
  }

  void finish(float *values, Elements result) const {
    if (sum.bias)
      addTo(values, sum.bias + columns.first, columns.count);
    if (sum.scale != 1)
      simd().scale(values, sum.scale, values, columns.count);
    result.write(values, columns.count);
  }

  int64_t width, sumStride;
  float *tile, *stage, *sums;
  Scratch<float> stripBuffer;
  std::byte *workspace;
};

} // namespace

PanelMatmul planFloatPanels(KernelBuilder &builder, const std::vector<SumSpec> &specs,
                            int64_t maxTokens, const int32_t *groupOffsets) {
  const StackedSums sums(specs, {/*termAlignment=*/1, kColumnGroup, simd().tileDepth},
                         {kStripRows, kColumnGroup, simd().tileColumns, kExpansionInTokens},
                         maxTokens, builder.threads(), groupOffsets);
  const int64_t depth = sums.maxTileDepth(), columns = sums.blockColumns();
  const Buffers buffers{.tile = builder.perThread<float>(depth * columns),
                        .stage =
                            builder.perThread<float>(StackedWeights::stageElements(depth, columns)),
                        .strip = builder.perThread<float>(kStripRows * depth),
                        .sums = builder.perThread<float>(sums.blockTokens() * columns)};
  return [=](int64_t tokens, std::span<const SumOperands> operands, std::byte *workspace) {
    sums.forEachBlock(tokens, operands,
                      [&](const SumBlock &block) { FloatBlock(block, buffers, workspace).run(); });
  };
}

} // namespace graft::runtime::cpu
