#include "JobFixture.h"
#include "MeshFixtures.h"

#include <csignal>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

namespace graft::runtime::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

/// Polls, and returns false after half a minute.
bool eventually(const std::function<bool()> &condition) {
  for (int attempt = 0; attempt < 1500; ++attempt) {
    if (condition())
      return true;
    std::this_thread::sleep_for(20ms);
  }
  return false;
}

/// Runs the bigram's jobs under mpirun.
class MeshJobTest : public JobFixture {
protected:
  MeshJobTest() { job["threads"] = 1; }

  ~MeshJobTest() override {
    if (launcher != 0) {
      ::kill(launcher, SIGTERM);
      finish();
    }
  }

  /// Each rank leaves its process id in a file.
  void launch(int count, const std::string &command) {
    ranks = count;
    const std::string script = writeFile("rank.sh", "echo $$ >'" + path("pid") +
                                                        "'$OMPI_COMM_WORLD_RANK\nexec " + command);
    const std::string line = "exec '" GRAFT_MPIRUN_PATH "' " GRAFT_MPIRUN_FLAGS " -n " +
                             std::to_string(count) + " sh '" + script + "' </dev/null >'" +
                             path("out") + "' 2>'" + path("err") + "'";
    launcher = ::fork();
    if (launcher == 0) {
      ::execl("/bin/sh", "sh", "-c", line.c_str(), nullptr);
      std::_Exit(127);
    }
  }

  void launchJob(int count) { launch(count, "'" GRAFT_RUN_PATH "' '" + writeJob() + "'"); }

  /// Returns once three data-parallel ranks are in their steps.
  void launchEndlessJob() {
    programJson = meshOf({{"dp", 3}}, {withReduction(programJson, 3)});
    job["max_steps"] = 1'000'000'000;
    job["learning_rate"] = 0;
    launchJob(3);
    ASSERT_TRUE(eventually([&] { return !readFile(path("metrics")).empty(); }));
  }

  /// Returns mpirun's exit status, and checks that no rank is left.
  int finish() {
    int status = 0;
    if (!eventually([&] { return ::waitpid(launcher, &status, WNOHANG) == launcher; })) {
      ADD_FAILURE() << "mpirun did not end";
      ::kill(launcher, SIGKILL);
    }
    launcher = 0;
    for (int rank = 0; rank < ranks; ++rank)
      EXPECT_TRUE(eventually([&] { return !isRunning(rank); })) << "rank " << rank;
    events.str(readFile(path("out")));
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  pid_t processOf(int rank) const {
    return std::stoi(readFile(path("pid") + std::to_string(rank)));
  }

  bool isRunning(int rank) const {
    const std::string status = readFile("/proc/" + std::to_string(processOf(rank)) + "/status");
    return !status.empty() && status.find("(zombie)") == std::string::npos;
  }

  std::vector<std::string> errors() const {
    constexpr std::string_view kPrefix = "graft-run: error: ";
    std::vector<std::string> found;
    std::istringstream lines(readFile(path("err")));
    for (std::string line; std::getline(lines, line);)
      if (line.starts_with(kPrefix))
        found.push_back(line.substr(kPrefix.size()));
    return found;
  }

  pid_t launcher = 0;
  int ranks = 0;
};

TEST_F(MeshJobTest, APipelineOfDataParallelStagesMatchesOneDevice) {
  // The second step has one row, which leaves a rank with an empty micro-batch.
  for (int32_t length = 2; length <= 10; ++length)
    rows.push_back({Ids(length, length % 8)});
  job.update({{"global_batch_size", 11}, {"max_steps", 3}, {"eval_rows", path("rows")}});
  job["dump"] = path("dump");
  programJson["functions"]["forward"]["instructions"][2]["attributes"]["probability"] = 0.25;
  const auto outcome = [&] {
    Floats values = readFloats(openSafetensors(path("dump")).tensors.at("head.lora_A.weight.grad"));
    for (const Floats &weights : {trained().a, trained().b})
      values.insert(values.end(), weights.begin(), weights.end());
    for (const char *field : {"loss", "grad_norm", "supervised_tokens"})
      for (const json &value : stepFields(field))
        values.push_back(value);
    values.push_back(stepFields("eval_loss").back());
    return values;
  };
  run();
  const Floats expected = outcome();
  for (const char *name : {"dump", "output"})
    std::filesystem::remove(path(name));

  programJson = meshOf({{"pp", 2}, {"dp", 2}}, cutAfterEmbedding(withReduction(programJson, 2)));
  job["threads"] = 0;
  launchJob(4);
  ASSERT_EQ(finish(), 0) << readFile(path("err"));
  EXPECT_THAT(outcome(), testing::Pointwise(testing::FloatNear(1e-5), expected));
  ASSERT_EQ(eventsOf("start").size(), 1U);
  EXPECT_EQ(eventsOf("start")[0]["ranks"], 4);
  EXPECT_EQ(eventsOf("start")[0]["frozen_parameters"], 64);
  EXPECT_LE(eventsOf("start")[0]["threads"], std::max(std::thread::hardware_concurrency() / 4, 1U));
  EXPECT_EQ(parseLines(readFile(path("metrics"))).size(), 3U);
}

TEST_F(MeshJobTest, ReplicasThatDriftAreNotSaved) {
  programJson = meshOf({{"dp", 2}}, {programJson});
  launchJob(2);
  EXPECT_EQ(finish(), 1);
  EXPECT_THAT(errors(), ElementsAre(HasSubstr("copies of head.lora_A.weight differ")));
  EXPECT_THAT(fileNames(), Not(Contains(StartsWith("output"))));
}

TEST_F(MeshJobTest, BadInputIsOneMessage) {
  programJson = meshOf({{"dp", 2}}, {withReduction(programJson, 2)});
  launchJob(3);
  EXPECT_EQ(finish(), 2);
  EXPECT_THAT(errors(), ElementsAre(HasSubstr("for 2 ranks (tp 1, pp 1, dp 2), but 3 were")));
}

TEST_F(MeshJobTest, OneRanksErrorEndsAll) {
  std::vector<json> stages = cutAfterEmbedding(programJson);
  stages[1]["activation_bytes"] = int64_t{1} << 58;
  programJson = meshOf({{"pp", 2}}, stages);
  launchJob(2);
  EXPECT_EQ(finish(), 1);
  EXPECT_THAT(errors(), ElementsAre(StartsWith("rank 1: the activations: ")));
}

TEST_F(MeshJobTest, ADeadLauncherEndsAll) {
  ASSERT_NO_FATAL_FAILURE(launchEndlessJob());
  ::kill(launcher, SIGKILL);
  EXPECT_EQ(finish(), -1);
}

/// Rank 0 judges the others, so its own failures take another path.
class LostRankTest : public MeshJobTest, public testing::WithParamInterface<int> {
protected:
  void expectBlamed(int signal, const std::string &cause) {
    ASSERT_NO_FATAL_FAILURE(launchEndlessJob());
    ::kill(processOf(GetParam()), signal);
    EXPECT_NE(finish(), 0);
    EXPECT_THAT(errors(), ElementsAre(StartsWith("rank " + std::to_string(GetParam()) + cause)))
        << readFile(path("err"));
  }
};

TEST_P(LostRankTest, Dead) { expectBlamed(SIGKILL, ": its process died"); }

TEST_P(LostRankTest, Stopped) {
  job["timeout_seconds"] = 2;
  expectBlamed(SIGSTOP, ": stalled");
}

INSTANTIATE_TEST_SUITE_P(Ranks, LostRankTest, testing::Values(0, 2));

TEST_F(MeshJobTest, ASlowRankIsWaitedFor) {
  launch(2, "'" GRAFT_SLOW_RANK_PATH "' working");
  EXPECT_EQ(finish(), 0) << readFile(path("err"));
}

TEST_F(MeshJobTest, ARankThatLoadsSlowlyIsWaitedFor) {
  launch(2, "'" GRAFT_SLOW_RANK_PATH "' reading '" + writeRows("rows", rows) + "'");
  EXPECT_EQ(finish(), 0) << readFile(path("err"));
}

TEST_F(MeshJobTest, AHungRankIsNamed) {
  launch(2, "'" GRAFT_SLOW_RANK_PATH "' hung");
  EXPECT_EQ(finish(), 1);
  EXPECT_THAT(readFile(path("err")), HasSubstr("rank 1: stalled: it has made no progress"));
}

TEST_F(MeshJobTest, ADeadlockEnds) {
  launch(2, "'" GRAFT_SLOW_RANK_PATH "' waiting");
  EXPECT_EQ(finish(), 1);
  EXPECT_THAT(readFile(path("err")), HasSubstr("all ranks have waited for each other"));
}

} // namespace
} // namespace graft::runtime::test
