// The gradient of a skinny weight. It does little arithmetic for the memory that it touches, so it
// passes over the activations once, a few tokens at a time.

#include "Matmuls.h"
#include "PairLoops.h"

namespace graft::runtime::cpu {
namespace {

/// A task sums some columns over a share of the tokens as `[narrow, wide]`, so that vectors run
/// along the wide operand's rows. It sums in its thread's own memory, and hands the sums over once.
class SkinnyOuterProduct {
public:
  SkinnyOuterProduct(KernelBuilder &builder, const OuterProductSpec &spec)
      : pairs(pairLoopsFor(spec.type)), lhsIsWide(spec.lhsWidth > spec.rhsWidth),
        narrow(std::min(spec.lhsWidth, spec.rhsWidth)),
        wide(std::max(spec.lhsWidth, spec.rhsWidth)),
        blockTokens(pairs && wide <= kMaxDeepColumns ? 2 * kBlockWords : kBlockWords),
        maxShares(std::min<int64_t>(builder.threads(), ceilDiv(spec.maxTokens, blockTokens))),
        columnTasks(std::clamp(ceilDiv(builder.threads(), maxShares),
                               ceilDiv(wide, kMaxTaskColumns), ceilDiv(wide, kPanelColumns))),
        sumStride(roundUp(ceilDiv(wide, columnTasks), 2 * kColumnGroup) + kColumnGroup),
        shareBuffer(builder.shared<float>(maxShares > 1 ? maxShares * narrow * wide : 0)),
        sumBuffer(builder.perThread<float>(narrow * sumStride)),
        narrowBuffer(builder.perThread<float>(kBlockWords * narrow)),
        panelBuffer(builder.perThread<float>(kBlockWords * kPanelColumns)) {}

  void operator()(const OuterProductOperands &operands, std::byte *workspace) const {
    if (operands.tokens == 0) {
      if (!operands.accumulates)
        std::fill_n(operands.result, narrow * wide, 0.0F);
      return;
    }
    const int64_t shareTokens = roundUp(ceilDiv(operands.tokens, maxShares), kBlockSide);
    const int64_t shares = ceilDiv(operands.tokens, shareTokens);
    float *shared = shareBuffer.in(workspace);
    forEachLocalTask(shares * columnTasks, [&](int64_t task) {
      const int64_t share = task / columnTasks, start = share * shareTokens;
      const Span columns = columnsOf(task % columnTasks);
      float *sums = sumShare(operands, {start, std::min(shareTokens, operands.tokens - start)},
                             columns, workspace);
      if (shares == 1)
        return deliver(operands, sums, columns, workspace);
      for (int64_t row = 0; row < narrow; ++row)
        std::copy_n(sums + row * sumStride, columns.count,
                    shared + (share * narrow + row) * wide + columns.first);
    });
    if (shares > 1)
      addShares(operands, shares, workspace);
  }

private:
  /// The depth of a block's matmul. A panel also has room for `narrow` rows of the result.
  static constexpr int64_t kBlockWords = kBlockSide;
  static constexpr int64_t kPanelColumns = 64;
  static constexpr int64_t kMaxTaskColumns = 1536;
  /// Longer rows are often a power of two apart, and then few of them fit the cache.
  static constexpr int64_t kMaxDeepColumns = 2048;

  Span columnsOf(int64_t task) const {
    Span groups = partOf(ceilDiv(wide, kColumnGroup), task, columnTasks);
    int64_t first = groups.first * kColumnGroup;
    return {first, std::min(groups.end() * kColumnGroup, wide) - first};
  }

  /// Returns the sums, which are in this thread's area.
  float *sumShare(const OuterProductOperands &operands, Span tokens, Span columns,
                  std::byte *workspace) const {
    const PairScope scope(pairs);
    forEachPiece(tokens.count, blockTokens, [&](int64_t offset, int64_t count) {
      addBlock(operands, {tokens.first + offset, count}, columns, offset == 0,
               offset + count == tokens.count, workspace);
    });
    return sumBuffer.in(workspace);
  }

  void addBlock(const OuterProductOperands &operands, Span tokens, Span columns, bool isFirst,
                bool isLast, std::byte *workspace) const {
    Elements wideRows =
        (lhsIsWide ? operands.lhs : operands.rhs) + (tokens.first * wide + columns.first);
    Elements narrowRows = (lhsIsWide ? operands.rhs : operands.lhs) + tokens.first * narrow;
    Lookahead ahead(/*pace=*/6);
    if (!isLast) {
      ahead.addRows(narrowRows + blockTokens * narrow, blockTokens, narrow, narrow);
      ahead.addRows(wideRows + blockTokens * wide, blockTokens, wide, columns.count);
    }
    float *panel = panelBuffer.in(workspace), *sums = sumBuffer.in(workspace);
    TileMatmul product = takeNarrowRows(narrowRows, tokens.count, panel, workspace);
    product.resultStride = sumStride;
    product.fetches = ahead.fetches();
    forEachPiece(columns.count, kPanelColumns, [&](int64_t column, int64_t count) {
      product.columns = count;
      product.addend = isFirst ? nullptr : sums + column;
      product.result = sums + column;
      takeWideRows(wideRows + column, tokens.count, panel, product);
      (pairs ? pairs->multiply : simd().multiply)(product);
    });
  }

  /// Gives `panel` a row for every two tokens.
  void pairTokens(Elements rows, int64_t tokens, int64_t stride, int64_t columns,
                  float *panel) const {
    forEachPiece(tokens, kBlockSide, [&](int64_t first, int64_t count) {
      pairs->interleaveRows({(rows + first * stride).data, 2 * stride, count, columns},
                            panel + first / 2 * kPanelColumns, kPanelColumns, kRegisterSide);
    });
  }

  /// Starts a matmul with the transpose of the rows as its left factor.
  TileMatmul takeNarrowRows(Elements rows, int64_t tokens, float *panel,
                            std::byte *workspace) const {
    float *buffer = narrowBuffer.in(workspace);
    TileMatmul product{};
    product.rows = narrow;
    product.depth = pairs ? roundUp(tokens, kBlockSide) / 2 : tokens;
    product.lhsRowStride = pairs ? kBlockWords : 1;
    product.lhsDepthStride = pairs ? 1 : narrow;
    if (pairs) {
      pairTokens(rows, tokens, narrow, narrow, panel);
      simd().transpose(panel, kPanelColumns, buffer, kBlockWords, product.depth, narrow);
    }
    product.lhs = pairs ? buffer : rows.read(tokens * narrow, buffer);
    return product;
  }

  /// Makes the rows its right factor, where they lie or else in `panel`.
  void takeWideRows(Elements rows, int64_t tokens, float *panel, TileMatmul &product) const {
    product.rhs = rows.isF32() ? rows.floats() : panel;
    product.rhsStride = rows.isF32() ? wide : kPanelColumns;
    if (pairs) {
      pairTokens(rows, tokens, wide, product.columns, panel);
    } else if (!rows.isF32()) {
      for (int64_t token = 0; token < tokens; ++token)
        (rows + token * wide).widenTo(panel + token * kPanelColumns, product.columns);
    }
  }

  /// In order, so that every run gives the same bits.
  void addShares(const OuterProductOperands &operands, int64_t shares, std::byte *workspace) const {
    float *shared = shareBuffer.in(workspace);
    const int64_t grain =
        std::min(roundUp(ceilDiv(wide, omp_get_max_threads()), kColumnGroup), sumStride);
    forEachRange(wide, grain, [&](int64_t first, int64_t count) {
      float *sums = sumBuffer.in(workspace);
      for (int64_t row = 0; row < narrow; ++row) {
        std::copy_n(shared + row * wide + first, count, sums + row * sumStride);
        for (int64_t share = 1; share < shares; ++share)
          addTo(sums + row * sumStride, Elements(shared + (share * narrow + row) * wide + first),
                count);
      }
      deliver(operands, sums, {first, count}, workspace);
    });
  }

  /// Gives the sums the result's layout.
  void deliver(const OuterProductOperands &operands, float *sums, Span columns,
               std::byte *workspace) const {
    auto write = [&](float *values, int64_t offset, int64_t count) {
      if (operands.accumulates)
        addTo(operands.result + offset, Elements(values), count);
      else
        std::copy_n(values, count, operands.result + offset);
    };
    if (!lhsIsWide) {
      for (int64_t row = 0; row < narrow; ++row)
        write(sums + row * sumStride, row * wide + columns.first, columns.count);
      return;
    }
    float *panel = panelBuffer.in(workspace);
    forEachPiece(columns.count, kPanelColumns, [&](int64_t offset, int64_t count) {
      simd().transpose(sums + offset, sumStride, panel, narrow, narrow, count);
      write(panel, (columns.first + offset) * narrow, count * narrow);
    });
  }

  const PairLoops *pairs;
  bool lhsIsWide;
  int64_t narrow, wide, blockTokens, maxShares, columnTasks;
  /// An odd number of cache lines.
  int64_t sumStride;
  Scratch<float> shareBuffer, sumBuffer, narrowBuffer, panelBuffer;
};

} // namespace

OuterProduct planSkinnyOuterProduct(KernelBuilder &builder, const OuterProductSpec &spec) {
  if (!isThin(spec.lhsWidth, spec.rhsWidth))
    return nullptr;
  return SkinnyOuterProduct(builder, spec);
}

} // namespace graft::runtime::cpu
