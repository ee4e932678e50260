// Experts in files, fused and as a tensor for each piece.

#include "PartFixture.h"

#include "graft/Runtime/Conversion.h"

namespace graft::runtime::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class ExpertFilesTest : public PartFixture {
protected:
  /// As `setWhole`, but afterwards the model has these pieces for each expert.
  void setPieces(const TensorType &type, const std::vector<std::string> &names = {"gate", "up"},
                 bool transposed = false) {
    parameter["pieces"] = {"other.{}.w"};
    for (const std::string &name : names)
      parameter["pieces"].push_back("e.{}." + name);
    setWhole(type, transposed);
    const StoredTensor fused = openModelFolder(folder).at("w");
    const Floats values = readFloats(fused);
    const std::vector shape = {fused.shape[1] / std::ssize(names), fused.shape[2]};
    pieces.clear();
    auto next = values.begin();
    for (int64_t expert = 0; expert < type.shape[0]; ++expert)
      for (const std::string &name : names) {
        const auto start = std::exchange(next, next + shape[0] * shape[1]);
        pieces.push_back(tensorOf("e." + std::to_string(expert) + "." + name, "F32", shape,
                                  Floats(start, next)));
      }
    writeTensors("model.safetensors", pieces);
  }

  void checkExpertSplits(int64_t block = 0) {
    checkSplit({1, {{1, 3}, {4, 6}}}, block);
    checkSplit({2, {{5, 13}}}, block);
  }

  /// Loads the parameter as a trainable one, and returns what is then saved.
  StoredTensors save(const std::optional<std::string> &adapter = std::nullopt) {
    parameter["trainable"] = true;
    setMesh(json::object(), {rankProgram(parameter, whole)});
    Program program = loadEditedProgram();
    const WeightSources sources = findWeights(program, folder, adapter);
    putStoredKeysFirst(program, sources);
    Executor executor(program, *backend);
    loadParameter(executor, program.parameters[0], sources, /*seed=*/7);
    saveTrainableParameters(executor, path("saved"), sources);
    return openSafetensors(path("saved")).tensors;
  }

  /// Replaces the model by its quantized form.
  void quantizeModel() {
    std::filesystem::create_directory(path("out"));
    Conversion conversion;
    conversion.program = writeProgram();
    conversion.model = folder;
    conversion.output = path("out");
    conversion.tensors = {{"w", "w", std::nullopt}};
    conversion.keepsPacked = true;
    conversion.shardBytes = 1 << 30;
    std::ostringstream events;
    runConversion(conversion, *backend, events);
    std::filesystem::rename(path("out/model.safetensors"), path("model.safetensors"));
  }

  static void expectEqual(const StoredTensors &actual, const StoredTensors &expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (const auto &[key, tensor] : expected)
      EXPECT_TRUE(haveEqualValues(actual.at(key), tensor)) << key;
  }

  void expectRefused(const std::vector<TensorToWrite> &model, const std::string &cause) {
    writeTensors("model.safetensors", model);
    EXPECT_THAT([&] { load(0, 1); }, isRefused(cause));
  }

  std::vector<TensorToWrite> pieces;
};

TEST_F(ExpertFilesTest, TransposesEachMatrix) {
  setWhole({F32, {2, 2, 3}}, /*transposed=*/true);
  const Floats in = readFloats(openModelFolder(folder).at("w"));
  Floats loaded(in.size());
  std::memcpy(loaded.data(), wholeBytes.data(), wholeBytes.size());
  EXPECT_THAT(loaded, ElementsAre(in[0], in[2], in[4], in[1], in[3], in[5], in[6], in[8], in[10],
                                  in[7], in[9], in[11]));
}

TEST_F(ExpertFilesTest, SplitsFusedExpertsAlongEitherDim) {
  for (const bool transposed : {false, true}) {
    setWhole({BF16, {5, 6, 13}}, transposed);
    checkExpertSplits();
    setWhole({NF4, {5, 6, 13}, 64, 4}, transposed);
    checkExpertSplits(/*block=*/1);
  }
}

TEST_F(ExpertFilesTest, PiecesLoadAsTheFusedTensor) {
  for (const TensorType &type : {TensorType{F32, {5, 6, 13}},
                                 {BF16, {5, 6, 13}},
                                 {NF4, {5, 6, 13}, 64, 4},
                                 {FP6, {5, 6, 13}, 32, 0}})
    for (const bool transposed : {false, true}) {
      setPieces(type,
                transposed ? std::vector<std::string>{"down"}
                           : std::vector<std::string>{"gate", "up"},
                transposed);
      EXPECT_EQ(load(0, 1), wholeBytes) << type.str();
      EXPECT_THAT(findWeights(loadEditedProgram(), folder, {}).unusedKeys, IsEmpty());
      checkExpertSplits(isQuantized(type.element) ? 1 : 0);
    }
}

TEST_F(ExpertFilesTest, EachExpertParallelRankHoldsItsRunThenZeros) {
  constexpr int64_t kRanks = 4;
  for (const TensorType &type : {TensorType{BF16, {5, 6, 13}}, {NF4, {5, 6, 13}, 64, 4}})
    for (const Split &split : {Split{1, {{0, 6}}}, Split{2, {{0, 2}, {7, 13}}}}) {
      setPieces(type);
      std::vector<uint64_t> expected = cutWhole(split);
      TensorType held = typeOfPart(split, isQuantized(type.element) ? 1 : 0);
      held.shape.front() = 2;
      expected.resize(kRanks * held.staticElements());

      json part = parameter;
      part.update({{"whole", toJson(whole)}, {"experts_split", true}});
      part["split"]["dim"] = split.dim;
      for (const Interval &interval : split.intervals)
        part["split"]["intervals"].push_back({interval.begin, interval.end});
      setMesh({{"tp", 2}, {"ep", kRanks}},
              {rankProgram(part, held), rankProgram(parameter, whole)});
      std::vector<uint64_t> loaded;
      for (int64_t index = 0; index < kRanks; ++index)
        std::ranges::copy(elementsOf(load(2 * index, 2 * kRanks), held),
                          std::back_inserter(loaded));
      EXPECT_EQ(loaded, expected) << held.str();
    }
}

TEST_F(ExpertFilesTest, NamesThePieceThatIsWrong) {
  setPieces({F32, {3, 4, 2}});
  std::vector<TensorToWrite> model = pieces;
  model.erase(model.begin() + 3);
  expectRefused(model, "has no tensor e.1.up, but the model has 3 experts");
  model.push_back(tensorOf("e.1.up", "F32", {4, 1}, wave(4, 1)));
  expectRefused(model, "e.1.up has the shape [4, 1], but the program needs [2, 2]");
  model.back() = tensorOf("e.1.up", "BF16", {2, 2}, std::vector<uint16_t>(4));
  expectRefused(model, "e.1.up is stored as BF16, but e.0.gate as F32");
  model = pieces;
  model.push_back(tensorOf("e.3.gate", "F32", {2, 2}, wave(4, 1)));
  expectRefused(model, "e.3.gate is one too many: the model has 3 experts");
  model.back() = tensorOf("w", "F32", {3, 4, 2}, wave(24, 1));
  expectRefused(model, "holds the same experts twice, as e.0.gate and as w");
  expectRefused({}, "has no tensor w, and no other.0.w");
}

TEST_F(ExpertFilesTest, SavesInTheLayoutOfTheSource) {
  setPieces({F32, {3, 4, 5}});
  expectEqual(save(), openModelFolder(folder));
  setWhole(whole);
  expectEqual(save(), openModelFolder(folder));
  setPieces(whole, {"down"}, /*transposed=*/true);
  expectEqual(save(), openModelFolder(folder));
  setWhole(whole, /*transposed=*/true);
  expectEqual(save(), openModelFolder(folder));
}

TEST_F(ExpertFilesTest, ShapesTellIfFusedExpertsAreTheOtherWayRound) {
  for (const bool transposed : {false, true}) {
    setWhole({F32, {3, 6, 13}}, transposed);
    parameter["transposed"] = !transposed;
    setMesh(json::object(), {rankProgram(parameter, whole)});
    EXPECT_EQ(load(0, 1), wholeBytes);
    checkExpertSplits();
    expectEqual(save(), openModelFolder(folder));
  }
}

TEST_F(ExpertFilesTest, AdaptersAreStackedAsPeftStacksThem) {
  parameter["init_bound"] = 0.5;
  setWhole({F32, {3, 2, 4}});
  Floats held(whole.staticElements());
  std::memcpy(held.data(), wholeBytes.data(), wholeBytes.size());

  parameter["stacking"] = "rows";
  const StoredTensor rows = save().at("w");
  EXPECT_THAT(rows.shape, ElementsAre(6, 4));
  EXPECT_EQ(readFloats(rows), held);

  parameter["stacking"] = "elements";
  const StoredTensors saved = save();
  EXPECT_THAT(saved.at("w").shape, ElementsAre(2, 12));
  const Floats elements = readFloats(saved.at("w"));
  for (size_t index = 0; index < held.size(); ++index)
    EXPECT_EQ(elements[index % 8 * 3 + index / 8], held[index]);

  parameter["init_bound"] = 0;
  expectEqual(save(writeTensors("adapter", {copyOf(saved.at("w"))})), saved);
}

TEST_F(ExpertFilesTest, QuantizedExpertsLoadAgainExactly) {
  // Pieces end where nested scales do, where only blocks do, and inside a byte.
  for (const std::vector<int64_t> &shape :
       {std::vector<int64_t>{3, 32, 16}, {3, 24, 16}, {3, 6, 13}})
    for (const TensorType &type : {TensorType{NF4, shape, 64, 4},
                                   {FP4, shape, 64, 0},
                                   {FP6, shape, 32, 0},
                                   {MXFP4, shape, 32, 0},
                                   {FP12, shape, 32, 0}})
      for (const bool isFused : {false, true}) {
        parameter.erase("pieces");
        if (isFused)
          setWhole(type, /*transposed=*/true);
        else
          setPieces(type);
        quantizeModel();
        EXPECT_EQ(openModelFolder(folder).at(isFused ? "w" : "e.2.up").dtype, "U8");
        EXPECT_EQ(load(0, 1), wholeBytes) << type.str();
        checkExpertSplits(/*block=*/1);
      }
}

TEST_F(ExpertFilesTest, RefusesPiecesThatCannotMakeAnExpert) {
  setWhole({F32, {3, 5, 2}});
  const auto expectFault = [&](const json &change, const std::string &cause) {
    json changed = parameter;
    changed.update(change);
    setMesh(json::object(), {rankProgram(changed, whole)});
    EXPECT_THAT([&] { loadEditedProgram(); }, isRefused(cause));
  };
  expectFault({{"pieces", {"e.0.w"}}}, "needs {} for the expert's index");
  expectFault({{"pieces", json::array({"e.{}.a", "e.{}.b"})}}, "2 pieces cannot make an expert");
  expectFault({{"stacking", "rows"}, {"transposed", true}}, "not transposed too");
}

} // namespace
} // namespace graft::runtime::test
