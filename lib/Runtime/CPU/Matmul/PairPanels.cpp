// Panel matmuls of bf16, in pairs.

#include "PairTile.h"
#include "StackedSums.h"

namespace graft::runtime::cpu {
namespace {

struct TileShape {
  int64_t depth, columns;
};

/// For the deepest of the sums.
TileShape chooseTile(const std::vector<SumSpec> &specs, const TileLimits &limits) {
  int64_t whole = 0;
  for (const SumSpec &spec : specs)
    whole = std::max(whole, StackedWeights(spec.weights, kBlockSide).depth());
  const int64_t tiles = whole <= limits.wholeDepth ? 1 : ceilDiv(whole, limits.cutDepth);
  const int64_t depth = roundUp(ceilDiv(whole, tiles), kBlockSide);
  const int64_t columns = limits.values / depth / kBlockSide * kBlockSide;
  return {depth, std::clamp(columns, limits.minColumns, limits.maxColumns)};
}

struct Buffers {
  Scratch<float> tile, stage, bias, sums;
  Scratch<std::byte> strip;
};

class PairBlock : SumBlock {
public:
  PairBlock(const SumBlock &block, const PairLoops &pairs, const Buffers &buffers,
            std::byte *workspace)
      : SumBlock(block), pairs(pairs), tile(buffers.tile.in(workspace)),
        stage(buffers.stage.in(workspace)), bias(sum.bias ? buffers.bias.in(workspace) : nullptr),
        sums(buffers.sums.in(workspace)), stripBuffer(buffers.strip), workspace(workspace) {}

  void run() const {
    const PairScope scope(&pairs);
    if (bias)
      (sum.bias + columns.first).widenTo(bias, columns.count);
    forEachStrip(
        kBlockSide, [&](Span steps) { packPairs(pairs, sum.weights, steps, columns, tile, stage); },
        [&](int64_t token, Span steps, Lookahead &ahead) { listStrip(token, steps, ahead); },
        [&](Span rows, Span steps, Lookahead &ahead, bool isOwner) {
          const PairScope helperScope(isOwner ? nullptr : &pairs);
          runStrip(rows, steps, ahead);
        });
  }

private:
  using Slices = std::array<StripSlice, kMaxSlices>;

  void listStrip(int64_t token, Span steps, Lookahead &ahead) const {
    listOperands({token, kBlockSide}, steps, ahead);
    const int64_t width = sum.weights.width();
    if (endsWith(steps) && operands.addend.data != operands.result.data)
      ahead.addRows(operands.addend + (token * width + columns.first), kBlockSide, width,
                    columns.count);
  }

  void runStrip(Span rows, Span steps, Lookahead &ahead) const {
    const int64_t width = sum.weights.width();
    const int64_t corner = rows.first * width + columns.first;
    const Epilogue epilogue{.bias = bias,
                            .scale = sum.scale,
                            .type = operands.result.type,
                            .addend = (operands.addend + corner).data,
                            .result = (operands.result + corner).data,
                            .strideBytes = width * operands.result.bytes()};
    Slices slices;
    findInputs(rows, steps, slices);
    const bool isCut = steps.first > 0 || !endsWith(steps);
    const int64_t sumOffset = (rows.first - tokens.first) * roundUp(columns.count, kBlockSide);
    pairs.multiplyStrip({.rows = rows.count,
                         .columns = columns.count,
                         .slices = slices.data(),
                         .sliceCount = ceilDiv(steps.count, kBlockSide),
                         .panels = tile,
                         .sums = isCut ? sums + sumOffset : sums,
                         .continues = steps.first > 0,
                         .epilogue = endsWith(steps) ? &epilogue : nullptr,
                         .fetches = ahead.fetches()});
  }

  /// Uses the terms' inputs where they lie, or else copies them.
  void findInputs(Span rows, Span steps, Slices &slices) const {
    sum.weights.forEachTerm(steps, [&](size_t term, Span own, int64_t offset) {
      const int64_t stride = sum.weights.depthOf(term);
      const Elements input = operands.inputs[term] + (rows.first * stride + own.first);
      const bool collides = pairs.collidingBytes != 0 && 2 * stride % pairs.collidingBytes == 0;
      const bool staysInCache = !collides && stride % pairs.depthAtOnce == 0;
      // A group may start anywhere, so the rows that would fill its last strip need not exist.
      const bool isWhole = rows.count == kBlockSide || rows.first % kBlockSide == 0;
      const bool isUsable = isWhole && (staysInCache || columns.count <= kBlockSide);
      forEachPiece(own.count, kBlockSide, [&](int64_t first, int64_t count) {
        StripSlice &slice = slices[(offset + first) / kBlockSide];
        slice = {(input + first).data, 2 * stride, count};
        if (isUsable && count % pairs.depthAtOnce == 0)
          return;
        std::byte *copy = stripBuffer.in(workspace) + 2 * (offset + first) * kBlockSide;
        pairs.copySlice({slice.values, slice.strideBytes, rows.count, count}, copy);
        slice = {copy, 2 * kBlockSide, count};
      });
    });
  }

  const PairLoops &pairs;
  float *tile, *stage, *bias, *sums;
  Scratch<std::byte> stripBuffer;
  std::byte *workspace;
};

} // namespace

PanelMatmul planPairPanels(KernelBuilder &builder, const std::vector<SumSpec> &specs,
                           int64_t maxTokens, const int32_t *groupOffsets) {
  static_assert(kTokenAlignment % kBlockSide == 0, "a strip may read the padding rows");
  const PairLoops *pairs = pairLoopsFor(ElementType::BF16);
  const TileShape tile = chooseTile(specs, pairs->tile);
  const StackedSums sums(specs, {kBlockSide, kBlockSide, tile.depth},
                         {kBlockSide, kBlockSide, tile.columns, pairs->expansionInTokens},
                         maxTokens, builder.threads(), groupOffsets);
  const int64_t depth = sums.maxTileDepth(), columns = sums.blockColumns();
  const int64_t sumRows = sums.cutsDepth() ? sums.blockTokens() : kBlockSide;
  const Buffers buffers{.tile = builder.perThread<float>(depth / 2 * columns),
                        .stage = builder.perThread<float>(pairStageElements(depth, columns)),
                        .bias = builder.perThread<float>(columns),
                        .sums = builder.perThread<float>(sumRows * columns),
                        .strip = builder.perThread<std::byte>(2 * kBlockSide * depth)};
  return [=](int64_t tokens, std::span<const SumOperands> operands, std::byte *workspace) {
    sums.forEachBlock(tokens, operands, [&](const SumBlock &block) {
      PairBlock(block, *pairs, buffers, workspace).run();
    });
  };
}

} // namespace graft::runtime::cpu
