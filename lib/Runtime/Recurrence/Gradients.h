// The gradients of linear attention, in the terms of Chunks.h:
//
//   slopes  X = Tᵀ · (Mᵀ · dO + ε K · dS')            dV = β X
//   dS = γ[last] dS' + Qᵀ · γ dO - Kᵀ · γ dV
//   dM = dO · Uᵀ                                      dL = -β X · Uᵀ
//   dQ = γ dO · Sᵀ + (dM * D) · K
//   dK = ε U · dS'ᵀ - γ dV · Sᵀ + (dM * D)ᵀ · Q + (dL * D + (dL * D)ᵀ) · K
//
// Without the delta rule T is I, and the terms with a minus are absent. The gradient of a token's
// decay is the sum of all terms that pass that token, so a strong decay leaves no rounding noise.

#ifndef GRAFT_LIB_RUNTIME_RECURRENCE_GRADIENTS_H
#define GRAFT_LIB_RUNTIME_RECURRENCE_GRADIENTS_H

#include "Recurrence/Chunks.h"

namespace graft::runtime::recurrence {

/// Computes X, dV and dS.
template <typename Team> GRAFT_TEAMWORK void retreat(const ChunkView<Team> &view, Desk desk) {
  const auto &tensors = view.pass.tensors;
  const bool delta = view.pass.op.delta;
  const Tile keys = view.loadKeys(tensors.key, desk);
  const Tile incoming = view.loadValues(tensors.output, desk);
  const Tile later = view.after(State::Gradient);
  const Tile slopes = view.values(Values::Slopes);
  const Tile spare = desk.take(slopes.rows, slopes.columns);

  const Tile ofWrites = delta ? spare : slopes;
  if (later.data) {
    Team::multiply(ofWrites, keys, later, {});
    Team::combine(ofWrites, {ofWrites, view.gates(Gate::ToEnd)}, {});
  }
  Team::multiply(ofWrites, view.square(Square::Scores).transposed(), incoming,
                 {Triangle::UpperFactor, later.data != nullptr});
  if (delta)
    Team::multiply(slopes, view.square(Square::Inverse).transposed(), ofWrites,
                   {Triangle::UpperFactor});
  Team::combine(spare, {slopes, view.gates(Gate::Beta)}, {});
  view.storeValues(spare, tensors.valueGradient);
  if (view.chunk.isFirst)
    return;

  const Tile earlier = view.before(State::Gradient);
  const float *fromStart = view.gates(Gate::FromStart);
  if (later.data)
    Team::combine(earlier, {later, nullptr, view.wholeDecay()}, {});
  Team::combine(incoming, {incoming, fromStart}, {});
  Team::multiply(earlier, view.loadKeys(tensors.query, desk).transposed(), incoming,
                 {Triangle::None, later.data != nullptr});
  if (delta) {
    Team::combine(spare, {spare, fromStart, -1}, {});
    Team::multiply(earlier, keys.transposed(), spare, {Triangle::None, true});
  }
}

template <typename Team>
GRAFT_TEAMWORK void sweepBackward(const Pass<typename Team::Array> &pass, int64_t task,
                                  Desk outer) {
  const Sweep<Team> sweep(pass, task);
  for (int chunk = 0; chunk < sweep.countChunks(); ++chunk) {
    const ChunkView<Team> view = sweep.view(chunk);
    Desk desk = outer;
    const ChunkView<Team> next = sweep.view(view.chunk.isLast ? chunk : chunk + 1);
    Team::expect(next.values(Values::Writes), next.after(State::Value));
    next.expectKeys(pass.tensors.key);
    next.expectValues(pass.tensors.value);
    const Tile keys = view.loadKeys(pass.tensors.key, desk);
    const Tile state = view.before(State::Value), writes = view.values(Values::Writes);
    findWrites(view, keys, state, writes, desk);
    if (!view.chunk.isLast)
      advance(view, keys, state, writes, view.after(State::Value), desk);
  }
  for (int chunk = sweep.countChunks() - 1; chunk >= 0; --chunk) {
    const ChunkView<Team> view = sweep.view(chunk), next = sweep.view(chunk > 0 ? chunk - 1 : 0);
    Team::expect(view.before(State::Gradient), next.square(Square::Scores),
                 next.values(Values::Slopes));
    view.expectKeys(pass.tensors.query);
    view.expectValues(pass.tensors.valueGradient);
    next.expectKeys(pass.tensors.key);
    next.expectValues(pass.tensors.output);
    retreat(view, outer);
  }
}

/// What the heads of a group add up, in one chunk.
struct GroupSums {
  Tile queries, keys;
  Tile queryGradient, keyGradient;
  /// Of Q · Kᵀ and of K · Kᵀ.
  Tile ofQueryDots, ofKeyDots;
};

/// What one head adds up, for each token of a chunk.
struct TokenSums {
  /// The terms of the loss in which the token reads S, and those in which it writes S'.
  float *reads, *writes;
  float *betaGradient;
  /// For each row of the state, the terms that pass the whole chunk.
  float *passing;
};

/// The terms of the states at the chunk's two ends.
template <typename Team>
GRAFT_TEAMWORK void addStateTerms(const ChunkView<Team> &view, const Tile &incoming,
                                  const GroupSums &group, const TokenSums &sums, Desk desk) {
  const int count = view.chunk.count;
  const Tile state = view.before(State::Value), later = view.after(State::Gradient);
  const Tile room = desk.take(view.columns, group.keys.columns);
  const Tile term = desk.take(count, group.keys.columns);
  const float *fromStart = view.gates(Gate::FromStart);
  if (state.data) {
    const Tile stateColumns = Team::transposed(state, room);
    Team::multiply(term, incoming, stateColumns, {});
    Team::combine(group.queryGradient, {group.queryGradient}, {term, fromStart});
    Team::dotRows(term, group.queries, sums.reads);
    if (view.pass.op.delta) {
      const float *betas = view.gates(Gate::Beta);
      float *factors = desk.takeVector(count);
      Team::multiply(term, view.values(Values::Slopes), stateColumns, {});
      Team::dotRows(term, group.keys, factors);
      Team::forEach(count, [&](int token) {
        sums.reads[token] -= betas[token] * factors[token];
        sums.betaGradient[token] -= fromStart[token] * factors[token];
        factors[token] = fromStart[token] * betas[token];
      });
      Team::combine(group.keyGradient, {group.keyGradient}, {term, factors, -1});
    }
  }
  if (later.data) {
    Team::multiply(term, view.values(Values::Writes), Team::transposed(later, room), {});
    Team::combine(group.keyGradient, {group.keyGradient}, {term, view.gates(Gate::ToEnd)});
    Team::dotRows(term, group.keys, sums.writes);
  }
  if (state.data && later.data)
    Team::dotRows(state, later, sums.passing);
}

/// The terms among the chunk's own tokens. In the result, row i and column t ≤ i have the terms of
/// the loss that start before token t and end at token i.
template <typename Team>
GRAFT_TEAMWORK Tile addPairTerms(const ChunkView<Team> &view, const Tile &incoming,
                                 const GroupSums &group, const TokenSums &sums, Desk &desk) {
  const int count = view.chunk.count;
  const bool delta = view.pass.op.delta;
  const Tile terms = desk.take(count, count), ofOverlaps = desk.take(count, count);
  const Tile writeColumns =
      Team::transposed(view.values(Values::Writes), desk.take(view.columns, count));
  Team::multiply(terms, incoming, writeColumns, {Triangle::LowerResult});
  if (delta)
    Team::multiply(ofOverlaps, view.values(Values::Slopes), writeColumns, {Triangle::LowerResult});

  const float *decays = view.gates(Gate::Decay), *betas = view.gates(Gate::Beta);
  const float *fromStart = view.gates(Gate::FromStart);
  const Tile scores = view.square(Square::Scores);
  const Tile overlaps = delta ? view.square(Square::Overlaps) : Tile();
  Team::forEach(count, [&](int row) {
    group.ofQueryDots.at(row, row) += terms.at(row, row);
    const float beta = betas[row];
    float decay = 1, ofBeta = 0;
    for (int column = row - 1; column >= 0; --column) {
      decay = flushed(decay * decays[column + 1]);
      group.ofQueryDots.at(row, column) += terms.at(row, column) * decay;
      float term = terms.at(row, column) * scores.at(row, column);
      if (delta) {
        const float slope = -ofOverlaps.at(row, column);
        group.ofKeyDots.at(row, column) += beta * slope * decay;
        ofBeta += slope * overlaps.at(row, column);
        term += beta * slope * overlaps.at(row, column);
      }
      terms.at(row, column + 1) = term;
    }
    sums.betaGradient[row] += ofBeta;
    float sum = terms.at(row, 0) = fromStart[row] * sums.reads[row];
    for (int column = 1; column <= row; ++column)
      terms.at(row, column) = sum += terms.at(row, column);
  });
  return terms;
}

template <typename Team>
GRAFT_TEAMWORK void differentiateHead(const ChunkView<Team> &view, const GroupSums &group,
                                      Desk desk) {
  const auto &tensors = view.pass.tensors;
  const int count = view.chunk.count, keySize = group.keys.columns;
  Team::expect(view.after(State::Gradient), view.values(Values::Writes),
               view.square(Square::Scores));
  const Tile byToken = desk.take(2, count), byFeature = desk.take(1, keySize);
  const TokenSums sums{&byToken.at(0, 0), &byToken.at(1, 0), desk.takeVector(count),
                       byFeature.data};
  Team::combine(byToken, {}, {});
  Team::combine(byFeature, {}, {});
  Desk spare = desk;
  Team::dotRows(view.values(Values::Slopes), view.loadValues(tensors.value, spare),
                sums.betaGradient);

  const Tile incoming = view.loadValues(tensors.output, desk);
  addStateTerms(view, incoming, group, sums, desk);
  const Tile terms = addPairTerms(view, incoming, group, sums, desk);

  float *decayGradient = desk.takeVector(count);
  const float *toEnd = view.gates(Gate::ToEnd);
  Team::forEach(1, [&](int) {
    float sum = 0;
    for (int feature = 0; feature < keySize; ++feature)
      sum += sums.passing[feature];
    sum *= view.wholeDecay();
    for (int token = 0; token < count; ++token) {
      decayGradient[token] = sum;
      sum += toEnd[token] * sums.writes[token];
    }
  });
  Team::forEach(count, [&](int token) {
    float sum = decayGradient[token];
    for (int row = token; row < count; ++row)
      sum += terms.at(row, token);
    decayGradient[token] = sum;
  });
  view.storeGates(decayGradient, tensors.decayGradient);
  view.storeGates(sums.betaGradient, tensors.betaGradient);
}

template <typename Team>
GRAFT_TEAMWORK void differentiate(const Pass<typename Team::Array> &pass, int64_t index,
                                  Desk desk) {
  const GroupTask task(pass, index);
  if (task.tile.isEmpty())
    return;
  const ChunkView<Team> view{pass, Chunk(task.tile), task.firstHead, 0, pass.op.valueSize};
  const int count = view.chunk.count;
  const GroupSums group{view.loadKeys(pass.tensors.query, desk),
                        view.loadKeys(pass.tensors.key, desk),
                        desk.take(count, pass.op.keySize),
                        desk.take(count, pass.op.keySize),
                        desk.take(count, count),
                        desk.take(count, count)};
  const bool goesOn = task.firstHead > pass.op.firstHeadOf(task.keyHead);
  Team::combine(group.queryGradient, {goesOn ? pass.records.sums(false, view.chunk) : Tile()}, {});
  Team::combine(group.keyGradient, {goesOn ? pass.records.sums(true, view.chunk) : Tile()}, {});
  Team::combine(group.ofQueryDots, {}, {});
  Team::combine(group.ofKeyDots, {}, {});
  for (ChunkView<Team> own = view; own.head < task.endHead; ++own.head)
    differentiateHead(own, group, desk);

  Team::multiply(group.queryGradient, group.ofQueryDots, group.keys, {Triangle::LowerFactor, true});
  Team::multiply(group.keyGradient, group.ofQueryDots.transposed(), group.queries,
                 {Triangle::UpperFactor, true});
  if (pass.op.delta) {
    Team::forEach(count, [&](int row) {
      for (int column = 0; column < row; ++column)
        group.ofKeyDots.at(column, row) = group.ofKeyDots.at(row, column);
    });
    Team::multiply(group.keyGradient, group.ofKeyDots, group.keys, {Triangle::None, true});
  }
  if (task.endHead < pass.op.firstHeadOf(task.keyHead + 1)) {
    Team::combine(pass.records.sums(false, view.chunk), {group.queryGradient}, {});
    Team::combine(pass.records.sums(true, view.chunk), {group.keyGradient}, {});
  } else {
    view.storeKeys(group.queryGradient, pass.tensors.queryGradient);
    view.storeKeys(group.keyGradient, pass.tensors.keyGradient);
  }
}

/// `memory` is the team's own, and has `Desk::countFloats`.
template <Stage Which, typename Team>
GRAFT_TEAMWORK void runTask(const Pass<typename Team::Array> &pass, int64_t task, float *memory) {
  if constexpr (Which == Stage::Prepare)
    prepare<Team>(pass, task, Desk(memory));
  else if constexpr (Which == Stage::Forward)
    sweepForward<Team>(pass, task, Desk(memory));
  else if constexpr (Which == Stage::Backward)
    sweepBackward<Team>(pass, task, Desk(memory));
  else
    differentiate<Team>(pass, task, Desk(memory));
}

} // namespace graft::runtime::recurrence

#endif // GRAFT_LIB_RUNTIME_RECURRENCE_GRADIENTS_H
