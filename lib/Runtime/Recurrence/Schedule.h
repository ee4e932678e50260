// The order of linear attention's work. A few heads at a time, a *pass*, go through up to three
// stages. The tasks of a stage are independent.

#ifndef GRAFT_LIB_RUNTIME_RECURRENCE_SCHEDULE_H
#define GRAFT_LIB_RUNTIME_RECURRENCE_SCHEDULE_H

#include "Recurrence/Workspace.h"

namespace graft::runtime::recurrence {

enum class Stage : uint8_t {
  /// What no state enters into. A task is a chunk of a key head.
  Prepare,
  /// The state's way along a row. A task is some columns of one head's state.
  Forward,
  /// That without the results, and then the way back of the state's gradient.
  Backward,
  /// The gradients other than the values'. A task is a chunk of a key head.
  Differentiate
};

/// All that a task needs to know. A device can take it.
template <typename Array> struct Pass {
  RecurrentTensors<Array> tensors;
  RecurrentSettings op;
  Records records;
  /// The most columns of a state that one task takes.
  int band;
  /// The rows, in the back end's memory.
  const int64_t *offsets = nullptr;
  int64_t rows = 0;
  /// They are whole groups, or a part of one.
  int64_t firstHead = 0, endHead = 0;

  constexpr int64_t countHeads() const { return endHead - firstHead; }
  constexpr int64_t countKeyHeads() const {
    return op.keyHeadOf(endHead - 1) + 1 - op.keyHeadOf(firstHead);
  }
  constexpr int countBands() const { return (op.valueSize + band - 1) / band; }
};

template <typename Array> class Schedule {
public:
  /// More `heads` in a pass give more tasks, and take more workspace.
  Schedule(const LinearAttentionOperands &op, int64_t tokenCapacity, int64_t heads, int band)
      : passHeads(std::min(heads, op.settings.heads)),
        all{op.tensors.as<Array>(), op.settings, Records(op.settings, passHeads, tokenCapacity),
            band} {}

  int64_t countRecordFloats() const { return all.records.countFloats(); }
  int64_t countDeskFloats() const { return Desk::countFloats(all.op); }

  /// Calls `run(stage, pass, tasks)` for each stage in turn. `stage` is a constant of its own type.
  template <typename Run>
  void operator()(const Rows &rows, const int64_t *offsets, float *records, const Run &run) const {
    requireWholeRows(rows);
    Pass<Array> pass = all;
    pass.records = all.records.in(records);
    pass.offsets = offsets;
    pass.rows = rows.count();
    const RecurrentTensors<Array> &tensors = all.tensors;
    for (; pass.endHead < all.op.heads; pass.firstHead = pass.endHead) {
      pass.endHead = findEnd(pass.firstHead);
      const int64_t chunks = countSlots<kChunkTokens>(rows) * pass.countKeyHeads();
      const int64_t sweeps = rows.count() * pass.countHeads() * pass.countBands();
      run(Is<Stage::Prepare>(), pass, chunks);
      if (all.op.isGradient)
        run(Is<Stage::Backward>(), pass, sweeps);
      else
        run(Is<Stage::Forward>(), pass, sweeps);
      if (tensors.queryGradient || tensors.keyGradient || tensors.decayGradient ||
          tensors.betaGradient)
        run(Is<Stage::Differentiate>(), pass, chunks);
    }
  }

private:
  template <Stage Value> using Is = std::integral_constant<Stage, Value>;

  int64_t findEnd(int64_t firstHead) const {
    const RecurrentSettings &op = all.op;
    const int64_t groups = std::max<int64_t>(passHeads / op.group, 1);
    return std::min(op.firstHeadOf(op.keyHeadOf(firstHead) + groups), firstHead + passHeads);
  }

  int64_t passHeads;
  Pass<Array> all;
};

} // namespace graft::runtime::recurrence

#endif // GRAFT_LIB_RUNTIME_RECURRENCE_SCHEDULE_H
