#include "JobFixture.h"

namespace graft::runtime::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class ProfileTest : public JobFixture {
protected:
  ProfileTest() { job["profile"] = path("trace"); }

  std::vector<json> spansOf(const std::string &category) const {
    const json trace = json::parse(readFile(path("trace")));
    std::vector<json> spans;
    for (const json &event : trace.at("traceEvents"))
      if (event.value("cat", "") == category)
        spans.push_back(event);
    return spans;
  }
};

bool holds(const json &outer, const json &inner) {
  const auto endOf = [](const json &span) {
    return span.at("ts").get<double>() + span.at("dur").get<double>();
  };
  return outer.at("ts") <= inner.at("ts") && endOf(inner) <= endOf(outer);
}

TEST_F(ProfileTest, TracesTheFirstStepsWithoutEvaluation) {
  job.update({{"max_steps", 5}, {"eval_rows", path("rows")}, {"eval_steps", 1}});
  run();
  const std::vector<json> steps = spansOf("step");
  const std::vector<json> calls = spansOf("function");
  const std::vector<json> instructions = spansOf("instruction");
  ASSERT_EQ(steps.size(), 3U);
  EXPECT_EQ(steps.back().at("name"), "step 3");
  std::vector<json> names;
  for (const json &call : calls)
    if (holds(steps[1], call))
      names.push_back(call.at("name"));
  EXPECT_THAT(names, ElementsAre("forward", "backward", "update", "prepare"));
  EXPECT_EQ(calls.size(), 3 * 4U);
  EXPECT_EQ(instructions.size(), 3 * 19U);

  double flops = 0;
  for (const json &instruction : instructions) {
    EXPECT_EQ(std::ranges::count_if(calls, [&](auto &call) { return holds(call, instruction); }),
              1);
    flops += instruction.at("args").at("flops").get<double>();
  }
  // For 15 tokens: the head, A and B forward; and A's gradient, and both of B's.
  EXPECT_EQ(flops, 3 * 15 * 2 * ((32 + 8 + 16) + 8 + 2 * 16));
  EXPECT_THAT(log.str(), HasSubstr("Profile of 4 steps after the first."));
  EXPECT_THAT(log.str(), ContainsRegex("100.0% +[0-9.]+ +[0-9.]+%  whole step\n"));
}

TEST_F(ProfileTest, BoundsTheTraceOfALongStep) {
  json &instructions = programJson["functions"]["forward"]["instructions"];
  instructions.insert(instructions.begin(), 200, json(instructions.front()));
  rows.assign(500, {Ids(40, 1)});
  job.update({{"global_batch_size", 500}});
  run();
  const std::string trace = readFile(path("trace"));
  // A line for each instruction, call and step, and three more.
  EXPECT_EQ(std::ranges::count(trace, '\n'), 100'000 + (2 * 500 + 2) + 1 + 3);
}

TEST_F(ProfileTest, FoldsLayersAndKeepsNamesAsText) {
  const std::string odd = "a\"\\</b>\n\x1b[2Jé";
  int layer = 0;
  for (const char *function : {"forward", "backward"})
    for (json &instruction : programJson["functions"][function]["instructions"])
      instruction["location"] = "layers." + std::to_string(layer++) + "." + odd;
  run();
  EXPECT_EQ(spansOf("instruction").at(1).at("args").at("module"), "layers.1." + odd);
  EXPECT_THAT(log.str(), HasSubstr("%  layers.*.a\"\\</b>  [2Jé\n"));
  EXPECT_THAT(log.str(), Not(HasSubstr("layers.1")));
}

} // namespace
} // namespace graft::runtime::test
