#include "Playback.h"

#include "graft/Runtime/Error.h"

namespace graft::runtime::timeline {
namespace {

/// A stage, its peer, and whether the stage sends.
using LinkEnd = std::tuple<int64_t, int64_t, bool>;
/// When each end of a link was ready for each of its transfers so far.
using ReadyTimes = std::map<LinkEnd, std::vector<double>>;

/// The compute and the communication stream of one rank.
class Streams {
public:
  Streams(int64_t stage, std::span<const Event> events, ReadyTimes &ready)
      : stage(stage), events(events), ready(ready) {}

  bool isDone() const { return events.empty(); }
  StageTimes getTimes() const { return {std::max(computeFree, linkFree), linkSeconds}; }

  /// Goes on until it needs a stage that is behind. Returns whether anything happened.
  bool advance() {
    const auto before = std::pair(events.size(), places.size());
    while (!isDone() && std::visit([&](const auto &event) { return run(event); }, events.front()))
      events = events.subspan(1);
    return before != std::pair(events.size(), places.size());
  }

private:
  bool run(const Compute &compute) {
    computeFree += compute.seconds;
    return true;
  }

  bool run(const Wait &wait) {
    computeFree = std::max(computeFree, ends.at(wait.handle));
    return true;
  }

  bool run(const Start &start) {
    const double begin = std::max(computeFree, linkFree);
    if (places.empty())
      announce(start, begin);
    double end = begin;
    for (size_t index = 0; index < start.operations.size(); ++index) {
      const Operation &operation = start.operations[index];
      double bothReady = begin;
      if (operation.peerStage) {
        const std::vector<double> &times = ready[{*operation.peerStage, stage, !operation.sends}];
        if (times.size() <= places[index])
          return false;
        bothReady = std::max(begin, times[places[index]]);
      }
      // The transfers of a group may share one link.
      end = std::max(end, bothReady) + operation.delivery.seconds;
    }
    for (const Operation &operation : start.operations) {
      ends[operation.handle] = end;
      linkSeconds += operation.delivery.seconds;
      computeFree += operation.delivery.stolenSeconds;
    }
    places.clear();
    linkFree = end;
    return true;
  }

  void announce(const Start &start, double time) {
    for (const Operation &operation : start.operations) {
      if (!operation.peerStage)
        continue;
      std::vector<double> &times = ready[{stage, *operation.peerStage, operation.sends}];
      places.push_back(times.size());
      times.push_back(time);
    }
  }

  int64_t stage;
  std::span<const Event> events;
  ReadyTimes &ready;

  double computeFree = 0;
  double linkFree = 0;
  double linkSeconds = 0;
  std::map<const void *, double> ends;
  /// For each transfer of the group that is next, which of its link's transfers it is.
  std::vector<size_t> places;
};

} // namespace

std::vector<StageTimes> play(std::span<const Recording> stages) {
  ReadyTimes ready;
  std::vector<Streams> ranks;
  for (const Recording &stage : stages)
    ranks.emplace_back(std::ssize(ranks), stage.events, ready);
  while (!std::ranges::all_of(ranks, &Streams::isDone)) {
    bool hasMoved = false;
    for (Streams &rank : ranks)
      hasMoved |= rank.advance();
    if (!hasMoved)
      throw Error("the stages wait for each other");
  }
  std::vector<StageTimes> times(ranks.size());
  std::ranges::transform(ranks, times.begin(), &Streams::getTimes);
  return times;
}

} // namespace graft::runtime::timeline
