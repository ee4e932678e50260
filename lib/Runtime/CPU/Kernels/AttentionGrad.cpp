// The gradients of attention, with the probabilities P computed again from the log-sum-exp:
//
//   dS = P * (dO · Vᵀ - rowsum(dO * O)),   dV = Pᵀ · dO,   dK = dSᵀ · Q,   dQ = dS · K
//
// The query tiles that use one key head in one row are dealt out to a few shares, each a task. A
// share sums its own dK and dV, and the shares are then added in order, so nothing is atomic.

#include "Kernels.h"
#include "Kernels/AttentionTiles.h"

#include <cmath>
#include <numeric>

namespace graft::runtime::cpu {
namespace {

/// The fewest shares that give all threads the same work even on one row, or else two tasks each.
int64_t countShares(int64_t threads, int64_t keyHeads) {
  return std::min(threads / std::gcd(threads, keyHeads), ceilDiv(2 * threads, keyHeads));
}

class AttentionGrad {
public:
  AttentionGrad(KernelBuilder &builder, const AttentionGradOperands &op)
      : gradient(op.gradient), tiles(builder, op, /*isGradient=*/true), output(op.output),
        logSumExp(op.logSumExp), shares(countShares(builder.threads(), tiles.keyHeads)) {
    const auto reserveSums = [&](const Operand &result, int64_t size) {
      const int64_t elements = result ? tiles.packedOffset(tiles.keyHeads * shares, 0, size) : 0;
      return SharedGradient{result, size, builder.shared<float>(elements)};
    };
    queryGradient = op.queryGradient;
    keyGradient = reserveSums(op.keyGradient, tiles.headSize);
    valueGradient = reserveSums(op.valueGradient, tiles.valueSize);
    for (Scratch<float> *buffer : {&queriesByQuery, &queriesByFeature})
      *buffer = builder.perThread<float>(tiles.factorWords(tiles.headSize));
    for (Scratch<float> *buffer : {&gradientsByQuery, &gradientsByFeature})
      *buffer = builder.perThread<float>(tiles.factorWords(tiles.valueSize));
    resultsByFeature = builder.perThread<float>(tiles.tileWidth * tiles.headSize);
    scoreGradientBuffer = builder.perThread<float>(tiles.keyTile * tiles.tileWidth);
    shiftBuffer = builder.perThread<float>(tiles.tileWidth);
    deltaBuffer = builder.perThread<float>(tiles.tileWidth);
    vectorBuffer = builder.perThread<float>(2 * tiles.valueSize);
  }

  void operator()(const Rows &rows, std::byte *workspace) const {
    tiles.packKeysAndValues(rows, workspace);
    int64_t rowTasks = tiles.keyHeads * shares;
    forEachLocalTask(rows.count() * rowTasks, [&](int64_t task) {
      runShare(rows, workspace, task / rowTasks, task % rowTasks);
    });
    forEachRow(rows.tokens(), rowTasks * tiles.headSize, [&](int64_t token) {
      addShares(workspace, keyGradient, tiles.scale, token);
      addShares(workspace, valueGradient, /*factor=*/1, token);
    });
  }

private:
  /// The gradient of the keys or values. `sums` is `[key heads * shares, capacity, size]`.
  struct SharedGradient {
    Operand result;
    int64_t size = 0;
    Scratch<float> sums;
  };

  /// `slot` counts the shares of all key heads.
  void runShare(const Rows &rows, std::byte *workspace, int64_t row, int64_t slot) const {
    const PairScope scope(tiles.pairs);
    auto startSums = [&](const SharedGradient &shared) -> float * {
      if (!shared.result)
        return nullptr;
      float *sums =
          shared.sums.in(workspace) + tiles.packedOffset(slot, rows.offsets[row], shared.size);
      std::fill_n(sums, (rows.offsets[row + 1] - rows.offsets[row]) * shared.size, 0.0F);
      return sums;
    };
    float *keySums = startSums(keyGradient);
    float *valueSums = startSums(valueGradient);

    int64_t firstHead = tiles.firstHeadOf(slot / shares);
    int64_t group = tiles.firstHeadOf(slot / shares + 1) - firstHead;
    int64_t items = tiles.tilesIn(rows, row) * group;
    auto tileOf = [&](int64_t item) {
      return tiles.tileAt(rows, row, firstHead + item % group, item / group);
    };
    for (int64_t item = slot % shares; item < items; item += shares) {
      Lookahead ahead;
      tiles.list(tileOf(item), queryGradient, ahead);
      if (item + shares < items)
        for (const Operand *input : {&tiles.query, &gradient, &output})
          tiles.list(tileOf(item + shares), *input, ahead);
      runTile(rows, workspace, tileOf(item), keySums, valueSums, ahead);
    }
  }

  /// The sums start at the row's first key, and are null if they are not wanted.
  void runTile(const Rows &rows, std::byte *workspace, const QueryTile &tile, float *keySums,
               float *valueSums, Lookahead &ahead) const {
    float *queries = queriesByQuery.in(workspace);
    float *gradients = gradientsByQuery.in(workspace);
    float *results = resultsByFeature.in(workspace);
    float *scoreGradients = scoreGradientBuffer.in(workspace);
    tiles.gatherForDots(tile, tiles.query, queriesByFeature.in(workspace), workspace);
    tiles.gatherForDots(tile, gradient, gradientsByFeature.in(workspace), workspace);
    tiles.gatherForSums(tile, tiles.query, queries);
    tiles.gatherForSums(tile, gradient, gradients);
    gatherStatistics(workspace, tile);
    std::fill_n(results, tiles.headSize * tiles.tileWidth, 0.0F);

    auto addKeys = [&](const ScoreTile &scores, const HeadVectors &keys,
                       const HeadVectors &values) {
      tiles.dotWithQueries(scores, values, gradientsByFeature.in(workspace), scoreGradients, ahead);
      simd().weighScoresGrad(scores, shiftBuffer.in(workspace), deltaBuffer.in(workspace),
                             scoreGradients);
      if (valueSums)
        tiles.addOverQueries(tile, scores, scores.scores, gradients, values.size,
                             valueSums + scores.firstKey * values.size, workspace, ahead);
      if (keySums)
        tiles.addOverQueries(tile, scores, scoreGradients, queries, keys.size,
                             keySums + scores.firstKey * keys.size, workspace, ahead);
      if (queryGradient)
        tiles.addWeighted(scores, keys, scoreGradients, results, workspace, ahead);
    };
    tiles.forEachScoreTile(rows, workspace, tile, queriesByFeature.in(workspace), ahead, addKeys);

    if (queryGradient)
      tiles.scatter(tile, results, queryGradient, workspace, [&](int64_t) { return tiles.scale; });
  }

  void gatherStatistics(std::byte *workspace, const QueryTile &tile) const {
    float *shifts = shiftBuffer.in(workspace);
    float *deltas = deltaBuffer.in(workspace);
    // The queries that the tile lacks get no probability, however large a bias is.
    std::fill_n(shifts, tiles.tileWidth, INFINITY);
    std::fill_n(deltas, tiles.tileWidth, 0.0F);
    float *buffer = vectorBuffer.in(workspace);
    const int64_t size = tiles.valueSize;
    for (int64_t index = 0; index < tile.count; ++index) {
      const int64_t vector = tiles.vectorOf(tile, index);
      shifts[index] = logSumExp.as<float>()[vector];
      const float *outputs = (Elements(output) + vector * size).read(size, buffer);
      const float *gradients = (Elements(gradient) + vector * size).read(size, buffer + size);
      deltas[index] = static_cast<float>(simd().dot(outputs, gradients, size));
    }
  }

  void addShares(std::byte *workspace, const SharedGradient &shared, float factor,
                 int64_t token) const {
    for (int64_t head = 0; shared.result && head < tiles.keyHeads; ++head) {
      float *total =
          shared.sums.in(workspace) + tiles.packedOffset(head * shares, token, shared.size);
      for (int64_t share = 1; share < shares; ++share)
        addTo(total, Elements(total + tiles.packedOffset(share, 0, shared.size)), shared.size);
      if (factor != 1)
        simd().scale(total, factor, total, shared.size);
      (Elements(shared.result) + (token * tiles.keyHeads + head) * shared.size)
          .write(total, shared.size);
    }
  }

  Operand gradient;
  AttentionTiles tiles;
  Operand output, logSumExp, queryGradient;
  SharedGradient keyGradient, valueGradient;
  int64_t shares;
  Scratch<float> queriesByQuery, queriesByFeature, gradientsByQuery, gradientsByFeature,
      resultsByFeature, scoreGradientBuffer, shiftBuffer, deltaBuffer, vectorBuffer;
};

} // namespace

Launch buildAttentionGrad(KernelBuilder &builder) {
  return AttentionGrad(builder, readAttentionGrad(builder));
}

} // namespace graft::runtime::cpu
