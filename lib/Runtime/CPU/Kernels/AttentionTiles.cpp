#include "Kernels/AttentionTiles.h"

#include <cmath>

namespace graft::runtime::cpu {

/// With any tile of queries, these give a tile of keys that is whole register blocks.
static constexpr int64_t kFloatTileScores = 48 * 64, kPairKeyTile = 2 * kBlockSide;

static bool isPowerOfTwo(float value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5F;
}

AttentionTiles::AttentionTiles(KernelBuilder &builder, const AttentionInputs &inputs,
                               bool isGradient)
    : AttentionSettings(inputs.settings), query(inputs.query), pairs(query.type.element),
      tileWidth(simd().queryTile),
      keyTile(pairs.sums ? kPairKeyTile : kFloatTileScores / tileWidth),
      queryScale(pairs.dots && !isPowerOfTwo(scale) ? 1 : scale),
      scoreScale(queryScale == scale ? 1 : scale), capacity(builder.tokenCapacity()),
      multiplyDots(pairs.dots ? pairs.dots->multiply : simd().multiply),
      multiplySums(pairs.sums ? pairs.sums->multiply : simd().multiply),
      packedKeys(builder, inputs.key, {.dots = true, .sums = isGradient}),
      packedValues(builder, inputs.value, {.dots = isGradient, .sums = !isGradient}) {
  // Without a window, even the columns past the end of a row are in range.
  if (window == 0)
    window = capacity + tileWidth;

  scoreBuffer = builder.perThread<float>(keyTile * tileWidth);
  randomKeyBuffer = builder.perThread<uint64_t>(tileWidth);
}

void AttentionTiles::packKeysAndValues(const Rows &rows, std::byte *workspace) const {
  requireWholeRows(rows);
  constexpr int64_t kTokens = PackedHeads::kTokensAtOnce;
  forEachRow(ceilDiv(rows.tokens(), kTokens), kTokens * keyHeads * headSize, [&](int64_t piece) {
    Span tokens{piece * kTokens, std::min(kTokens, rows.tokens() - piece * kTokens)};
    packedKeys.pack(tokens, workspace);
    packedValues.pack(tokens, workspace);
  });
}

QueryTile AttentionTiles::tileAt(const Rows &rows, int64_t row, int64_t head, int64_t index) const {
  const int64_t length = rows.offsets[row + 1] - rows.offsets[row];
  // A short tile wastes least as a row's first, which sees the fewest keys. On the matrix unit,
  // that would leave every later tile a part of a register of keys.
  const int64_t lack = pairs.sums ? 0 : roundUp(length, tileWidth) - length;
  const int64_t first = std::max<int64_t>(index * tileWidth - lack, 0);
  const int64_t end = std::min((index + 1) * tileWidth - lack, length);
  return {row, head, rows.offsets[row], first, end - first};
}

void AttentionTiles::gather(const QueryTile &tile, const Operand &source, float factor,
                            float *byQuery, float *byFeature) const {
  for (int64_t index = 0; index < tile.count; ++index) {
    float *vector = byQuery + index * headSize;
    simd().scale((Elements(source) + vectorOf(tile, index) * headSize).read(headSize, vector),
                 factor, vector, headSize);
  }
  std::fill(byQuery + tile.count * headSize, byQuery + tileWidth * headSize, 0.0F);
  simd().transpose(byQuery, headSize, byFeature, tileWidth, tileWidth, headSize);
}

void AttentionTiles::prepareForDots(float *byFeature) const {
  if (pairs.dots)
    pairs.dots->pairRows(byFeature, headSize, tileWidth);
}

void AttentionTiles::prepareForSums(float *byQuery) const {
  if (pairs.sums)
    pairs.sums->pairWithSelf(byQuery, tileWidth * headSize);
}

void AttentionTiles::dotWithQueries(const ScoreTile &scores, const HeadVectors &vectors,
                                    const float *byFeature, float *result, Lookahead &ahead) const {
  multiplyDots({.rows = scores.keys,
                .columns = scores.endColumn - scores.firstColumn,
                .depth = vectors.dotWords,
                .lhs = vectors.forDots,
                .lhsRowStride = vectors.dotWords,
                .lhsDepthStride = 1,
                .rhs = byFeature + scores.firstColumn,
                .rhsStride = tileWidth,
                .addend = nullptr,
                .result = result + scores.firstColumn,
                .resultStride = tileWidth,
                .fetches = ahead.fetches()});
}

void AttentionTiles::addWeighted(const ScoreTile &scores, const HeadVectors &vectors,
                                 const float *weights, float *byFeature, Lookahead &ahead) const {
  multiplySums({.rows = headSize,
                .columns = scores.endColumn - scores.firstColumn,
                .depth = scores.keys,
                .lhs = vectors.forSums,
                .lhsRowStride = vectors.featureStride,
                .lhsDepthStride = vectors.tokenStride,
                .rhs = weights + scores.firstColumn,
                .rhsStride = tileWidth,
                .addend = byFeature + scores.firstColumn,
                .result = byFeature + scores.firstColumn,
                .resultStride = tileWidth,
                .fetches = ahead.fetches()});
}

void AttentionTiles::addOverQueries(const QueryTile &tile, const ScoreTile &scores,
                                    const float *weights, const float *byQuery, float *sums,
                                    Lookahead &ahead) const {
  multiplySums({.rows = scores.keys,
                .columns = headSize,
                .depth = tile.count - scores.firstColumn,
                .lhs = weights + scores.firstColumn,
                .lhsRowStride = tileWidth,
                .lhsDepthStride = 1,
                .rhs = byQuery + scores.firstColumn * headSize,
                .rhsStride = headSize,
                .addend = sums,
                .result = sums,
                .resultStride = headSize,
                .fetches = ahead.fetches()});
}

const uint64_t *AttentionTiles::deriveRandomKeys(const Rows &rows, std::byte *workspace,
                                                 const QueryTile &tile) const {
  if (!dropout.isOn())
    return nullptr;
  uint64_t *keys = randomKeyBuffer.in(workspace);
  for (int64_t index = 0; index < tileWidth; ++index)
    keys[index] =
        dropout.keyOf(rows.randomKeys[tile.row], tile.first + index, firstHead + tile.head);
  return keys;
}

} // namespace graft::runtime::cpu
