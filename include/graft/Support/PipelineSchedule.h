// The order in which a pipeline's stages compute and communicate: 1F1B, interleaved if a stage has
// several chunks. The runtime follows it and the compiler verifies it, so it uses neither of them.

#ifndef GRAFT_SUPPORT_PIPELINESCHEDULE_H
#define GRAFT_SUPPORT_PIPELINESCHEDULE_H

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

namespace graft {

struct PipelineShape {
  int64_t stages = 1;
  /// More than one needs more than one stage.
  int64_t chunks = 1;
  /// Evaluation has no backward passes.
  bool training = true;
  /// The virtual stages after this one send a gradient back. The others have none to send.
  int64_t firstVirtualStageWithGradient = 0;

  int64_t virtualStages() const { return stages * chunks; }
};

/// One micro-batch's way through one of a stage's chunks, in one direction.
struct PipelinePass {
  bool backward = false;
  int64_t chunk = 0;
  int64_t microBatch = 0;
  /// Which of the chunk's activation areas the micro-batch has.
  int64_t slot = 0;

  bool operator==(const PipelinePass &) const = default;
};

/// Sends the result of a pass, or receives its argument.
struct PipelineTransfer {
  bool sends = false;
  int64_t peerStage = 0;
  PipelinePass pass;

  bool operator==(const PipelineTransfer &) const = default;
};

struct PipelineAction {
  enum class Kind : uint8_t {
    /// Runs `pass`.
    Call,
    /// Starts `transfers` as one group, without blocking.
    Start,
    /// Blocks until the one of `transfers` is done.
    Wait
  };

  Kind kind = Kind::Call;
  PipelinePass pass{};
  /// A send, and a receive from either side.
  std::array<PipelineTransfer, 3> storage{};
  size_t transferCount = 0;

  std::span<const PipelineTransfer> transfers() const { return {storage.data(), transferCount}; }
  void add(const PipelineTransfer &transfer) { storage[transferCount++] = transfer; }
};

/// Every pass has a tick on a clock that all stages share, and both ends start a transfer in the
/// group that follows the tick which made its data. Groups therefore meet in one order, and can't
/// deadlock. Ticks only order things: nothing waits for the clock.
class PipelineSchedule {
public:
  PipelineSchedule(const PipelineShape &shape, int64_t stage) : shape(shape), stage(stage) {
    for (int64_t chunk = 0; chunk < shape.chunks; ++chunk)
      slots.push_back(countSlots(chunk));
  }

  /// The activation areas that `chunk` needs, however many micro-batches there are.
  int64_t slotsOf(int64_t chunk) const { return slots[chunk]; }

  /// Calls `visit` with each `PipelineAction` of the stage, in order. Allocates nothing.
  template <typename Visitor> void forEachAction(int64_t microBatches, Visitor &&visit) const {
    if (microBatches == 0)
      return;
    const int64_t lastTick = shape.training
                                 ? tickOf(true, 0, microBatches - 1)
                                 : tickOf(false, shape.virtualStages() - 1, microBatches - 1);
    for (int64_t tick = 0; tick <= lastTick; ++tick)
      visitTick(tick, microBatches, visit);
    for (int64_t chunk = 0; chunk < shape.chunks; ++chunk)
      for (int64_t last = std::max<int64_t>(microBatches - slots[chunk], 0); last < microBatches;
           ++last)
        waitForSends(chunk, last, visit);
  }

  std::vector<PipelineAction> actions(int64_t microBatches) const {
    std::vector<PipelineAction> list;
    forEachAction(microBatches, [&](const PipelineAction &action) { list.push_back(action); });
    return list;
  }

private:
  using Kind = PipelineAction::Kind;

  int64_t pieceOf(int64_t chunk) const { return chunk * shape.stages + stage; }
  int64_t ticksPerTurn() const { return shape.training ? 2 : 1; }

  /// The tick of a stage's first pass. The two directions fall on alternate ticks.
  int64_t firstTick(bool backward, int64_t ofStage) const {
    return backward ? 2 * shape.virtualStages() - 1 - ofStage : ofStage;
  }

  /// A stage takes rounds of `stages` micro-batches through each of its chunks in turn. A last
  /// round that is not full leaves gaps.
  int64_t tickOf(bool backward, int64_t virtualStage, int64_t microBatch) const {
    const int64_t chunk = virtualStage / shape.stages;
    const int64_t turn = microBatch / shape.stages * shape.virtualStages() +
                         (backward ? shape.chunks - 1 - chunk : chunk) * shape.stages +
                         microBatch % shape.stages;
    return firstTick(backward, virtualStage % shape.stages) + turn * ticksPerTurn();
  }

  /// The inverse of `tickOf`. The slot is left out, since it may be another stage's.
  std::optional<PipelinePass> passAt(int64_t tick, bool backward, int64_t ofStage,
                                     int64_t microBatches) const {
    const int64_t elapsed = tick - firstTick(backward, ofStage);
    if ((backward && !shape.training) || elapsed < 0 || elapsed % ticksPerTurn() != 0)
      return std::nullopt;
    const int64_t turn = elapsed / ticksPerTurn();
    const int64_t microBatch = turn / shape.virtualStages() * shape.stages + turn % shape.stages;
    const int64_t order = turn % shape.virtualStages() / shape.stages;
    if (microBatch >= microBatches)
      return std::nullopt;
    return PipelinePass{backward, backward ? shape.chunks - 1 - order : order, microBatch};
  }

  PipelinePass passOf(bool backward, int64_t chunk, int64_t microBatch) const {
    return {backward, chunk, microBatch, microBatch % slots[chunk]};
  }

  bool sends(bool backward, int64_t virtualStage) const {
    return backward ? shape.training && virtualStage > shape.firstVirtualStageWithGradient
                    : virtualStage + 1 < shape.virtualStages();
  }

  bool receives(bool backward, int64_t virtualStage) const {
    return backward ? virtualStage + 1 < shape.virtualStages() && sends(true, virtualStage + 1)
                    : virtualStage > 0;
  }

  int64_t neighbour(bool next) const {
    return (stage + (next ? 1 : shape.stages - 1)) % shape.stages;
  }

  PipelineTransfer sendOf(const PipelinePass &pass) const {
    return {true, neighbour(!pass.backward), pass};
  }

  PipelineTransfer receiveOf(const PipelinePass &pass) const {
    return {false, neighbour(pass.backward), pass};
  }

  /// Counts in half ticks: a call, then the group after it. An area is taken when its input starts
  /// to arrive, and its last send has until the end of the next call.
  int64_t countSlots(int64_t chunk) const {
    const int64_t virtualStage = pieceOf(chunk);
    const auto takenAt = [&](int64_t microBatch) {
      return virtualStage == 0 ? 2 * tickOf(false, 0, microBatch)
                               : 2 * tickOf(false, virtualStage - 1, microBatch) + 1;
    };
    const auto freedAt = [&](int64_t microBatch) {
      return 2 * tickOf(shape.training, virtualStage, microBatch) +
             (sends(shape.training, virtualStage) ? 2 : 0);
    };
    int64_t count = 1;
    for (int64_t microBatch = 0; microBatch < shape.stages; ++microBatch)
      while (takenAt(microBatch + count) <= freedAt(microBatch))
        ++count;
    return count;
  }

  template <typename Visitor> static void wait(const PipelineTransfer &transfer, Visitor &visit) {
    PipelineAction action{.kind = Kind::Wait};
    action.add(transfer);
    visit(action);
  }

  template <typename Visitor>
  void waitForSends(int64_t chunk, int64_t microBatch, Visitor &visit) const {
    for (const bool backward : {false, true})
      if (sends(backward, pieceOf(chunk)))
        wait(sendOf(passOf(backward, chunk, microBatch)), visit);
  }

  /// Sends are waited for only here, when their area is needed again, so they overlap compute.
  template <typename Visitor> void takeSlot(const PipelinePass &pass, Visitor &visit) const {
    if (!pass.backward && pass.microBatch >= slots[pass.chunk])
      waitForSends(pass.chunk, pass.microBatch - slots[pass.chunk], visit);
  }

  template <typename Visitor>
  void visitTick(int64_t tick, int64_t microBatches, Visitor &visit) const {
    PipelineAction group{.kind = Kind::Start};
    for (const bool backward : {false, true}) {
      const std::optional<PipelinePass> due = passAt(tick, backward, stage, microBatches);
      if (!due)
        continue;
      const PipelinePass pass = passOf(backward, due->chunk, due->microBatch);
      if (receives(backward, pieceOf(pass.chunk)))
        wait(receiveOf(pass), visit);
      else
        takeSlot(pass, visit);
      visit(PipelineAction{.kind = Kind::Call, .pass = pass});
      if (sends(backward, pieceOf(pass.chunk)))
        group.add(sendOf(pass));
    }

    for (const bool backward : {false, true}) {
      const int64_t peer = neighbour(backward);
      const std::optional<PipelinePass> made = passAt(tick, backward, peer, microBatches);
      if (!made || !sends(backward, made->chunk * shape.stages + peer))
        continue;
      const int64_t virtualStage = made->chunk * shape.stages + peer + (backward ? -1 : 1);
      const PipelinePass pass = passOf(backward, virtualStage / shape.stages, made->microBatch);
      takeSlot(pass, visit);
      group.add(receiveOf(pass));
    }
    if (group.transferCount != 0)
      visit(group);
  }

  PipelineShape shape;
  int64_t stage;
  /// By chunk.
  std::vector<int64_t> slots;
};

/// Plays the stages' actions under the strictest rules that a transport has, which are NCCL's: no
/// send is buffered, a stage's groups run one after another, and a wait is for the whole group.
class PipelineSimulator {
public:
  explicit PipelineSimulator(std::vector<std::vector<PipelineAction>> actionsByStage) {
    for (std::vector<PipelineAction> &actions : actionsByStage)
      stages.push_back({.actions = std::move(actions)});
  }

  /// Whether every action ends, with each send met by the receive that is meant for it.
  bool completes() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int64_t stage = 0; stage < std::ssize(stages); ++stage)
        while (issue(stages[stage]) || deliver(stage))
          moved = true;
    }
    return std::ranges::all_of(stages, [](const Stage &stage) {
      return stage.next == stage.actions.size() && stage.groups.empty();
    });
  }

private:
  struct Group {
    std::span<const PipelineTransfer> all;
    std::vector<PipelineTransfer> pending;
  };

  struct Stage {
    std::vector<PipelineAction> actions;
    size_t next = 0;
    /// Only the first is running.
    std::deque<Group> groups{};
  };

  static bool issue(Stage &stage) {
    if (stage.next == stage.actions.size())
      return false;
    const PipelineAction &action = stage.actions[stage.next];
    const std::span<const PipelineTransfer> transfers = action.transfers();
    if (action.kind == PipelineAction::Kind::Start)
      stage.groups.push_back({transfers, {transfers.begin(), transfers.end()}});
    if (action.kind == PipelineAction::Kind::Wait)
      for (const Group &group : stage.groups)
        if (std::ranges::count(group.all, transfers.front()) != 0)
          return false;
    ++stage.next;
    return true;
  }

  /// Completes a send of the stage's running group, or ends the group.
  bool deliver(int64_t from) {
    std::deque<Group> &groups = stages[from].groups;
    if (groups.empty())
      return false;
    std::vector<PipelineTransfer> &pending = groups.front().pending;
    if (pending.empty()) {
      groups.pop_front();
      return true;
    }
    for (auto send = pending.begin(); send != pending.end(); ++send)
      if (send->sends && send->peerStage != from && receive(from, *send)) {
        pending.erase(send);
        return true;
      }
    return false;
  }

  /// There are no tags: a send meets the peer's first receive from this stage, or none.
  bool receive(int64_t from, const PipelineTransfer &send) {
    std::deque<Group> &groups = stages[send.peerStage].groups;
    if (groups.empty())
      return false;
    std::vector<PipelineTransfer> &pending = groups.front().pending;
    const auto first = std::ranges::find_if(pending, [&](const PipelineTransfer &transfer) {
      return !transfer.sends && transfer.peerStage == from;
    });
    if (first == pending.end())
      return false;
    const int64_t count = std::ssize(stages);
    const int64_t virtualStage = send.pass.chunk * count + from + (send.pass.backward ? -1 : 1);
    if (first->pass.backward != send.pass.backward ||
        first->pass.microBatch != send.pass.microBatch ||
        first->pass.chunk * count + send.peerStage != virtualStage)
      return false;
    pending.erase(first);
    return true;
  }

  std::vector<Stage> stages;
};

inline bool pipelineCompletes(const PipelineShape &shape, int64_t microBatches) {
  std::vector<std::vector<PipelineAction>> actions(shape.stages);
  for (int64_t stage = 0; stage < shape.stages; ++stage)
    actions[stage] = PipelineSchedule(shape, stage).actions(microBatches);
  return PipelineSimulator(std::move(actions)).completes();
}

/// Whether evaluation, and training with gradients across any of the cuts, are free of deadlock.
inline bool pipelineCompletes(int64_t stages, int64_t chunks, int64_t microBatches) {
  for (int64_t first = 0; first < stages * chunks; ++first)
    if (!pipelineCompletes({stages, chunks, /*training=*/true, first}, microBatches))
      return false;
  return pipelineCompletes({stages, chunks, /*training=*/false}, microBatches);
}

} // namespace graft

#endif // GRAFT_SUPPORT_PIPELINESCHEDULE_H
