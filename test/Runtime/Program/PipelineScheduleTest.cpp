#include "graft/Support/PipelineSchedule.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <utility>

namespace graft {
namespace {

using Actions = std::vector<PipelineAction>;
using Kind = PipelineAction::Kind;

/// Such as `F0 F1 B0`, with a prime for each chunk after the first.
std::string callsOf(const PipelineShape &shape, int64_t stage, int64_t microBatches) {
  std::string text;
  for (const PipelineAction &action : PipelineSchedule(shape, stage).actions(microBatches))
    if (action.kind == Kind::Call)
      text.append(text.empty() ? "" : " ")
          .append(action.pass.backward ? "B" : "F")
          .append(std::to_string(action.pass.microBatch))
          .append(action.pass.chunk, '\'');
  return text;
}

void forEachCase(const std::function<void(const PipelineShape &, int64_t microBatches)> &check) {
  for (const auto &[stages, chunks] : {std::pair(1, 1), {2, 1}, {2, 3}, {3, 2}, {4, 1}, {4, 2}})
    for (const int64_t microBatches : {0, 1, 2, 3, 4, 5, 7, 8, 17})
      for (const PipelineShape &shape : {PipelineShape{stages, chunks, /*training=*/false},
                                         {stages, chunks, true, 0},
                                         {stages, chunks, true, stages - 1}}) {
        SCOPED_TRACE(testing::Message() << stages << " stages, " << chunks << " chunks, "
                                        << microBatches << " micro-batches, " << shape.training
                                        << shape.firstVirtualStageWithGradient);
        check(shape, microBatches);
      }
}

/// Follows one stage, and checks that each call finds its own data in its area.
class AreaChecker {
public:
  AreaChecker(const PipelineShape &shape, int64_t stage) : shape(shape), stage(stage) {}

  void follow(const PipelineAction &action) {
    if (action.kind == Kind::Call)
      call(action.pass);
    for (const PipelineTransfer &transfer : action.transfers())
      if (action.kind == Kind::Start)
        start(transfer);
      else
        finish(transfer);
  }

  void expectAllDone(int64_t microBatches) const {
    EXPECT_EQ(calls, microBatches * shape.chunks * (shape.training ? 2 : 1));
    for (const auto &[place, area] : areas)
      EXPECT_TRUE(area.inFlight.empty());
  }

private:
  struct Area {
    int64_t microBatch = -1;
    int callsLeft = 0;
    int arrivals = 0;
    std::vector<PipelineTransfer> inFlight;
  };

  Area &areaOf(const PipelinePass &pass) {
    Area &area = areas[{pass.chunk, pass.slot}];
    if (area.microBatch != pass.microBatch) {
      EXPECT_TRUE(area.callsLeft == 0 && area.inFlight.empty()) << "the area is still in use";
      area = {pass.microBatch, shape.training ? 2 : 1, 0, {}};
    }
    return area;
  }

  void call(const PipelinePass &pass) {
    Area &area = areaOf(pass);
    const int64_t virtualStage = pass.chunk * shape.stages + stage;
    const bool needsData = pass.backward ? virtualStage >= shape.firstVirtualStageWithGradient &&
                                               virtualStage + 1 < shape.virtualStages()
                                         : virtualStage > 0;
    EXPECT_EQ(std::exchange(area.arrivals, 0), needsData ? 1 : 0);
    EXPECT_EQ(area.callsLeft--, shape.training && !pass.backward ? 2 : 1);
    ++calls;
  }

  void start(const PipelineTransfer &transfer) {
    areaOf(transfer.pass).inFlight.push_back(transfer);
  }

  void finish(const PipelineTransfer &transfer) {
    Area &area = areaOf(transfer.pass);
    EXPECT_EQ(std::erase(area.inFlight, transfer), 1U);
    area.arrivals += transfer.sends ? 0 : 1;
  }

  PipelineShape shape;
  int64_t stage;
  std::map<std::pair<int64_t, int64_t>, Area> areas;
  int64_t calls = 0;
};

TEST(PipelineScheduleTest, WarmsUpThenAlternates) {
  EXPECT_EQ(callsOf({3, 1}, 0, 4), "F0 F1 F2 B0 F3 B1 B2 B3");
  EXPECT_EQ(callsOf({3, 1}, 2, 4), "F0 B0 F1 B1 F2 B2 F3 B3");
  EXPECT_EQ(callsOf({3, 1, /*training=*/false}, 1, 3), "F0 F1 F2");
}

TEST(PipelineScheduleTest, InterleavesAnyNumberOfMicroBatches) {
  EXPECT_EQ(callsOf({2, 2}, 0, 3), "F0 F1 F0' F1' B0' F2 B1' B0 F2' B1 B2' B2");
}

TEST(PipelineScheduleTest, NeverDeadlocks) {
  forEachCase([](const PipelineShape &shape, int64_t microBatches) {
    EXPECT_TRUE(pipelineCompletes(shape, microBatches));
  });
  EXPECT_TRUE(pipelineCompletes(5, 3, 11));
}

TEST(PipelineScheduleTest, AreasHoldOneMicroBatchAtATime) {
  forEachCase([](const PipelineShape &shape, int64_t microBatches) {
    for (int64_t stage = 0; stage < shape.stages; ++stage) {
      const PipelineSchedule schedule(shape, stage);
      AreaChecker checker(shape, stage);
      schedule.forEachAction(microBatches, [&](const PipelineAction &action) {
        EXPECT_LT(action.pass.slot, schedule.slotsOf(action.pass.chunk));
        checker.follow(action);
      });
      checker.expectAllDone(microBatches);
    }
  });
}

TEST(PipelineScheduleTest, LaterStagesNeedFewerAreas) {
  std::vector<int64_t> slots;
  for (const int64_t stage : {0, 1, 2, 3})
    slots.push_back(PipelineSchedule({4, 1}, stage).slotsOf(0));
  EXPECT_EQ(slots, (std::vector<int64_t>{4, 4, 3, 2}));
  EXPECT_EQ(PipelineSchedule({}, 0).slotsOf(0), 1);
}

TEST(PipelineScheduleTest, ACallRunsUnderEverySendButTheLast) {
  for (const PipelineShape &shape : {PipelineShape{3, 1}, {3, 1, /*training=*/false}, {2, 2}})
    for (int64_t stage = 0; stage < shape.stages; ++stage) {
      std::vector<PipelineTransfer> sinceLastCall;
      bool waitedAtOnce = false;
      for (const PipelineAction &action : PipelineSchedule(shape, stage).actions(12)) {
        if (action.kind == Kind::Call) {
          EXPECT_FALSE(waitedAtOnce) << "stage " << stage;
          sinceLastCall.clear();
        }
        for (const PipelineTransfer &transfer : action.transfers())
          if (transfer.sends && action.kind == Kind::Start)
            sinceLastCall.push_back(transfer);
          else
            waitedAtOnce |= std::ranges::count(sinceLastCall, transfer) != 0;
      }
    }
}

TEST(PipelineSimulatorTest, FindsAnUngroupedExchange) {
  std::vector<Actions> ungrouped(2);
  for (const int64_t stage : {0, 1})
    for (const PipelineAction &action : PipelineSchedule({2, 1}, stage).actions(4))
      for (const PipelineTransfer &transfer : action.transfers())
        ungrouped[stage].emplace_back(PipelineAction{.kind = action.kind}).add(transfer);
  EXPECT_FALSE(PipelineSimulator(ungrouped).completes());
}

TEST(PipelineSimulatorTest, FindsStagesThatDisagree) {
  const auto actionsOf = [](int64_t stage, int64_t microBatches) {
    return PipelineSchedule({2, 1}, stage).actions(microBatches);
  };
  EXPECT_TRUE(PipelineSimulator({actionsOf(0, 3), actionsOf(1, 3)}).completes());
  EXPECT_FALSE(PipelineSimulator({actionsOf(0, 3), actionsOf(1, 2)}).completes());
}

} // namespace
} // namespace graft
