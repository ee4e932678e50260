#include "Kernels/AttentionTiles.h"

namespace graft::runtime::cpu {

/// With any tile of queries, this is whole register blocks.
static int64_t chooseKeyTile(const PairLoops *pairs) {
  constexpr int64_t kFloatTileScores = 48 * 64, kPairKeys = 144;
  if (!pairs)
    return kFloatTileScores / simd().queryTile;
  return pairs->isMatrixUnit ? 4 * kBlockSide : kPairKeys;
}

AttentionTiles::AttentionTiles(KernelBuilder &builder, const AttentionInputs &inputs,
                               bool isGradient)
    : AttentionSettings(inputs.settings), query(inputs.query),
      pairs(roundsWeights ? pairLoopsFor(query.type.element) : nullptr),
      tileWidth(simd().queryTile), keyTile(chooseKeyTile(pairs)), bias(inputs.bias),
      capacity(builder.tokenCapacity()), multiply(pairs ? pairs->multiply : simd().multiply),
      packedKeys(builder, inputs.key, pairs, {.dots = true, .sums = isGradient}),
      packedValues(builder, inputs.value, pairs, {.dots = isGradient, .sums = !isGradient}) {
  // Without a window, even the columns past the end of a row are in range.
  if (window == 0)
    window = capacity + tileWidth;

  scoreBuffer = builder.perThread<float>(keyTile * tileWidth);
  stageBuffer = builder.perThread<float>(tileWidth * std::max(headSize, valueSize));
  weightPairBuffer = builder.perThread<float>(pairs ? keyTile * tileWidth / 2 : 0);
  randomKeyBuffer = builder.perThread<uint64_t>(tileWidth);
}

void AttentionTiles::packKeysAndValues(const Rows &rows, std::byte *workspace) const {
  requireWholeRows(rows);
  constexpr int64_t kTokens = PackedHeads::kTokensAtOnce;
  // Each piece of a row is packed at its first token.
  forEachRow(rows.tokens(), keyHeads * headSize, [&](int64_t token) {
    const auto rowEnd = std::ranges::upper_bound(rows.offsets, token);
    const int64_t rowStart = rowEnd[-1];
    if ((token - rowStart) % kTokens != 0)
      return;
    const Span places{token - rowStart, std::min<int64_t>(kTokens, *rowEnd - token)};
    packedKeys.pack(rowStart, places, workspace);
    packedValues.pack(rowStart, places, workspace);
  });
}

QueryTile AttentionTiles::tileAt(const Rows &rows, int64_t row, int64_t head, int64_t index) const {
  const int64_t length = rows.offsets[row + 1] - rows.offsets[row];
  // A short tile wastes least as a row's first, which sees the fewest keys. On the matrix unit,
  // that would leave every later tile a part of a register of keys.
  const int64_t lack = pairs && pairs->isMatrixUnit ? 0 : roundUp(length, tileWidth) - length;
  const int64_t first = std::max<int64_t>(index * tileWidth - lack, 0);
  const int64_t end = std::min((index + 1) * tileWidth - lack, length);
  return {row, head, rows.offsets[row], first, end - first};
}

void AttentionTiles::gatherForDots(const QueryTile &tile, const Operand &source, float *byFeature,
                                   std::byte *workspace) const {
  const int64_t size = source.dim(2);
  const int64_t words = wordsOf(size);
  float *stage = stageBuffer.in(workspace);
  copyAsWords(Elements(source) + vectorOf(tile, 0) * size, heads * size, tile.count, size,
              pairs != nullptr, stage);
  std::fill(stage + tile.count * words, stage + tileWidth * words, 0.0F);
  simd().transpose(stage, words, byFeature, tileWidth, tileWidth, words);
}

void AttentionTiles::gatherForSums(const QueryTile &tile, const Operand &source,
                                   float *byQuery) const {
  const int64_t size = source.dim(2);
  const Elements vectors = Elements(source) + vectorOf(tile, 0) * size;
  const int64_t stride = heads * size;
  if (!pairs)
    return copyAsWords(vectors, stride, tile.count, size, /*asPairs=*/false, byQuery);
  const int64_t rowWords = roundUp(size, kRegisterSide);
  forEachPiece(tile.count, kBlockSide, [&](int64_t first, int64_t count) {
    pairs->interleaveRows({(vectors + first * stride).data, 2 * stride, count, size},
                          byQuery + first / 2 * rowWords, rowWords, kRegisterSide);
  });
}

void AttentionTiles::dotWithQueries(const ScoreTile &scores, const HeadVectors &vectors,
                                    const float *byFeature, float *result, Lookahead &ahead) const {
  multiply({.rows = scores.keys,
            .columns = scores.endColumn - scores.firstColumn,
            .depth = wordsOf(vectors.size),
            .lhs = vectors.forDots,
            .lhsRowStride = wordsOf(vectors.size),
            .lhsDepthStride = 1,
            .rhs = byFeature + scores.firstColumn,
            .rhsStride = tileWidth,
            .addend = nullptr,
            .result = result + scores.firstColumn,
            .resultStride = tileWidth,
            .fetches = ahead.fetches()});
}

void AttentionTiles::addWeighted(const ScoreTile &scores, const HeadVectors &vectors,
                                 const float *weights, float *byFeature, std::byte *workspace,
                                 Lookahead &ahead) const {
  const int64_t columns = scores.endColumn - scores.firstColumn;
  const float *words = weights + scores.firstColumn;
  if (pairs) {
    float *rounded = weightPairBuffer.in(workspace);
    pairs->pairRows({words, tileWidth, scores.keys, columns}, rounded, tileWidth);
    words = rounded;
  }
  multiply({.rows = vectors.size,
            .columns = columns,
            .depth = wordsOf(scores.keys),
            .lhs = vectors.forSums,
            .lhsRowStride = vectors.featureStride,
            .lhsDepthStride = vectors.tokenStride,
            .rhs = words,
            .rhsStride = tileWidth,
            .addend = byFeature + scores.firstColumn,
            .result = byFeature + scores.firstColumn,
            .resultStride = tileWidth,
            .fetches = ahead.fetches()});
}

void AttentionTiles::addOverQueries(const QueryTile &tile, const ScoreTile &scores,
                                    const float *weights, const float *byQuery, int64_t size,
                                    float *sums, std::byte *workspace, Lookahead &ahead) const {
  const float *words = weights + scores.firstColumn;
  if (pairs) {
    float *rounded = weightPairBuffer.in(workspace);
    pairs->pairColumns({words, tileWidth, scores.keys, scores.endColumn - scores.firstColumn},
                       rounded, wordsOf(tileWidth));
    words = rounded;
  }
  const int64_t rowWords = pairs ? roundUp(size, kRegisterSide) : size;
  multiply({.rows = scores.keys,
            .columns = size,
            .depth = wordsOf(tile.count - scores.firstColumn),
            .lhs = words,
            .lhsRowStride = wordsOf(tileWidth),
            .lhsDepthStride = 1,
            .rhs = byQuery + wordsOf(scores.firstColumn) * rowWords,
            .rhsStride = rowWords,
            .addend = sums,
            .result = sums,
            .resultStride = size,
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
