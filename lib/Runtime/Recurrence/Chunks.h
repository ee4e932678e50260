// Linear attention a chunk at a time, for both back ends. In a chunk of one head, Q, K and V have a
// row for each token, S is the state before it, and a vector before a matrix scales its rows.
//
//   D[i, j]  the decay from token j to token i, or 0 for j > i
//   γ, ε     the decay from the chunk's start to each token, and from each token to its end
//
//   scores    M = (Q · Kᵀ) * D
//   overlaps  L = (K · Kᵀ) * D, below the diagonal
//   inverse   T = (I + β L)⁻¹
//   writes    U = T · β (V - γ K · S) under the delta rule, and β V otherwise
//   result    O = γ Q · S + M · U
//   state     S' = γ[last] S + Kᵀ · ε U
//
// Decays are products, and never differences of summed logarithms, which would cancel.

#ifndef GRAFT_LIB_RUNTIME_RECURRENCE_CHUNKS_H
#define GRAFT_LIB_RUNTIME_RECURRENCE_CHUNKS_H

#include "Recurrence/Schedule.h"

#include <cmath>

namespace graft::runtime::recurrence {

/// A decay too strong to matter becomes 0, since subnormal numbers would slow the matmuls down.
constexpr float flushed(float decay) { return decay < 0x1p-60F ? 0 : decay; }

/// The chunk of a key head that a task of `Prepare` or `Differentiate` takes.
struct GroupTask {
  template <typename Array>
  constexpr GroupTask(const Pass<Array> &pass, int64_t task)
      : tile(findRowTile<kChunkTokens>(pass.offsets, pass.rows, task / pass.countKeyHeads())),
        keyHead(pass.op.keyHeadOf(pass.firstHead) + task % pass.countKeyHeads()),
        firstHead(std::max(pass.op.firstHeadOf(keyHead), int64_t{pass.firstHead})),
        endHead(std::min(pass.op.firstHeadOf(keyHead + 1), int64_t{pass.endHead})) {}

  RowTile tile;
  int64_t keyHead;
  /// Those of its group that the pass has.
  int64_t firstHead, endHead;
};

/// A team's access to one chunk of one head, or to some of the columns of its values.
template <typename Team> struct ChunkView {
  using Array = typename Team::Array;

  const Pass<Array> &pass;
  Chunk chunk;
  int64_t head;
  int firstColumn, columns;

  GRAFT_TEAMWORK Tile loadKeys(const Array &array, Desk &desk) const {
    const Tile tile = desk.take(chunk.count, pass.op.keySize);
    Team::load(array, firstKey(), pass.op.keyHeads * pass.op.keySize, tile);
    return tile;
  }
  GRAFT_TEAMWORK void storeKeys(const Tile &tile, const Array &array) const {
    if (array)
      Team::store(tile, array, firstKey(), pass.op.keyHeads * pass.op.keySize);
  }
  GRAFT_TEAMWORK Tile loadValues(const Array &array, Desk &desk) const {
    const Tile tile = desk.take(chunk.count, columns);
    Team::load(array, firstValue(), pass.op.heads * pass.op.valueSize, tile);
    return tile;
  }
  GRAFT_TEAMWORK void storeValues(const Tile &tile, const Array &array) const {
    if (array)
      Team::store(tile, array, firstValue(), pass.op.heads * pass.op.valueSize);
  }
  GRAFT_TEAMWORK void expectKeys(const Array &array) const {
    Team::expectToo(array, firstKey(), pass.op.keyHeads * pass.op.keySize, chunk.count,
                    pass.op.keySize);
  }
  GRAFT_TEAMWORK void expectValues(const Array &array) const {
    Team::expectToo(array, firstValue(), pass.op.heads * pass.op.valueSize, chunk.count, columns);
  }
  GRAFT_TEAMWORK void loadGates(const Array &array, float *vector) const {
    Team::load(array, firstGate(), pass.op.heads, {vector, chunk.count, 1, 1});
  }
  GRAFT_TEAMWORK void storeGates(float *vector, const Array &array) const {
    if (array)
      Team::store({vector, chunk.count, 1, 1}, array, firstGate(), pass.op.heads);
  }

  constexpr float *gates(Gate kind) const {
    return pass.records.gates(kind, head - pass.firstHead, chunk);
  }
  constexpr float wholeDecay() const { return gates(Gate::FromStart)[chunk.count - 1]; }
  constexpr Tile square(Square kind) const {
    return pass.records.square(kind, head - pass.firstHead, chunk);
  }
  constexpr Tile values(Values kind) const {
    return pass.records.values(kind, head - pass.firstHead, chunk)
        .someColumns(firstColumn, columns);
  }
  /// Null at the ends of a row.
  constexpr Tile before(State kind) const {
    return chunk.isFirst ? Tile() : stateAt(kind, chunk.token);
  }
  constexpr Tile after(State kind) const {
    return chunk.isLast ? Tile() : stateAt(kind, chunk.token + kChunkTokens);
  }

  constexpr Tile stateAt(State kind, int64_t token) const {
    return pass.records.state(kind, head - pass.firstHead, token).someColumns(firstColumn, columns);
  }
  constexpr int64_t firstGate() const { return chunk.token * pass.op.heads + head; }
  constexpr int64_t firstValue() const { return firstGate() * pass.op.valueSize + firstColumn; }
  constexpr int64_t firstKey() const {
    return (chunk.token * pass.op.keyHeads + pass.op.keyHeadOf(head)) * pass.op.keySize;
  }
};

template <typename Team> GRAFT_TEAMWORK void prepareGates(const ChunkView<Team> &view) {
  const int count = view.chunk.count;
  float *decays = view.gates(Gate::Decay);
  view.loadGates(view.pass.tensors.decay, decays);
  view.loadGates(view.pass.tensors.beta, view.gates(Gate::Beta));
  Team::forEach(count, [&](int token) { decays[token] = flushed(expf(decays[token])); });
  float *fromStart = view.gates(Gate::FromStart), *toEnd = view.gates(Gate::ToEnd);
  Team::forEach(1, [&](int) {
    float forward = 1, backward = 1;
    for (int token = 0; token < count; ++token) {
      fromStart[token] = forward = flushed(forward * decays[token]);
      toEnd[count - 1 - token] = backward;
      backward = flushed(backward * decays[count - 1 - token]);
    }
  });
}

/// The heads of a group share Q · Kᵀ and K · Kᵀ, and differ in their decays.
template <typename Team>
GRAFT_TEAMWORK void prepare(const Pass<typename Team::Array> &pass, int64_t index, Desk desk) {
  const GroupTask task(pass, index);
  if (task.tile.isEmpty())
    return;
  ChunkView<Team> view{pass, Chunk(task.tile), task.firstHead, 0, pass.op.valueSize};
  const int count = view.chunk.count;
  const bool delta = pass.op.delta;
  const Tile keys = view.loadKeys(pass.tensors.key, desk);
  const Tile keyColumns = Team::transposed(keys, desk.take(keys.columns, count));
  const Tile queryDots = desk.take(count, count), keyDots = desk.take(count, count);
  Team::multiply(queryDots, view.loadKeys(pass.tensors.query, desk), keyColumns,
                 {Triangle::LowerResult});
  if (delta)
    Team::multiply(keyDots, keys, keyColumns, {Triangle::LowerResult});

  for (; view.head < task.endHead; ++view.head) {
    prepareGates(view);
    const float *decays = view.gates(Gate::Decay);
    const Tile scores = view.square(Square::Scores);
    const Tile overlaps = delta ? view.square(Square::Overlaps) : Tile();
    Team::forEach(count, [&](int row) {
      float decay = 1;
      for (int column = row; column >= 0; decay = flushed(decay * decays[column--])) {
        scores.at(row, column) = queryDots.at(row, column) * decay;
        if (delta)
          overlaps.at(row, column) = keyDots.at(row, column) * decay;
      }
      for (int column = row + 1; column < count; ++column)
        scores.at(row, column) = 0;
    });
    if (delta)
      Team::invert(view.square(Square::Inverse), overlaps, view.gates(Gate::Beta));
  }
}

/// Computes U. `state` is null in a row's first chunk.
template <typename Team>
GRAFT_TEAMWORK void findWrites(const ChunkView<Team> &view, const Tile &keys, const Tile &state,
                               const Tile &writes, Desk desk) {
  const Tile values = view.loadValues(view.pass.tensors.value, desk);
  const bool delta = view.pass.op.delta;
  if (delta && state.data) {
    Team::multiply(writes, keys, state, {});
    Team::combine(values, {values}, {writes, view.gates(Gate::FromStart), -1});
  }
  if (!delta)
    return Team::combine(writes, {values, view.gates(Gate::Beta)}, {});
  Team::combine(values, {values, view.gates(Gate::Beta)}, {});
  Team::multiply(writes, view.square(Square::Inverse), values, {Triangle::LowerFactor});
}

/// Computes S', which may lie where S does.
template <typename Team>
GRAFT_TEAMWORK void advance(const ChunkView<Team> &view, const Tile &keys, const Tile &state,
                            const Tile &writes, const Tile &next, Desk desk) {
  const Tile decayed = desk.take(writes.rows, writes.columns);
  Team::combine(decayed, {writes, view.gates(Gate::ToEnd)}, {});
  if (state.data)
    Team::combine(next, {state, nullptr, view.wholeDecay()}, {});
  Team::multiply(next, keys.transposed(), decayed, {Triangle::None, state.data != nullptr});
}

/// The row, the head and the columns that a task of `Forward` or `Backward` takes.
template <typename Team> class Sweep {
public:
  constexpr Sweep(const Pass<typename Team::Array> &pass, int64_t task)
      : pass(pass), row(firstTileOf(pass.offsets, task / pass.countBands() / pass.countHeads())),
        head(pass.firstHead + task / pass.countBands() % pass.countHeads()),
        firstColumn(static_cast<int>(task % pass.countBands()) * pass.band) {}

  constexpr int countChunks() const { return (row.rowLength + kChunkTokens - 1) / kChunkTokens; }
  constexpr int countColumns() const {
    return std::min(pass.op.valueSize - firstColumn, int{pass.band});
  }
  constexpr ChunkView<Team> view(int chunk) const {
    return {pass, Chunk(row.from(chunk * kChunkTokens)), head, firstColumn, countColumns()};
  }

private:
  const Pass<typename Team::Array> &pass;
  RowTile row;
  int64_t head;
  int firstColumn;
};

template <typename Team>
GRAFT_TEAMWORK void sweepForward(const Pass<typename Team::Array> &pass, int64_t task, Desk outer) {
  const Sweep<Team> sweep(pass, task);
  const Tile kept = outer.take(pass.op.keySize, sweep.countColumns());
  for (int chunk = 0; chunk < sweep.countChunks(); ++chunk) {
    const ChunkView<Team> view = sweep.view(chunk);
    Desk desk = outer;
    const ChunkView<Team> next = sweep.view(view.chunk.isLast ? chunk : chunk + 1);
    Team::expect(view.square(Square::Scores));
    view.expectKeys(pass.tensors.query);
    view.expectValues(pass.tensors.output);
    next.expectKeys(pass.tensors.key);
    next.expectValues(pass.tensors.value);
    const Tile state = chunk == 0 ? Tile() : kept;
    const Tile keys = view.loadKeys(pass.tensors.key, desk);
    const Tile writes = desk.take(view.chunk.count, view.columns);
    findWrites(view, keys, state, writes, desk);

    const Tile results = desk.take(view.chunk.count, view.columns);
    if (state.data) {
      Desk spare = desk;
      Team::multiply(results, view.loadKeys(pass.tensors.query, spare), state, {});
      Team::combine(results, {results, view.gates(Gate::FromStart)}, {});
    }
    Team::multiply(results, view.square(Square::Scores), writes,
                   {Triangle::LowerFactor, state.data != nullptr});
    view.storeValues(results, pass.tensors.output);
    if (!view.chunk.isLast)
      advance(view, keys, state, writes, kept, desk);
  }
}

} // namespace graft::runtime::recurrence

#endif // GRAFT_LIB_RUNTIME_RECURRENCE_CHUNKS_H
