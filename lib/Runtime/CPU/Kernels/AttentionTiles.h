// What attention and its gradient share.
//
// Both take a tile of one head's queries and walk the tiles of keys that those can see, so no
// tokens-by-tokens matrix exists. Scores are held transposed, a row for each key. Then only the
// queries need transposing, once for all their keys, and the softmax runs down the columns.
//
// The factors of their matmuls are words. Those are pairs of bf16 where the CPU multiplies such,
// and the weights may be rounded. Otherwise they are fp32.

#ifndef GRAFT_LIB_RUNTIME_CPU_KERNELS_ATTENTIONTILES_H
#define GRAFT_LIB_RUNTIME_CPU_KERNELS_ATTENTIONTILES_H

#include "Kernels/PackedHeads.h"
#include "Lookahead.h"
#include "Operands/Attention.h"

namespace graft::runtime::cpu {

/// Consecutive queries of one head, within one packed row.
struct QueryTile {
  int64_t row, head;
  /// The token that the row starts at.
  int64_t rowStart;
  /// The first query's place in the row.
  int64_t first;
  int64_t count;
};

class AttentionTiles : public AttentionSettings {
public:
  AttentionTiles(KernelBuilder &builder, const AttentionInputs &inputs, bool isGradient);

  void packKeysAndValues(const Rows &rows, std::byte *workspace) const;
  QueryTile tileAt(const Rows &rows, int64_t row, int64_t head, int64_t index) const;
  int64_t tilesIn(const Rows &rows, int64_t row) const {
    return ceilDiv(rows.offsets[row + 1] - rows.offsets[row], tileWidth);
  }
  /// The number of a tile's `index`th query among those of all tokens and heads.
  int64_t vectorOf(const QueryTile &tile, int64_t index) const {
    return (tile.rowStart + tile.first + index) * heads + tile.head;
  }
  /// These gather the tile's part of `source` as a factor: with a column for each query, or with a
  /// row for each query or pair of them. The queries that the tile lacks are zeros.
  void gatherForDots(const QueryTile &tile, const Operand &source, float *byFeature,
                     std::byte *workspace) const;
  void gatherForSums(const QueryTile &tile, const Operand &source, float *byQuery) const;
  /// The room that either needs.
  int64_t factorWords(int64_t size) const {
    return wordsOf(tileWidth) * roundUp(size, kRegisterSide);
  }
  /// Lists the tile's part of a tensor that has the queries' heads, unless that is absent.
  void list(const QueryTile &tile, const Operand &tensor, Lookahead &ahead) const {
    if (!tensor)
      return;
    const int64_t size = tensor.dim(2);
    ahead.addRows(Elements(tensor) + vectorOf(tile, 0) * size, tile.count, heads * size, size);
  }
  /// Writes fp32 sums with a column for each query, each times `factorOf(index)`.
  template <typename Factor>
  void scatter(const QueryTile &tile, const float *byFeature, const Operand &result,
               std::byte *workspace, const Factor &factorOf) const {
    const int64_t size = result.dim(2);
    float *byQuery = stageBuffer.in(workspace);
    simd().transpose(byFeature, tileWidth, byQuery, size, size, tile.count);
    for (int64_t index = 0; index < tile.count; ++index, byQuery += size) {
      Elements vector = Elements(result) + vectorOf(tile, index) * size;
      simd().scale(byQuery, factorOf(index), vector.target(byQuery), size);
      vector.write(vector.target(byQuery), size);
    }
  }

  /// result[key, query] = vectors[key, :] · byFeature[:, query]
  void dotWithQueries(const ScoreTile &scores, const HeadVectors &vectors, const float *byFeature,
                      float *result, Lookahead &ahead) const;
  /// byFeature[:, query] += the sum over keys of vectors[key, :] * weights[key, query]
  void addWeighted(const ScoreTile &scores, const HeadVectors &vectors, const float *weights,
                   float *byFeature, std::byte *workspace, Lookahead &ahead) const;

  /// sums[key, :] += the sum over queries of weights[key, query] * byQuery[query, :]
  void addOverQueries(const QueryTile &tile, const ScoreTile &scores, const float *weights,
                      const float *byQuery, int64_t size, float *sums, std::byte *workspace,
                      Lookahead &ahead) const;

  /// Calls `body(scores, keys, values)` for each tile of keys that `tile` sees. `queries` are
  /// gathered for dots.
  template <typename Body>
  void forEachScoreTile(const Rows &rows, std::byte *workspace, const QueryTile &tile,
                        const float *queries, Lookahead &ahead, const Body &body) const {
    const uint64_t *randomKeys = deriveRandomKeys(rows, workspace, tile);
    auto takeKeys = [&](int64_t start, int64_t end, int64_t firstColumn) {
      forEachPiece(end - start, keyTile, [&](int64_t offset, int64_t count) {
        ScoreTile scores{.scores = scoreBuffer.in(workspace),
                         .keys = count,
                         .firstColumn = firstColumn,
                         .endColumn = roundUp(tile.count, kColumnGroup),
                         .firstKey = static_cast<int32_t>(start + offset),
                         .firstQuery = static_cast<int32_t>(tile.first),
                         .window = static_cast<int32_t>(window),
                         .chunk = static_cast<int32_t>(chunk),
                         .scale = scale,
                         .softCap = softCap,
                         .biases = biasesFrom(tile, start + offset),
                         .biasStride = heads,
                         .dropout = dropout.rate,
                         .randomKeys = randomKeys};
        int64_t head = keyHeadOf(tile.head);
        HeadVectors keys = packedKeys.at(head, tile.rowStart, scores.firstKey, workspace);
        dotWithQueries(scores, keys, queries, scores.scores, ahead);
        body(scores, keys, packedValues.at(head, tile.rowStart, scores.firstKey, workspace));
      });
    };
    // The first half of the queries cannot see the last keys. Tiles of keys start at whole pairs.
    const int64_t half = std::min(roundUp(tileWidth / 2, kColumnGroup), tile.count);
    const int64_t chunkStart = chunk == 0 ? 0 : tile.first / chunk * chunk;
    const int64_t start = std::max(chunkStart, tile.first - window + 1) / 2 * 2;
    const int64_t end = tile.first + tile.count;
    const int64_t middle = std::min(roundUp(tile.first + half, 2), end);
    takeKeys(start, middle, 0);
    takeKeys(middle, end, half);
  }

  /// Where a token's vector lies in a tensor of `[heads, capacity, size]`.
  int64_t packedOffset(int64_t head, int64_t token, int64_t size) const {
    return (head * capacity + token) * size;
  }

  Operand query;
  /// Null if the words are fp32.
  const PairLoops *pairs;
  /// The queries and the keys in a full tile.
  int64_t tileWidth, keyTile;

private:
  int64_t wordsOf(int64_t values) const { return pairs ? ceilDiv(values, 2) : values; }
  const float *biasesFrom(const QueryTile &tile, int64_t key) const {
    return bias ? bias.as<float>() + (tile.rowStart + key) * heads + tile.head : nullptr;
  }
  /// Null without dropout.
  const uint64_t *deriveRandomKeys(const Rows &rows, std::byte *workspace,
                                   const QueryTile &tile) const;

  Operand bias;
  int64_t capacity;
  void (*multiply)(const TileMatmul &);
  PackedHeads packedKeys, packedValues;
  Scratch<float> scoreBuffer, stageBuffer, weightPairBuffer;
  Scratch<uint64_t> randomKeyBuffer;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_KERNELS_ATTENTIONTILES_H
