#include "JobFixture.h"

#include "graft/Runtime/Job.h"

#include <sys/wait.h>

namespace graft::runtime::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Not;

class JobTest : public JobFixture {};

TEST_F(JobTest, HasTheDocumentedDefaults) {
  const Job loaded = loadJob(writeFile("job", R"({"program": "p", "model": "m", "dump": "d"})"));
  const TrainingOptions &training = loaded.training;
  EXPECT_EQ(training.globalBatchSize, 8);
  EXPECT_EQ(training.epochs, 1);
  EXPECT_EQ(training.schedule.peakRate, 2e-4);
  EXPECT_EQ(training.schedule.decay, Decay::Linear);
  EXPECT_TRUE(training.shuffle);
  EXPECT_EQ(training.seed, 42U);
}

TEST_F(JobTest, RefusesBadKeysAndValues) {
  const std::vector<std::pair<json, std::string>> cases = {
      {{{"learning_rat", 1}}, "job.json: unknown key 'learning_rat'"},
      {{{"format", "graft-program"}, {"version", 1}}, "a program, not a job"},
      {{{"model", nullptr}}, "'model' is missing"},
      {{{"output", ""}}, "output: the path is empty"},
      {{{"output", std::string("a\0b", 3)}}, "zero character"},
      {{{"global_batch_size", 0}}, "global_batch_size: expected an integer from 1"},
      {{{"learning_rate", -1}}, "learning_rate: expected a number"},
      {{{"lr_scheduler_type", "step"}}, "one of constant, linear, cosine"},
      {{{"device", "tpu"}}, "one of auto, cpu, cuda"},
      {{{"shuffle", "no"}}, "shuffle: expected true or false"},
      {{{"seed", uint64_t{1} << 63}}, "seed: expected an integer"},
      {{{"num_train_epochs", 0}}, "must be positive"},
      {{{"num_train_epochs", 2e9}, {"global_batch_size", 1}}, "too many steps"},
      {{{"train_rows", nullptr}, {"profile", "p"}}, "only a job with train_rows"},
      {{{"train_rows", nullptr}, {"output", nullptr}}, "nothing to do"},
  };
  const json original = job;
  for (const auto &[changes, cause] : cases) {
    job = original;
    job.update(changes);
    EXPECT_THAT(running(), isRefused(cause));
  }
}

TEST_F(JobTest, RefusesAPathThatCannotBeWrittenBeforeLoading) {
  const json original = job;
  for (const char *key : {"output", "dump", "metrics", "profile"}) {
    job = original;
    job[key] = path("absent/file");
    EXPECT_THAT(running(), isRefused("absent/file"));
    EXPECT_EQ(events.str(), "");
  }
}

TEST_F(JobTest, NeverSavesAnEmptyAdapter) {
  programJson["parameters"][2]["trainable"] = programJson["parameters"][3]["trainable"] = false;
  EXPECT_THAT(running(), isRefused("no trainable parameters"));
}

TEST_F(JobTest, ReportsATrainingRun) {
  job.update({{"max_steps", 5}, {"eval_rows", path("rows")}, {"eval_steps", 2}});
  run();
  EXPECT_EQ(eventsOf("load").back(), json({{"done", 4}, {"total", 4}}));
  json start = eventsOf("start").at(0);
  EXPECT_EQ(start.erase("workspace_bytes"), 1U);
  EXPECT_EQ(start, json({{"total_steps", 5},
                         {"resumed_step", 0},
                         {"checkpoint_bytes", 0},
                         {"trainable_parameters", 24},
                         {"frozen_parameters", 64},
                         {"state_bytes", 2816},
                         {"activation_bytes", 6400},
                         {"ranks", 1},
                         {"device", "cpu"},
                         {"threads", 1},
                         {"simd", "some-simd"}}));

  EXPECT_EQ(parseLines(readFile(path("metrics"))), eventsOf("step"));
  EXPECT_THAT(stepFields("step"), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(stepFields("eval_loss"),
              ElementsAre("absent", Not("absent"), "absent", Not("absent"), Not("absent")));
  EXPECT_GT(stepFields("peak_memory_bytes")[0].get<int64_t>(), 1 << 20);
  EXPECT_TRUE(stepFields("step_seconds")[0].is_number());
  EXPECT_THAT(eventsOf("eval"), ElementsAre());
  EXPECT_EQ(parseLines(events.str()).back(), json({{"event", "done"}}));
  EXPECT_EQ(log.str(), "");
}

TEST_F(JobTest, EvaluatesWithAProgramThatCannotTrain) {
  for (const char *function : {"forward", "backward", "update"})
    programJson["functions"].erase(function);
  EXPECT_THAT(running(), isRefused("can only evaluate"));

  for (int index = 0; index < 600; ++index)
    rows.push_back({{index % 8, index % 7, index % 5}});
  job.update({{"train_rows", nullptr}, {"eval_rows", path("rows")}});
  run();
  EXPECT_EQ(eventsOf("start").at(0).at("total_steps"), 0);
  const json result = eventsOf("eval").at(0);
  EXPECT_NEAR(result.at("loss").get<double>(), bigram.meanLoss(rows), 1e-5);
  EXPECT_EQ(result.at("supervised_tokens"), 11 + 1200);
  EXPECT_EQ(readFile(path("metrics")), "");
}

TEST_F(JobTest, DumpsTheWeightsThatTheFirstStepSaw) {
  job.update({{"max_steps", 2}, {"dump", path("dump")}});
  run();
  const StoredTensors dump = openSafetensors(path("dump")).tensors;
  EXPECT_THAT(dump, ElementsAre(Key("embed.weight"), Key("head.lora_A.weight"),
                                Key("head.lora_A.weight.grad"), Key("head.lora_B.weight"),
                                Key("head.lora_B.weight.grad"), Key("head.weight")));
  EXPECT_EQ(readFloats(dump.at("head.lora_A.weight")), bigram.a);
}

TEST_F(JobTest, CanLeaveTheFrozenWeightsOutOfADump) {
  job.update({{"max_steps", 1}, {"dump", path("dump")}, {"dump_frozen", false}});
  run();
  EXPECT_THAT(openSafetensors(path("dump")).tensors,
              ElementsAre(Key("head.lora_A.weight"), Key("head.lora_A.weight.grad"),
                          Key("head.lora_B.weight"), Key("head.lora_B.weight.grad")));
}

TEST_F(JobTest, WarnsOfWeightsThatTheProgramLeavesOut) {
  programJson["parameters"].erase(1);
  run();
  EXPECT_THAT(log.str(), AllOf(HasSubstr("warning"), HasSubstr("head.weight")));
}

class CommandTest : public JobFixture {
protected:
  /// Runs graft-run, fills `out` and `err`, and returns its exit status.
  int execute(const std::string &argument, const std::string &environment = "",
              const std::string &device = "") {
    const std::string command = environment + " '" GRAFT_RUN_PATH "' '" + argument + "' " + device +
                                " >'" + path("out") + "' 2>'" + path("err") + "'";
    const int status = std::system(command.c_str()); // NOLINT(bugprone-command-processor)
    out = readFile(path("out"));
    err = readFile(path("err"));
    return WEXITSTATUS(status);
  }

  std::string out;
  std::string err;
};

TEST_F(CommandTest, KeepsTheProfileApartFromTheEvents) {
  job["threads"] = 3;
  ASSERT_EQ(execute(writeJob(), "GRAFT_PROFILE=1"), 0) << err;
  events << out;
  EXPECT_EQ(eventsOf("start").at(0).at("threads"), 3);
  EXPECT_THAT(err, HasSubstr(" 3  linear\n"));
  EXPECT_THAT(err, HasSubstr(" 1    ?x4xf32, 8x4xf32 -> ?x8xf32\n"));
  EXPECT_THAT(err, HasSubstr(" 2  adamw\n"));
}

TEST_F(CommandTest, BadInputExitsWith2AndOneLine) {
  EXPECT_EQ(execute(writeFile("job", R"({"two\nlines": 1})")), 2);
  EXPECT_EQ(err, "graft-run: error: " + path("job") + ": unknown key 'two lines'\n");
  EXPECT_EQ(execute("--no-such-option"), 2);
}

TEST_F(CommandTest, AFullDiskExitsWith1) {
  job["metrics"] = "/dev/full";
  EXPECT_EQ(execute(writeJob()), 1);
  EXPECT_EQ(err, "graft-run: error: cannot write /dev/full: No space left on device\n");
}

TEST_F(CommandTest, OnlyAutoFallsBackToTheCpu) {
  const std::string noPlugin = "GRAFT_CUDA_PLUGIN=" + path("absent.so");
  job["device"] = "auto";
  ASSERT_EQ(execute(writeJob(), noPlugin), 0) << err;
  events << out;
  EXPECT_EQ(eventsOf("start").at(0).at("device"), "cpu");

  job["device"] = "cuda";
  EXPECT_EQ(execute(writeJob(), noPlugin), 2);
  EXPECT_THAT(err, HasSubstr("cannot load the CUDA back end: " + path("absent.so")));
  EXPECT_EQ(execute("--machine", "", "tpu"), 2);
  EXPECT_THAT(err, HasSubstr("unknown device tpu"));
}

TEST_F(CommandTest, MeasuresTheProductRate) {
  ASSERT_EQ(execute("--product-rate", "", "--dtype bfloat16 --threads 1 --device cpu"), 0) << err;
  const json rate = json::parse(out);
  EXPECT_GT(rate.at("flops_per_second").get<double>(), 0);
  EXPECT_EQ(rate.at("dtype"), "bfloat16");
  EXPECT_EQ(rate.at("threads"), 1);
}

TEST_F(CommandTest, RefusesBadOptionsOfTheProductRate) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"--dtype float16", "--dtype must be float32 or bfloat16, not float16"},
      {"--threads 0", "--threads must be from 1 to 4096, not 0"},
      {"--threads 2x", "not 2x"},
      {"--threads", "--threads needs a value"},
      {"--device tpu", "unknown device tpu"},
      {"--size 4", "--product-rate has no option --size"},
  };
  for (const auto &[options, cause] : cases) {
    EXPECT_EQ(execute("--product-rate", "", options), 2);
    EXPECT_THAT(err, HasSubstr(cause));
  }
}

TEST_F(CommandTest, DescribesItself) {
  ASSERT_EQ(execute("--machine", "", "cpu"), 0);
  const json machine = json::parse(out);
  EXPECT_TRUE(machine.at("bfloat16").is_boolean());
  EXPECT_TRUE(machine.at("simd").is_string());
  EXPECT_GE(machine.at("threads").get<int>(), 1);
  ASSERT_EQ(execute("--kernels"), 0);
  EXPECT_THAT(out, HasSubstr("\nlinear\n"));
  ASSERT_EQ(execute("--help"), 0);
  EXPECT_THAT(out, HasSubstr("JOB.json"));
}

} // namespace
} // namespace graft::runtime::test
