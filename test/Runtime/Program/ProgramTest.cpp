#include "Fixtures.h"

#include <cmath>

namespace graft::runtime::test {
namespace {

using testing::ElementsAre;

class ProgramTest : public FolderTest {
protected:
  /// Loads the program with the value at the JSON pointer `place` replaced.
  std::function<void()> loadingWith(const std::string &place, const std::string &value) const {
    json edited = programJson;
    edited[json::json_pointer(place)] = json::parse(value);
    return loadingText(edited.dump());
  }

  std::function<void()> loadingText(const std::string &text) const {
    return [this, text] { loadProgram(writeFile("program.json", text)); };
  }

  /// Appends a state buffer for three constants, and returns the constant's JSON.
  json &addConstant() {
    const size_t buffer = programJson["buffers"].size();
    programJson["buffers"].push_back(
        {{"arena", "state"}, {"offset", 4096}, {"type", "f32"}, {"shape", {3}}});
    programJson["state_bytes"] = 4096 + 12;
    return programJson["constants"].emplace_back(json{{"buffer", buffer}});
  }
};

TEST_F(ProgramTest, Loads) {
  const Program program = loadProgram(inputPath("bigram.json"));
  EXPECT_EQ(program.tokenCapacity, 64);
  EXPECT_EQ(program.vocabulary, 8);
  EXPECT_EQ(program.maxPositions, 48);
  EXPECT_EQ(program.countElements(/*trainable=*/true), 24);
  EXPECT_EQ(program.countElements(/*trainable=*/false), 64);
  EXPECT_EQ(program.parameters[2].initBound, 0.5F);
  EXPECT_EQ(program.parameters[3].state.at("compute_copy"), 10U);

  const Function &forward = program.functions.at(FunctionKind::Forward);
  EXPECT_EQ(program.typeOf(forward.columns.at(Column::Labels)).str(), "?xi32");
  EXPECT_THAT(forward.instructions[4].inputs, ElementsAre(15U, 10U, std::nullopt, 16U));
  EXPECT_EQ(*forward.instructions[4].attributes, json::object());
  EXPECT_EQ(forward.instructions[2].attributes->at("site"), 0);
}

TEST_F(ProgramTest, ConstantsMayBeExtreme) {
  json &constant = addConstant();
  constant["values"] = {"-inf", "nan", -3.4028235e38};
  EXPECT_THAT(loadEditedProgram().constants[0].values,
              ElementsAre(-INFINITY, testing::IsNan(), std::numeric_limits<float>::lowest()));
}

TEST_F(ProgramTest, RefusesBadConstants) {
  addConstant();
  EXPECT_THAT(loadingWith("/constants/0/values", "[1, 2]"), isRefused("do not fill"));
  EXPECT_THAT(loadingWith("/constants/0/values", "[1, 2, 1e39]"), isRefused("values[2]"));
  EXPECT_THAT(loadingWith("/constants/0/values", R"([1, 2, "big"])"), isRefused("inf, -inf, nan"));
}

TEST_F(ProgramTest, RefusesOtherFormats) {
  EXPECT_THAT(loadingText("{}"), isRefused("program.json: not a Graft program"));
  EXPECT_THAT(loadingWith("/novel", "{}"), isRefused("unknown key 'novel'"));
  // The version explains the unknown key, so it comes first.
  programJson["novel"] = 1;
  EXPECT_THAT(loadingWith("/version", "4"), isRefused("version 4"));
  EXPECT_THAT(loadingWith("/version", "2"), isRefused("make it again with `graft compile`"));
}

TEST_F(ProgramTest, RefusesMalformedJson) {
  EXPECT_THAT(loadingText(""), isRefused("program.json: invalid JSON"));
  EXPECT_THAT(loadingText("{\n\"format\": ]"), isRefused("line 2"));
  EXPECT_THAT(loadingText("[1e999]"), isRefused("invalid JSON"));
  EXPECT_THAT(loadingText("[]"), isRefused("expected an object"));
  EXPECT_THAT(loadingText(programJson.dump() + '\0' + "more"), isRefused("is zero"));
  EXPECT_THAT(loadingText(R"({"version": 1, "version": 1})"), isRefused("'version' appears twice"));
  EXPECT_THAT(loadingText(std::string(1'000'000, '[') + std::string(1'000'000, ']')),
              isRefused("nested"));
  EXPECT_THAT([&] { loadProgram(path("absent.json")); }, isRefused("absent.json: No such file"));
  EXPECT_THAT([&] { loadProgram(folder); }, isRefused("not a regular file"));
}

TEST_F(ProgramTest, CountsValuesBeforeItParsesAny) {
  constexpr size_t kMaxValues = 50'000'000;
  EXPECT_THAT(loadingText(std::string(kMaxValues + 1, ',')), isRefused("more than 50000000 val"));
  EXPECT_THAT(loadingText(std::string(kMaxValues, ',') + ' '), isRefused("invalid JSON"));
}

TEST_F(ProgramTest, RefusesBuffersOutsideTheirArena) {
  EXPECT_THAT(loadingWith("/buffers/3/offset", "100"), isRefused("buffers[3]: offset 100 is not"));
  EXPECT_THAT(loadingWith("/buffers/3/offset", "-256"), isRefused("buffers[3].offset: expected"));
  EXPECT_THAT(loadingWith("/buffers/3/offset", "2816"), isRefused("ends at byte 2848"));
  EXPECT_THAT(loadingWith("/buffers/3/arena", R"("heap")"), isRefused("state, activations"));
}

TEST_F(ProgramTest, TheTokenDimNeedsRoomForItsPadding) {
  programJson["token_capacity"] = 33;
  programJson["activation_bytes"] = 2304 + 33 * 8 * 4;
  EXPECT_THAT([&] { loadEditedProgram(); }, isRefused("buffers[16]: it ends at byte 4352"));
}

TEST_F(ProgramTest, RefusesSizesThatCouldOverflow) {
  EXPECT_THAT(loadingWith("/buffers/0/shape", "[4294967296, 4294967296]"), isRefused("elements"));
  EXPECT_THAT(loadingWith("/buffers/0/offset", "9223372036854775552"), isRefused("offset"));
  EXPECT_THAT(loadingWith("/state_bytes", "18446744073709551615"), isRefused("state_bytes"));
  EXPECT_THAT(loadingWith("/token_capacity", "4294967296"), isRefused("token_capacity"));
}

TEST_F(ProgramTest, OffsetsHave64Bits) {
  programJson["activation_bytes"] = int64_t{1} << 34;
  programJson["buffers"][16]["offset"] = int64_t{1} << 33;
  EXPECT_EQ(loadEditedProgram().buffers[16].offsetBytes, int64_t{1} << 33);
}

TEST_F(ProgramTest, RefusesBadTypes) {
  EXPECT_THAT(loadingWith("/buffers/0/shape", "[8, -1]"), isRefused("buffers[0].shape[1]"));
  EXPECT_THAT(loadingWith("/buffers/0/shape", "[0, 4]"), isRefused("empty"));
  EXPECT_THAT(loadingWith("/buffers/0/shape", "[8.5]"), isRefused("expected an integer"));
  EXPECT_THAT(loadingWith("/buffers/0/shape", "[1,1,1,1,1,1,1,1,1]"), isRefused("8 dims"));
  EXPECT_THAT(loadingWith("/buffers/0/type", R"("f64")"), isRefused("found \"f64\""));
  EXPECT_THAT(loadingWith("/buffers/0/type", R"("nf4")"), isRefused("'block' is missing"));
  programJson["buffers"][14]["block"] = 64;
  EXPECT_THAT(loadingWith("/buffers/14/type", R"("nf4")"), isRefused("token dim"));
}

TEST_F(ProgramTest, RefusesBadParameters) {
  EXPECT_THAT(loadingWith("/parameters/0/buffer", "25"), isRefused("parameters[0].buffer"));
  EXPECT_THAT(loadingWith("/parameters/0/buffer", "18"), isRefused("state arena"));
  EXPECT_THAT(loadingWith("/buffers/0/type", R"("i32")"), isRefused("embed.weight can't"));
  EXPECT_THAT(loadingWith("/parameters/1/name", R"("embed.weight")"), isRefused("second"));
  EXPECT_THAT(loadingWith("/parameters/3/keys/0", json(Bigram::kKeyOfA).dump()),
              isRefused("would be saved as"));
  programJson["parameters"][0]["transposed"] = true;
  EXPECT_THAT(loadingWith("/buffers/0/shape", "[32]"), isRefused("not a matrix"));
}

TEST_F(ProgramTest, RefusesAQuantizedWeightNorm) {
  for (const int buffer : {2, 3})
    programJson["buffers"][buffer].update({{"type", "nf4"}, {"shape", {64}}, {"block", 64}});
  programJson["parameters"][2]["trainable"] = false;
  EXPECT_THAT(loadingWith("/parameters/2/state", R"({"weight_norm": 3})"),
              isRefused("must be a float vector"));
}

TEST_F(ProgramTest, RefusesAMatrixAsTheShardOfAScalar) {
  programJson["parameters"][0]["gathered"] = {{"type", "f32"}, {"shape", json::array()}};
  EXPECT_THAT(loadingWith("/buffers/0/shape", "[1, 1]"), isRefused("1x1xf32 do not make f32"));
}

TEST_F(ProgramTest, RefusesStateThatOverlaps) {
  EXPECT_THAT(loadingWith("/parameters/3/state/gradient", "3"), isRefused("overlaps buffer 3"));
  EXPECT_THAT(loadingWith("/buffers/0/shape", "[65]"), isRefused("buffer 1 overlaps buffer 0"));
  // A parameter's state is read in the order of its roles' names.
  EXPECT_THAT(loadingWith("/buffers/3/shape", "[65]"), isRefused("buffer 3 overlaps buffer 4"));
}

TEST_F(ProgramTest, RefusesBadDeclarations) {
  EXPECT_THAT(loadingWith("/objective/columns/1", R"("tokens")"), isRefused("listed twice"));
  EXPECT_THAT(loadingWith("/objective/columns", R"(["tokens", "labels"])"),
              isRefused("unknown key 'positions'"));
  EXPECT_THAT(loadingWith("/objective/normalizer", R"("pairs")"), isRefused("tokens, sequences"));
  EXPECT_THAT(loadingWith("/objective/metrics", R"([{"name": "step", "normalizer": "tokens"}])"),
              isRefused("'step' is taken"));
  EXPECT_THAT(loadingWith("/functions/forward/instructions/1/metric", "0"), isRefused("metric"));
  EXPECT_THAT(loadingWith("/buffers/0/extent", R"({"name": "selected"})"),
              isRefused("only a token dim"));
  EXPECT_THAT(loadingWith("/buffers/14/extent", R"({"name": "tokens", "shares": 2})"),
              isRefused("shares"));
  EXPECT_THAT(loadingWith("/buffers/14/extent", R"({"name": "tokens", "tile": 8})"),
              isRefused("is used outside a loop"));
}

TEST_F(ProgramTest, RefusesBadFunctions) {
  EXPECT_THAT(loadingWith("/functions/evaluate", "null"), isRefused("'evaluate' is missing"));
  EXPECT_THAT(loadingWith("/functions/backward", "null"), isRefused("come together"));
  EXPECT_THAT(loadingWith("/functions/generate", "{}"), isRefused("unknown key 'generate'"));
  EXPECT_THAT(loadingWith("/functions/update/arguments/step", "null"),
              isRefused("'step' is missing"));
  EXPECT_THAT(loadingWith("/functions/update/results", "{}"), isRefused("'grad_norm' is missing"));
  EXPECT_THAT(loadingWith("/functions/update/arguments/step", "22"),
              isRefused("functions.update.arguments.step: expected i32, found f32"));
  EXPECT_THAT(loadingWith("/functions/forward/arguments/labels", "11"), isRefused("overlaps"));
  EXPECT_THAT(loadingWith("/functions/forward/instructions/1/inputs/0", "99"),
              isRefused("functions.forward.instructions[1].inputs[0]"));
  EXPECT_THAT(loadingWith("/functions/forward/instructions/1/outputs/0", "null"),
              isRefused("outputs[0]"));
  EXPECT_THAT(loadingWith("/functions/forward/instructions/1/attributes", "[]"),
              isRefused("expected an object"));
}

} // namespace
} // namespace graft::runtime::test
