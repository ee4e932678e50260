// Where linear attention keeps its matrices. A device can take all of this.

#ifndef GRAFT_LIB_RUNTIME_RECURRENCE_WORKSPACE_H
#define GRAFT_LIB_RUNTIME_RECURRENCE_WORKSPACE_H

#include "Operands/Recurrent.h"
#include "Operands/RowTiles.h"
#include "Recurrence/Team.h"

#include "graft/Support/Recurrence.h"

namespace graft::runtime::recurrence {

/// Up to `kChunkTokens` of a row's tokens.
struct Chunk {
  constexpr explicit Chunk(const RowTile &tile)
      : token(tile.rowStart + tile.first),
        count(std::min(tile.rowLength - tile.first, int{kChunkTokens})), isFirst(tile.first == 0),
        isLast(tile.first + kChunkTokens >= tile.rowLength) {}

  int64_t token;
  int count;
  bool isFirst, isLast;
};

/// An odd number of cache lines, so that a column of a tile spreads over the cache's sets.
constexpr int strideFor(int columns) { return ((columns + 15) / 16 | 1) * 16; }

// Chunks.h and Gradients.h say what each of these is.
enum class Gate : uint8_t { Decay, Beta, FromStart, ToEnd };
enum class Square : uint8_t { Scores, Inverse, Overlaps };
enum class Values : uint8_t { Writes, Slopes };
enum class State : uint8_t { Value, Gradient };

/// What one stage leaves for the next, for each head of a pass.
class Records {
public:
  /// `heads` is the most that a pass has.
  Records(const RecurrentSettings &op, int64_t heads, int64_t tokenCapacity)
      : keySize(op.keySize), valueSize(op.valueSize), capacity(roundUp(tokenCapacity, 16)),
        slots(ceilDiv(tokenCapacity, kChunkTokens)) {
    const int64_t gradients = op.isGradient ? 2 : 0;
    squareStart = (static_cast<int>(Gate::ToEnd) + 1) * capacity;
    valueStart = squareStart + (op.delta ? 3 : 1) * capacity * strideFor(kChunkTokens);
    stateStart = valueStart + gradients * capacity * strideFor(valueSize);
    headFloats = stateStart + gradients * slots * keySize * strideFor(valueSize);
    sumStart = heads * headFloats;
    floats = sumStart + (op.group > heads ? gradients * capacity * strideFor(keySize) : 0);
  }

  int64_t countFloats() const { return floats; }
  Records in(float *memory) const {
    Records placed = *this;
    placed.data = memory;
    return placed;
  }

  // `head` counts from the first of the pass.

  constexpr float *gates(Gate kind, int64_t head, const Chunk &chunk) const {
    return data + head * headFloats + static_cast<int>(kind) * capacity + chunk.token;
  }
  constexpr Tile square(Square kind, int64_t head, const Chunk &chunk) const {
    return byToken(head * headFloats + squareStart, static_cast<int>(kind), chunk,
                   strideFor(kChunkTokens))
        .someColumns(0, chunk.count);
  }
  constexpr Tile values(Values kind, int64_t head, const Chunk &chunk) const {
    return byToken(head * headFloats + valueStart, static_cast<int>(kind), chunk,
                   strideFor(valueSize))
        .someColumns(0, valueSize);
  }
  /// Between the chunk that starts at `token` and the one before it. A row starts with no state, so
  /// any two such tokens are at least a chunk apart.
  constexpr Tile state(State kind, int64_t head, int64_t token) const {
    const int stride = strideFor(valueSize);
    const int64_t slot = static_cast<int>(kind) * slots + token / kChunkTokens;
    return {data + head * headFloats + stateStart + slot * keySize * stride, keySize, valueSize,
            stride};
  }
  /// The gradient of the queries or of the keys so far, if a group takes several passes.
  constexpr Tile sums(bool ofKeys, const Chunk &chunk) const {
    return byToken(sumStart, ofKeys ? 1 : 0, chunk, strideFor(keySize)).someColumns(0, keySize);
  }

private:
  constexpr Tile byToken(int64_t start, int kind, const Chunk &chunk, int stride) const {
    return {data + start + (kind * capacity + chunk.token) * stride, chunk.count, stride, stride};
  }

  float *data = nullptr;
  int keySize, valueSize;
  int64_t capacity, slots;
  int64_t squareStart, valueStart, stateStart, headFloats, sumStart, floats;
};

/// Hands out a team's own memory. A copy takes what follows, and gives it back when it ends.
class Desk {
public:
  /// The most that any stage takes, if all its tiles were as wide as the widest.
  static constexpr int64_t countFloats(const RecurrentSettings &op) {
    const int64_t wide = std::max(std::max(op.keySize, op.valueSize), int{kChunkTokens});
    const int64_t stride = strideFor(static_cast<int>(wide));
    return (kTilesOfTokens * kChunkTokens + kTilesOfFeatures * wide) * stride;
  }

  constexpr explicit Desk(float *memory) : next(memory) {}

  constexpr Tile take(int rows, int columns) {
    const Tile tile{next, rows, columns, strideFor(columns)};
    next += int64_t{rows} * tile.rowStride;
    return tile;
  }
  constexpr float *takeVector(int count) { return take(1, count).data; }

private:
  static constexpr int64_t kTilesOfTokens = 10, kTilesOfFeatures = 1;

  float *next;
};

} // namespace graft::runtime::recurrence

#endif // GRAFT_LIB_RUNTIME_RECURRENCE_WORKSPACE_H
