#include "Fixtures.h"

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Runtime/Weights.h"

#include <cmath>
#include <numeric>

namespace graft::runtime::test {
namespace {

using testing::ElementsAre;
using testing::Key;

class WeightsTest : public FolderTest {
protected:
  /// The functions go, so that tests are free to change the parameters' types.
  WeightsTest() {
    json evaluate = programJson["functions"]["evaluate"];
    evaluate["instructions"] = json::array();
    programJson["functions"] = {{"evaluate", evaluate}};
  }

  /// Loads `model` and `adapter`, and returns the parameters as they then are in memory.
  StoredTensors load(uint64_t seed = 0) {
    writeTensors("model.safetensors", model);
    const Program program = loadEditedProgram();
    const WeightSources sources = findWeights(
        program, folder, adapter ? std::optional(writeTensors("adapter", *adapter)) : std::nullopt);
    unusedKeys = sources.unusedKeys;

    const std::unique_ptr<Backend> backend = cpu::createBackend(1);
    Executor executor(program, *backend);
    for (const Parameter &parameter : program.parameters)
      loadParameter(executor, parameter, sources, seed);
    saveTrainableParameters(executor, path("saved"));
    dumpParameters(executor, path("dump"), /*withGradients=*/false);
    return openSafetensors(path("dump")).tensors;
  }

  std::function<void()> loading() {
    return [this] { load(); };
  }

  /// Moves an f32 buffer to the end of the state arena.
  void resize(BufferId buffer, int64_t rows, int64_t columns) {
    const auto end = programJson["state_bytes"].get<int64_t>();
    programJson["buffers"][buffer].update({{"offset", end}, {"shape", {rows, columns}}});
    programJson["state_bytes"] = end + 4 * rows * columns;
  }

  static TensorToWrite matrix(const std::string &name, const Floats &values) {
    return tensorOf(name, "F32", {Bigram::kVocabulary, Bigram::kWidth}, values);
  }

  Bigram bigram;
  std::vector<TensorToWrite> model = bigram.modelTensors();
  std::optional<std::vector<TensorToWrite>> adapter = bigram.adapterTensors();
  std::vector<std::string> unusedKeys;
};

TEST_F(WeightsTest, LoadsFromAnyKeyAndSavesUnderTheFirst) {
  model[0].name = "embed.weight";
  const StoredTensors loaded = load();
  EXPECT_EQ(readFloats(loaded.at("embed.weight")), bigram.embed);
  EXPECT_EQ(readFloats(loaded.at("head.lora_B.weight")), bigram.b);

  const StoredTensors saved = openSafetensors(path("saved")).tensors;
  ASSERT_THAT(saved, ElementsAre(Key(Bigram::kKeyOfA), Key(Bigram::kKeyOfB)));
  EXPECT_THAT(saved.at(Bigram::kKeyOfA).shape, ElementsAre(2, 4));
  EXPECT_EQ(readFloats(saved.at(Bigram::kKeyOfA)), bigram.a);
}

TEST_F(WeightsTest, ConvertsToTheBuffersType) {
  programJson["buffers"][0]["type"] = "bf16";
  programJson["buffers"][1].update({{"type", "nf4"}, {"block", 64}, {"nested", 0}});
  const StoredTensors loaded = load();
  EXPECT_EQ(loaded.at("embed.weight").dtype, "BF16");
  EXPECT_THAT(readFloats(loaded.at("embed.weight")),
              testing::Pointwise(testing::FloatNear(0x1p-9F), bigram.embed));
  // Sixteen bytes of codes, then one scale in sixteen more.
  EXPECT_EQ(loaded.at("head.weight").dtype, "U8");
  EXPECT_THAT(loaded.at("head.weight").shape, ElementsAre(32));

  bigram.head[3] = INFINITY;
  model = bigram.modelTensors();
  EXPECT_THAT(loading(), isRefused("cannot load head.weight"));
}

TEST_F(WeightsTest, TransposesOnLoadAndOnSave) {
  programJson["parameters"][1].update({{"transposed", true}, {"trainable", true}});
  const json original = programJson;
  // A square one would go wrong silently, and the last is read in several pieces.
  for (const auto &[rows, columns] : {std::pair{4L, 4L}, {3L, 5L}, {1201L, 1003L}}) {
    programJson = original;
    resize(1, rows, columns);
    Floats stored(rows * columns);
    std::iota(stored.begin(), stored.end(), 0.0F);
    model[1] = tensorOf("head.weight", "F32", {columns, rows}, stored);

    const Floats loaded = readFloats(load().at("head.weight"));
    for (int64_t index = 0; index < rows * columns; ++index)
      ASSERT_EQ(loaded[index], stored[index % columns * rows + index / columns]) << index;
    const StoredTensor saved = openSafetensors(path("saved")).tensors.at("head.weight");
    EXPECT_THAT(saved.shape, ElementsAre(columns, rows));
    EXPECT_EQ(readFloats(saved), stored);
  }
}

TEST_F(WeightsTest, NamesAMissingOrMismatchedTensor) {
  model[1].shape = {4, 8};
  EXPECT_THAT(loading(),
              isRefused("head.weight has the shape [4, 8], but the program needs [8, 4]"));
  model[1] = tensorOf("head.weight", "I32", {8, 4}, Ids(32));
  EXPECT_THAT(loading(), isRefused("head.weight has the dtype I32"));
  model.pop_back();
  EXPECT_THAT(loading(), isRefused("has no tensor head.weight"));
}

TEST_F(WeightsTest, AliasesMustAgree) {
  model.push_back(matrix("embed.weight", bigram.embed));
  load();
  EXPECT_THAT(unusedKeys, ElementsAre());
  bigram.embed.back() += 1;
  model.back() = matrix("embed.weight", bigram.embed);
  EXPECT_THAT(loading(), isRefused("embed.weight differs from model.embed.weight"));
}

TEST_F(WeightsTest, ReportsUnusedWeightsButNotDerivedBuffers) {
  for (const char *name : {"h.0.attn.bias", "h.0.attn.masked_bias", "h.0.attn.c_attn.bias",
                           "layers.0.self_attn.rotary_emb.inv_freq", "layers.9.mlp.weight"})
    model.push_back(tensorOf(name, "U8", {1}, std::vector<uint8_t>{1}));
  load();
  EXPECT_THAT(unusedKeys, ElementsAre("h.0.attn.c_attn.bias", "layers.9.mlp.weight"));
}

TEST_F(WeightsTest, TheAdapterMustHoldExactlyTheProgramsTensors) {
  adapter->push_back(matrix("base_model.model.embed.lora_A.weight", bigram.head));
  EXPECT_THAT(loading(), isRefused("embed.lora_A.weight is not one of the program's"));
  adapter->resize(1);
  EXPECT_THAT(loading(), isRefused("adapter has no tensor base_model.model.head.lora_B.weight"));
  adapter->clear();
  EXPECT_THAT(loading(), isRefused("adapter has no tensor"));
}

TEST_F(WeightsTest, TheAdapterMayRepeatOrReplaceItsBaseLayer) {
  adapter->push_back(matrix("base_model.model.head.base_layer.weight", bigram.head));
  EXPECT_EQ(readFloats(load().at("head.lora_A.weight")), bigram.a);
  adapter->back() = matrix("base_model.model.head.base_layer.weight", bigram.embed);
  EXPECT_EQ(readFloats(load().at("head.weight")), bigram.embed);
}

TEST_F(WeightsTest, ANewAdapterIsUniformWithinItsBound) {
  adapter.reset();
  programJson["parameters"][2].erase("state");
  resize(2, 100, 400);
  const StoredTensors loaded = load();
  EXPECT_THAT(readFloats(loaded.at("head.lora_B.weight")), testing::Each(0));
  std::vector<int> counts(4);
  for (const float value : readFloats(loaded.at("head.lora_A.weight")))
    ++counts.at(static_cast<size_t>(std::floor((value + 0.5) * 4)));
  EXPECT_THAT(counts, testing::Each(testing::AllOf(testing::Gt(9600), testing::Lt(10400))));
}

TEST_F(WeightsTest, ANewAdapterFollowsFromTheSeedAndTheName) {
  adapter.reset();
  const Floats first = readFloats(load(1).at("head.lora_A.weight"));
  EXPECT_NE(readFloats(load(2).at("head.lora_A.weight")), first);
  std::swap(programJson["parameters"][2], programJson["parameters"][0]);
  EXPECT_EQ(readFloats(load(1).at("head.lora_A.weight")), first);
  programJson["parameters"][0]["name"] = "other";
  EXPECT_NE(readFloats(load(1).at("other")), first);
}

TEST_F(WeightsTest, DoesNotSaveWeightsThatAreNotFinite) {
  bigram.b.back() = NAN;
  adapter = bigram.adapterTensors();
  EXPECT_THAT(loading(), fails("head.lora_B.weight is not finite"));
  EXPECT_FALSE(std::filesystem::exists(path("saved")));
}

} // namespace
} // namespace graft::runtime::test
