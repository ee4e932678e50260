// The softmax of a tile of scores. Each lane is a query, so nothing is reduced across lanes.

#include "Simd/Math.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

constexpr int64_t kQueryTile = 4 * kLanes;
/// How far a score may exceed its query's shift. Most tiles then leave the outputs as they are.
constexpr float kShiftSlack = 3;

bool isAnySet(Ints mask) { return sumOfLanes(mask ? splat(1) : Floats{}) != 0; }

/// The queries in one vector of a tile's columns. Most tiles neither mask nor drop anything, and
/// their loops are compiled without those steps.
template <bool IsPlain> class Queries {
public:
  Queries(const ScoreTile &tile, int64_t column)
      : places(laneIndices() + static_cast<int32_t>(tile.firstQuery + column)), rate(tile.dropout),
        firstKey(tile.firstKey), dropsOut(!IsPlain && tile.randomKeys) {
    Ints reach = Ints{} + tile.window;
    if (!IsPlain && tile.chunk != 0) {
      const Ints inChunk = places % tile.chunk + 1;
      reach = inChunk < reach ? inChunk : reach;
    }
    reaches = __builtin_bit_cast(Bits, reach);
    for (int lane = 0; dropsOut && lane < kLanes; ++lane) {
      keyLow[lane] = static_cast<uint32_t>(tile.randomKeys[column + lane]);
      keyHigh[lane] = static_cast<uint32_t>(tile.randomKeys[column + lane] >> 32);
    }
  }

  /// Gives minus infinity to the queries that cannot see the tile's `key`.
  Floats masked(int64_t key, Floats scores) const {
    if (IsPlain)
      return scores;
    // A later key's distance is negative, and so too large without its sign.
    const auto distances = __builtin_bit_cast(Bits, places - static_cast<int32_t>(firstKey + key));
    return distances < reaches ? scores : splat(-kInfinity);
  }

  Floats droppedOut(int64_t key, Floats values) const {
    if (!dropsOut)
      return values;
    Bits indices = Bits{} + static_cast<uint32_t>(firstKey + key);
    return values * dropoutFactors(rate, keyLow, keyHigh, indices);
  }

private:
  Ints places;
  /// How many keys each query sees at most.
  Bits reaches{};
  Bits keyLow{}, keyHigh{};
  DropoutRate rate;
  int32_t firstKey;
  bool dropsOut;
};

/// Calls `body(column, queries)` for each vector of the tile's columns.
template <typename Body> [[gnu::flatten]] void forEachQueries(const ScoreTile &tile, Body body) {
  for (int64_t column = tile.firstColumn; column < tile.endColumn; column += kLanes) {
    const int64_t nearest = tile.firstQuery + column - (tile.firstKey + tile.keys - 1);
    const int64_t farthest = tile.firstQuery + column + kLanes - 1 - tile.firstKey;
    const bool isInOneChunk = tile.chunk == 0 || tile.firstKey % tile.chunk + farthest < tile.chunk;
    if (nearest >= 0 && farthest < tile.window && isInOneChunk && !tile.randomKeys)
      body(column, Queries<true>(tile, column));
    else
      body(column, Queries<false>(tile, column));
  }
}

/// Scales the scores, caps or biases them, and returns the scale that they still lack. That is a
/// power of two: any other product would differ between the loops that round it and those that fuse
/// it.
float adjustScores(const ScoreTile &tile) {
  const auto change = [&](auto function) {
    for (int64_t key = 0; key < tile.keys; ++key)
      for (int64_t column = tile.firstColumn; column < tile.endColumn; column += kLanes) {
        float *scores = tile.scores + key * kQueryTile + column;
        store(scores, function(load(scores), key));
      }
  };
  constexpr uint32_t kFraction = 0x7fffff;
  const float scale = tile.scale, cap = tile.softCap;
  if (cap != 0)
    change([=](Floats scores, int64_t) { return cap * hyperbolicTangent(scores * scale / cap); });
  else if (tile.biases)
    change([&](Floats scores, int64_t key) {
      return scores * scale + tile.biases[key * tile.biasStride];
    });
  else if ((__builtin_bit_cast(uint32_t, scale) & kFraction) != 0)
    change([=](Floats scores, int64_t) { return scores * scale; });
  else
    return scale;
  return 1;
}

void weighScores(const ScoreTile &tile, float *shifts, float *totals, float *outputs,
                 int64_t valueSize) {
  const float scale = adjustScores(tile);
  forEachQueries(tile, [=](int64_t column, const auto queries) {
    const int64_t keys = tile.keys;
    float *scores = tile.scores + column;
    const auto scoresOf = [=](int64_t key) {
      return queries.masked(key, load(scores + key * kQueryTile) * scale);
    };

    // Two chains, so that each comparison need not wait for the last.
    Floats even = splat(-kInfinity), odd = greater(scoresOf(keys - 1), even);
#pragma GCC unroll 2
    for (int64_t key = 0; key + 1 < keys; key += 2) {
      even = greater(scoresOf(key), even);
      odd = greater(scoresOf(key + 1), odd);
    }
    const Floats largest = greater(even, odd), previous = load(shifts + column);
    const Ints rises = largest > previous + kShiftSlack;
    const Floats current = rises ? largest : previous;
    store(shifts + column, current);

    // A query may have seen no key so far, and the difference of two infinities is NaN.
    const Floats shift = current == -kInfinity ? Floats{} : current;
    Floats total{};
#pragma GCC unroll 2
    for (int64_t key = 0; key < keys; ++key) {
      const Floats weights = softmaxWeight(scoresOf(key) - shift);
      total += weights;
      store(scores + key * kQueryTile, queries.droppedOut(key, weights));
    }

    const Floats correction = softmaxWeight(previous - shift);
    store(totals + column, load(totals + column) * correction + total);
    // Before a query's first key, its outputs are zeros.
    if (!isAnySet(rises & (previous != -kInfinity)))
      return;
    for (int64_t feature = 0; feature < valueSize; ++feature) {
      float *output = outputs + feature * kQueryTile + column;
      store(output, load(output) * correction);
    }
  });
}

void weighScoresGrad(const ScoreTile &tile, const float *logSumExp, const float *deltas,
                     float *gradients) {
  const float scale = adjustScores(tile);
  forEachQueries(tile, [=](int64_t column, const auto queries) {
    const Floats shift = load(logSumExp + column), delta = load(deltas + column);
#pragma GCC unroll 2
    for (int64_t key = 0; key < tile.keys; ++key) {
      const Whole at{key * kQueryTile + column};
      const Floats scores = at.load(tile.scores) * scale;
      const Floats probabilities = softmaxWeight(queries.masked(key, scores) - shift);
      at.store(tile.scores, queries.droppedOut(key, probabilities));
      Floats slopes = probabilities * (queries.droppedOut(key, at.load(gradients)) - delta);
      if (tile.softCap != 0) {
        const Floats tangents = scores / tile.softCap;
        slopes *= 1 - tangents * tangents;
      }
      at.store(gradients, slopes);
    }
  });
}

} // namespace

void installAttention(Simd &table) {
  table.queryTile = kQueryTile;
  table.weighScores = weighScores;
  table.weighScoresGrad = weighScoresGrad;
}

} // namespace graft::runtime::cpu::GRAFT_ISA
