#include "MeshFixtures.h"

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Runtime/Executor.h"

namespace graft::runtime::test {
namespace {

using testing::ElementsAre;

/// Lets an executor check its instructions, and moves nothing.
class UnconnectedCommunicator final : public Communicator, World {
public:
  explicit UnconnectedCommunicator(int64_t ranks) : ranks(ranks) {}

  World &getWorld() override { return *this; }
  std::unique_ptr<Collective> createCollective(const CollectiveRequest &request) override {
    groups.push_back(request.ranks);
    return nullptr;
  }
  std::unique_ptr<Transfer> createTransfer(const TransferRequest &) override { return nullptr; }
  std::unique_ptr<Exchange> createExchange(std::vector<int64_t>) override { return nullptr; }
  void beginGroup() override {}
  void endGroup() override {}
  void progress() override {}

  std::vector<std::vector<int64_t>> groups;

private:
  int64_t rank() const override { return 0; }
  int64_t size() const override { return ranks; }
  void send(int64_t, std::span<const std::byte>) override {}
  void receive(int64_t, std::span<std::byte>) override {}
  void noteProgress() override {}
  [[noreturn]] void fail(std::exception_ptr error) override { std::rethrow_exception(error); }

  int64_t ranks;
};

class MeshProgramTest : public FolderTest {
protected:
  Program load(const json &mesh, int64_t rank, int64_t ranks) const {
    return loadProgram(writeFile("program.json", mesh.dump()), rank, ranks);
  }

  /// Loads rank 0 of `mesh` and checks its instructions, after a JSON patch.
  std::function<void()> loading(const json &mesh, const std::string &patch = "[]") const {
    return [=, this] {
      const json &sizes = mesh["mesh"]["axes"];
      const int ranks = sizes.value("tp", 1) * sizes.value("pp", 1) * sizes.value("dp", 1);
      const Program program = load(mesh.patch(json::parse(patch)), 0, ranks);
      UnconnectedCommunicator communicator(ranks);
      const std::unique_ptr<Backend> backend = cpu::createBackend(1);
      const Executor executor(program, *backend, &communicator);
    };
  }

  std::function<void()> loadingWith(const json &mesh, const std::string &place,
                                    const std::string &value) const {
    json edited = mesh;
    edited[json::json_pointer(place)] = json::parse(value);
    return loading(edited);
  }

  /// Each rank holds 8 rows of a head of 12.
  json splitHead() const {
    std::vector<json> ranks(2, programJson);
    for (const int index : {0, 1}) {
      json &head = ranks[index]["parameters"][1];
      head["whole"] = {{"type", "f32"}, {"shape", {12, 4}}};
      head["split"] = {{"dim", 0}, {"intervals", json::array({{4 * index, 4 * index + 8}})}};
    }
    return meshOf({{"tp", 2}}, ranks);
  }

  json data = meshOf({{"dp", 2}}, {withReduction(programJson, 2)});
  json pipeline = meshOf({{"pp", 2}}, cutAfterEmbedding(programJson));
};

TEST_F(MeshProgramTest, ARankKnowsItsPlaceAndAllParameters) {
  pipeline["mesh"]["axes"]["dp"] = 3;
  const Program program = load(pipeline, 4, 6);
  EXPECT_EQ(program.position[Axis::Pipeline], 1);
  EXPECT_EQ(program.dataIndex(), 1);
  EXPECT_EQ(program.parameters.size(), 3U);
  EXPECT_EQ(program.countElements(/*trainable=*/false), 64);
  EXPECT_EQ(program.firstVirtualStageWithGradient, 1);
}

TEST_F(MeshProgramTest, CountsASplitParameterWholeAndOnce) {
  const Program program = load(splitHead(), 1, 2);
  EXPECT_EQ(program.countElements(/*trainable=*/false), 32 + 48);
  EXPECT_THAT(program.storedShape(program.parameters[1]), ElementsAre(12, 4));
}

TEST_F(MeshProgramTest, RefusesAnotherNumberOfRanks) {
  EXPECT_THAT([&] { load(data, 0, 3); }, isRefused("for 2 ranks (tp 1, pp 1, dp 2), but 3 were"));
  EXPECT_THAT([&] { load(programJson, 0, 2); }, isRefused("for 1 rank "));
  EXPECT_THAT(loadingWith(data, "/mesh/axes/tp", "2"), isRefused("expected 2 programs, found 1"));
  EXPECT_THAT(loadingWith(data, "/mesh/chunks", "2"), isRefused("several stages can have chunks"));
  EXPECT_THAT(loadingWith(data, "/mesh/axes/xp", "3"), isRefused("'xp' is not an axis"));
}

TEST_F(MeshProgramTest, RefusesPartsThatDoNotMakeTheWhole) {
  const std::string head = "/ranks/1/parameters/1/";
  EXPECT_THAT(loadingWith(splitHead(), head + "split/intervals", "[[4, 11]]"),
              isRefused("should be 7x4xf32, but is 8x4xf32"));
  EXPECT_THAT(loadingWith(splitHead(), head + "split/intervals", "[[5, 13]]"),
              isRefused("intervals[0][1]"));
  EXPECT_THAT(loadingWith(splitHead(), head + "split/intervals", "[[3, 11]]"),
              isRefused("do not cover head.weight"));
  EXPECT_THAT(loadingWith(splitHead(), head + "whole/shape", "[13, 4]"),
              isRefused("disagree on what head.weight is"));
  EXPECT_THAT(
      loadingWith(data, "/ranks/0/parameters/1/gathered", R"({"type": "f32", "shape": [17, 4]})"),
      isRefused("2 buffers of 8x4xf32 do not make 17x4xf32"));
}

TEST_F(MeshProgramTest, RefusesVirtualStagesThatDoNotJoin) {
  EXPECT_NO_THROW(loading(pipeline)());
  const std::string functions = "/ranks/1/functions/";
  EXPECT_THAT(loadingWith(pipeline, functions + "forward/arguments/input", "15"),
              isRefused("joins ?x4xf32 to ?x2xf32"));
  EXPECT_THAT(loadingWith(pipeline, functions + "backward/results/input_gradient", "14"),
              isRefused("joins nothing to ?x4xf32"));
  EXPECT_THAT(loadingWith(pipeline, functions + "evaluate/activation_bytes", "1024"),
              isRefused("the function uses buffer"));
  EXPECT_THAT(loadingWith(pipeline, functions + "backward/activation_bytes", "65536"),
              isRefused("the activation_bytes of its 'forward'"));
  EXPECT_THAT(loadingWith(pipeline, "/ranks/1/token_capacity", "32"), isRefused("must agree"));
}

TEST_F(MeshProgramTest, RefusesMalformedCollectives) {
  EXPECT_NO_THROW(loading(data)());
  const std::string start = "/ranks/0/functions/reduce/instructions/0/";
  EXPECT_THAT(loadingWith(data, start + "outputs", "[19, 18]"), isRefused("bytes of staging"));
  EXPECT_THAT(loadingWith(data, start + "outputs/0", "3"), isRefused("overlaps"));
  EXPECT_THAT(loadingWith(data, start + "inputs/0", "7"), isRefused("8x2xf32 can't give 2x4xf32"));
  EXPECT_THAT(loadingWith(data, start + "starts/axis", R"("tp*dp")"), isRefused("not an axis"));
  EXPECT_THAT(
      loadingWith(pipeline, "/ranks/0/functions/update/instructions/1/starts/stages", "[1]"),
      isRefused("not among them"));
  EXPECT_THAT(loadingWith(data, start + "starts/id", "1"), isRefused("0 is not in flight"));
  EXPECT_THAT(
      loading(data, R"([{"op": "remove", "path": "/ranks/0/functions/reduce/instructions/1"}])"),
      isRefused("never waited for"));
}

TEST_F(MeshProgramTest, RefusesAKernelOnBothShardsAndAllTokens) {
  EXPECT_THAT(
      loadingWith(splitHead(), "/ranks/0/buffers/14/extent", R"({"name": "tokens", "shares": 2})"),
      isRefused("it mixes"));
}

TEST_F(MeshProgramTest, AGroupDiffersOnlyAlongItsAxis) {
  const std::vector<json> stages = cutAfterEmbedding(withReduction(programJson, 2));
  const Program program =
      load(meshOf({{"tp", 2}, {"pp", 2}, {"dp", 2}}, {stages[0], stages[0], stages[1], stages[1]}),
           7, 8);
  UnconnectedCommunicator communicator(8);
  const std::unique_ptr<Backend> backend = cpu::createBackend(1);
  const Executor executor(program, *backend, &communicator);
  EXPECT_THAT(communicator.groups, ElementsAre(ElementsAre(5, 7), ElementsAre(3, 7)));
}

TEST(ExtentsTest, AShareKeepsPositionsAndKeys) {
  const std::vector<int64_t> offsets = {0, 3, 4, 10};
  const std::vector<uint64_t> keys = {7, 8, 9};
  const auto expect = [&](int64_t index, int64_t shards, const std::vector<int64_t> &shardOffsets,
                          const std::vector<uint64_t> &shardKeys) {
    Extents extents(index, 24);
    const Rows rows = extents.rowsOf({.shares = shards}, {offsets, keys});
    EXPECT_TRUE(std::ranges::equal(rows.offsets, shardOffsets)) << index << " of " << shards;
    EXPECT_TRUE(std::ranges::equal(rows.randomKeys, shardKeys)) << index << " of " << shards;
  };
  expect(0, 3, {0, 3, 4}, {7, 8});
  expect(1, 3, {0, 4}, {9});
  expect(2, 3, {-4, 2}, {9});
  expect(1, 6, {-2, 1, 2}, {7, 8});
  expect(5, 6, {0}, {});
}

TEST(ExtentsTest, RanksShareOutTheSelectedTokens) {
  const std::vector<int64_t> offsets = {0, 20};
  const std::vector<uint64_t> keys = {7};
  const Rows batch{offsets, keys, /*supervisedBound=*/5};
  std::vector<int64_t> lengths(4);
  for (int64_t index = 0; index < 4; ++index)
    lengths[index] = Extents(index, 24).rowsOf({ExtentKind::Selected, 4}, batch).tokens();
  EXPECT_THAT(lengths, ElementsAre(2, 2, 1, 0));
}

TEST(ExtentsTest, AContextParallelRankCountsFromItsOwnPart) {
  const std::vector<int64_t> offsets = {0, 3, 4, 11};
  const std::vector<uint64_t> keys = {7, 8, 9};
  const Rows batch{offsets, keys};
  Extents extents(/*tensorIndex=*/1, /*tokenCapacity=*/6, /*contextIndex=*/1, /*contextRanks=*/2);
  const auto offsetsOf = [&](const Extent &extent) {
    const Rows rows = extents.rowsOf(extent, batch);
    return std::vector(rows.offsets.begin(), rows.offsets.end());
  };
  EXPECT_THAT(offsetsOf({}), ElementsAre(-2, 5));
  EXPECT_THAT(offsetsOf({.shares = 2}), ElementsAre(-5, 2));
  EXPECT_THAT(offsetsOf({.kind = ExtentKind::Routed, .factor = 3}), ElementsAre(0, 15));
  EXPECT_EQ(offsetsOf({.kind = ExtentKind::Context, .factor = 2}), offsets);
}

TEST(MeshTest, NumbersRanksAlongTheFirstAxisFirst) {
  const Mesh mesh = Mesh()
                        .with(Axis::Tensor, 2)
                        .with(Axis::DataShard, 3)
                        .with(Axis::DataReplica, 2)
                        .with(Axis::Pipeline, 2);
  const MeshPosition position = mesh.positionOf(21);
  EXPECT_THAT(position.indices, ElementsAre(1, 0, 0, 1, 1, 1));
  EXPECT_EQ(mesh.rankOf(position), 21);
  EXPECT_EQ(mesh.indexAlong(Axis::Data, position), 4);
  EXPECT_EQ(mesh.indexAlong(kProgramAxes, position), 3);
  EXPECT_EQ(stringifyAxis(Axis::All - Axis::Pipeline), "dp*cp*tp");
  EXPECT_EQ(stringifyAxis(Axis::All - Axis::DataShard), "pp*dp_replica*cp*tp");
}

} // namespace
} // namespace graft::runtime::test
