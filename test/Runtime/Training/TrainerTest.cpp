#include "JobFixture.h"

#include <cmath>

namespace graft::runtime::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

class TrainerTest : public JobFixture {
protected:
  double lossOf(size_t step) const { return stepFields("loss").at(step - 1); }

  void setDropout(double probability) {
    programJson["functions"]["forward"]["instructions"][2]["attributes"]["probability"] =
        probability;
  }

  /// The gradient of the mean loss, by central differences.
  Floats differentiate(Floats Bigram::*tensor) const {
    Floats gradient;
    for (size_t index = 0; index < (bigram.*tensor).size(); ++index) {
      Bigram above = bigram;
      Bigram below = bigram;
      const float high = (above.*tensor)[index] += 1e-3F;
      const float low = (below.*tensor)[index] -= 1e-3F;
      gradient.push_back(
          static_cast<float>((above.meanLoss(rows) - below.meanLoss(rows)) / (high - low)));
    }
    return gradient;
  }

  /// Trains on `steps`, a row each, and returns the saved adapter's bytes.
  std::string trainOn(const std::vector<TestRow> &steps) {
    rows = steps;
    job["global_batch_size"] = 1;
    run();
    return readFile(path("output"));
  }

  /// A row whose gradient is not finite, in a model that is fine for other rows.
  TestRow poisonedRow() {
    bigram.embed.back() = INFINITY;
    return {{1, 7, 2}};
  }

  const TestRow first{{1, 2, 3}};
  const TestRow second{{4, 5, 6, 0}};
};

TEST_F(TrainerTest, EveryTokenWeighsTheSameHoweverRowsArePacked) {
  rows = {{{1, 2, 3}}, {}};
  for (int index = 0; index < 31; ++index)
    rows[1].tokens.push_back(index * index % 7);
  job["dump"] = path("dump");
  for (const int capacity : {64, 31}) {
    programJson["token_capacity"] = capacity;
    run();
    EXPECT_THAT(stepFields("supervised_tokens"), ElementsAre(32));
    EXPECT_NEAR(lossOf(1), bigram.meanLoss(rows), 1e-5);
    const StoredTensors dump = openSafetensors(path("dump")).tensors;
    EXPECT_THAT(readFloats(dump.at("head.lora_A.weight.grad")),
                Pointwise(FloatNear(1e-5), differentiate(&Bigram::a)));
    EXPECT_THAT(readFloats(dump.at("head.lora_B.weight.grad")),
                Pointwise(FloatNear(1e-5), differentiate(&Bigram::b)));
  }
}

TEST_F(TrainerTest, TheFirstUpdateMovesEachWeightByTheLearningRate) {
  run();
  Floats expected = differentiate(&Bigram::b);
  for (size_t index = 0; index < expected.size(); ++index)
    expected[index] = bigram.b[index] * (1 - 0.05F * 0.01F) - std::copysign(0.05F, expected[index]);
  EXPECT_THAT(trained().b, Pointwise(FloatNear(1e-5), expected));
}

TEST_F(TrainerTest, LaterStepsAndEvaluationSeeTheUpdatedWeights) {
  job.update({{"max_steps", 30}, {"eval_rows", path("rows")}});
  run();
  EXPECT_LT(lossOf(30), lossOf(1) / 2);
  EXPECT_NEAR(stepFields("eval_loss").back().get<double>(), trained().meanLoss(rows), 1e-5);
}

TEST_F(TrainerTest, EpochsAndMaxStepsWalkTheSameWay) {
  job.update({{"global_batch_size", 2}, {"num_train_epochs", 1.25}});
  run();
  EXPECT_THAT(stepFields("tokens"), ElementsAre(8, 7, 8));
  job["max_steps"] = 5;
  run();
  EXPECT_THAT(stepFields("tokens"), ElementsAre(8, 7, 8, 7, 8));
}

TEST_F(TrainerTest, TheScheduleReachesTheOptimizer) {
  job.update({{"max_steps", 4}, {"warmup_steps", 2}, {"lr_scheduler_type", "linear"}});
  run();
  EXPECT_THAT(stepFields("learning_rate"), ElementsAre(0, 0.025, 0.05, 0.025));
  EXPECT_EQ(lossOf(2), lossOf(1));
  EXPECT_LT(lossOf(3), lossOf(2));
}

TEST_F(TrainerTest, AStepWithoutSupervisedTokensChangesNothing) {
  const std::string without = trainOn({first, second});
  EXPECT_EQ(trainOn({first, {{1, 2}, {1, -100}}, second}), without);
  EXPECT_THAT(stepFields("supervised_tokens"), ElementsAre(2, 0, 3));
  EXPECT_EQ(stepFields("loss")[1], nullptr);
}

TEST_F(TrainerTest, AMicroBatchWithoutSupervisedTokensAddsZero) {
  programJson["token_capacity"] = 4;
  rows = {first};
  run();
  const json alone = eventsOf("step").at(0);
  rows.push_back({second.tokens, Ids(4, -100)});
  run();
  EXPECT_THAT(stepFields("loss"), ElementsAre(alone["loss"]));
  EXPECT_THAT(stepFields("grad_norm"), ElementsAre(alone["grad_norm"]));
}

TEST_F(TrainerTest, NonFiniteStepsAreLoggedAndChangeNothing) {
  const TestRow bad = poisonedRow();
  const std::string without = trainOn({first, second});
  EXPECT_EQ(trainOn({bad, bad, first, bad, bad, second}), without);
  EXPECT_THAT(stepFields("skipped"), ElementsAre(true, true, "absent", true, true, "absent"));
  EXPECT_EQ(stepFields("grad_norm")[0], nullptr);
}

TEST_F(TrainerTest, ThreeNonFiniteStepsInARowFailTheRun) {
  const TestRow bad = poisonedRow();
  EXPECT_THAT([&] { trainOn({first, bad, bad, bad, second}); }, fails("in a row, up to step 4"));
  EXPECT_EQ(parseLines(readFile(path("metrics"))).size(), 4U);
  EXPECT_FALSE(std::filesystem::exists(path("output")));
}

TEST_F(TrainerTest, DropoutFollowsTheSeedAndTheStepButNotThePacking) {
  setDropout(0.5);
  job.update({{"max_steps", 2}, {"learning_rate", 0}, {"eval_rows", path("rows")}});
  run();
  const double packed = lossOf(1);
  EXPECT_NE(lossOf(2), packed);
  EXPECT_NEAR(stepFields("eval_loss").back().get<double>(), bigram.meanLoss(rows), 1e-5);

  programJson["token_capacity"] = 7;
  run();
  EXPECT_NEAR(lossOf(1), packed, 1e-5);
  job["seed"] = 1;
  run();
  EXPECT_GT(std::abs(lossOf(1) - packed), 1e-3);
}

TEST_F(TrainerTest, TheSameJobGivesTheSameBits) {
  setDropout(0.5);
  job.erase("adapter");
  job.update({{"shuffle", true}, {"max_steps", 9}, {"seed", INT64_MAX}});
  const std::string once = trainOn(rows);
  EXPECT_EQ(trainOn(rows), once);
  job["shuffle"] = false;
  EXPECT_NE(trainOn(rows), once);
}

TEST_F(TrainerTest, TheProgramDeclaresTheNormalizerAndTheMetrics) {
  run();
  const double perToken = lossOf(1);
  const double supervised = stepFields("supervised_tokens").front();
  const double tokens = stepFields("tokens").front();
  const double gradNorm = stepFields("grad_norm").front();

  programJson["objective"]["normalizer"] = "tokens";
  programJson["objective"]["metrics"] = {{{"name", "twice"}, {"normalizer", "supervised_tokens"}}};
  for (int count = 0; count < 2; ++count)
    programJson["functions"]["forward"]["instructions"].push_back(
        {{"op", "metric"}, {"inputs", {20}}, {"outputs", json::array()}, {"metric", 0}});
  run();
  ASSERT_LT(supervised, tokens);
  EXPECT_NEAR(lossOf(1), perToken * supervised / tokens, 1e-6);
  EXPECT_NEAR(stepFields("grad_norm").front(), gradNorm * supervised / tokens, 1e-6);
  EXPECT_NEAR(stepFields("twice").front(), 2 * perToken, 1e-6);
}

} // namespace
} // namespace graft::runtime::test
