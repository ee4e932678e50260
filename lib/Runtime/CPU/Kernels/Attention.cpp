// Attention with an online softmax. A task is one tile of one head's queries.

#include "Kernels.h"
#include "Kernels/AttentionTiles.h"

#include <cmath>

namespace graft::runtime::cpu {
namespace {

class Attention {
public:
  Attention(KernelBuilder &builder, const AttentionOperands &op)
      : tiles(builder, op, /*isGradient=*/false), sinks(op.sinks), result(op.result),
        logSumExp(op.logSumExp) {
    queryBuffer = builder.perThread<float>(tiles.factorWords(tiles.headSize));
    outputBuffer = builder.perThread<float>(tiles.tileWidth * tiles.valueSize);
    shiftBuffer = builder.perThread<float>(tiles.tileWidth);
    totalBuffer = builder.perThread<float>(tiles.tileWidth);
  }

  void operator()(const Rows &rows, std::byte *workspace) const {
    tiles.packKeysAndValues(rows, workspace);
    int64_t tileCount = 0;
    for (int64_t row = 0; row < rows.count(); ++row)
      tileCount += tiles.tilesIn(rows, row);
    int64_t tasks = tileCount * tiles.heads;
    forEachLocalTask(tasks, [&](int64_t task) {
      int64_t next = task + 1;
      attend(rows, workspace, tileOfTask(rows, task),
             next < tasks ? std::optional(tileOfTask(rows, next)) : std::nullopt);
    });
  }

private:
  /// A head's later tiles see more keys, so they start first.
  QueryTile tileOfTask(const Rows &rows, int64_t task) const {
    int64_t row = 0;
    while (task >= tiles.tilesIn(rows, row) * tiles.heads)
      task -= tiles.tilesIn(rows, row++) * tiles.heads;
    int64_t count = tiles.tilesIn(rows, row);
    return tiles.tileAt(rows, row, task / count, count - 1 - task % count);
  }

  void attend(const Rows &rows, std::byte *workspace, const QueryTile &tile,
              std::optional<QueryTile> next) const {
    const PairScope scope(tiles.pairs);
    float *queries = queryBuffer.in(workspace);
    float *outputs = outputBuffer.in(workspace);
    float *shifts = shiftBuffer.in(workspace);
    float *totals = totalBuffer.in(workspace);
    tiles.gatherForDots(tile, tiles.query, queries, workspace);
    std::fill_n(outputs, tiles.valueSize * tiles.tileWidth, 0.0F);
    // A sink is a first key, whose value is zeros.
    float sink = -INFINITY;
    if (sinks)
      (Elements(sinks) + tile.head).widenTo(&sink, 1);
    std::fill_n(shifts, tiles.tileWidth, sink);
    std::fill_n(totals, tiles.tileWidth, sinks ? 1.0F : 0.0F);

    Lookahead ahead;
    tiles.list(tile, result, ahead);
    if (next)
      tiles.list(*next, tiles.query, ahead);
    auto addKeys = [&](const ScoreTile &scores, const HeadVectors &, const HeadVectors &values) {
      simd().weighScores(scores, shifts, totals, outputs, tiles.valueSize);
      tiles.addWeighted(scores, values, scores.scores, outputs, workspace, ahead);
    };
    tiles.forEachScoreTile(rows, workspace, tile, queries, ahead, addKeys);

    tiles.scatter(tile, outputs, result, workspace,
                  [&](int64_t index) { return 1 / totals[index]; });
    for (int64_t index = 0; index < tile.count; ++index)
      logSumExp.as<float>()[tiles.vectorOf(tile, index)] = shifts[index] + std::log(totals[index]);
  }

  AttentionTiles tiles;
  Operand sinks, result, logSumExp;
  Scratch<float> queryBuffer, outputBuffer, shiftBuffer, totalBuffer;
};

} // namespace

Launch buildAttention(KernelBuilder &builder) { return Attention(builder, readAttention(builder)); }

} // namespace graft::runtime::cpu
