#include "Fixtures.h"

#include "graft/Runtime/Batching.h"

#include <numeric>

namespace graft::runtime::test {
namespace {

Mesh pipelineOf(int64_t chunks) {
  Mesh mesh = Mesh().with(Axis::Pipeline, 2);
  mesh.chunks = chunks;
  return mesh;
}

using testing::ElementsAre;
using Indices = std::vector<int64_t>;

template <typename T> std::vector<T> copyOf(std::span<const T> span) {
  return {span.begin(), span.end()};
}

Indices rowsOfEpoch(RowOrder &order, int64_t epoch) {
  Indices rows;
  for (int64_t step = 1; step <= order.stepsPerEpoch(); ++step)
    std::ranges::copy(order.rowsOf(epoch * order.stepsPerEpoch() + step), std::back_inserter(rows));
  return rows;
}

TEST(RowOrderTest, AnEpochsLastStepTakesWhatIsLeft) {
  RowOrder order(5, 2, std::nullopt);
  EXPECT_EQ(order.stepsPerEpoch(), 3);
  EXPECT_THAT(copyOf(order.rowsOf(2)), ElementsAre(2, 3));
  EXPECT_THAT(copyOf(order.rowsOf(3)), ElementsAre(4));
  EXPECT_THAT(copyOf(order.rowsOf(4)), ElementsAre(0, 1));
}

TEST(RowOrderTest, ABatchMayBeLargerThanTheData) {
  RowOrder order(2, 1'000'000'000, std::nullopt);
  EXPECT_EQ(order.maxRowsPerStep(), 2);
  EXPECT_THAT(copyOf(order.rowsOf(7)), ElementsAre(0, 1));
}

TEST(RowOrderTest, EachSeedAndEpochHasItsOwnPermutation) {
  Indices all(50);
  std::iota(all.begin(), all.end(), 0);
  RowOrder order(50, 8, 1);
  RowOrder otherSeed(50, 8, 2);
  const std::set<Indices> orders = {all, rowsOfEpoch(order, 0), rowsOfEpoch(order, 1),
                                    rowsOfEpoch(otherSeed, 0)};
  EXPECT_EQ(orders.size(), 4U);
  for (const Indices &rows : orders)
    EXPECT_TRUE(std::ranges::is_permutation(rows, all));
}

TEST(RowOrderTest, TheOrderDependsOnNeitherEarlierStepsNorTheBatchSize) {
  RowOrder fromTheStart(50, 8, 1);
  rowsOfEpoch(fromTheStart, 0);
  RowOrder fromTheMiddle(50, 3, 1);
  EXPECT_EQ(rowsOfEpoch(fromTheMiddle, 1), rowsOfEpoch(fromTheStart, 1));
}

class PackerTest : public FolderTest {
protected:
  Dataset open(const std::vector<TestRow> &rows) const {
    return {writeRows("rows", rows), loadEditedProgram()};
  }

  /// For each data-parallel rank, the tokens in each of its micro-batches.
  std::vector<Indices> deal(const Indices &lengths, int64_t capacity, const Mesh &mesh) const {
    std::vector<TestRow> rows;
    Indices all;
    for (const int64_t length : lengths) {
      all.push_back(std::ssize(rows));
      rows.push_back({Ids(length)});
    }
    const Dataset dataset = open(rows);
    std::vector<Indices> tokens(mesh[Axis::Data]);
    for (int64_t rank = 0; rank < mesh[Axis::Data]; ++rank) {
      Packer packer(dataset, capacity, std::ssize(all), mesh, rank);
      for (int64_t index = 0, count = packer.pack(all); index < count; ++index)
        tokens[rank].push_back(packer.read(index).rows.tokens());
    }
    return tokens;
  }
};

TEST_F(PackerTest, PositionsAndLabelsStayWithinTheirRow) {
  const Dataset dataset = open({{{1, 2, 3}}, {{4}}, {{5, 6, 7}, {5, -100, 7}}});
  Packer packer(dataset, 8, 3);
  ASSERT_EQ(packer.pack(Indices{0, 1, 2}), 1);
  const MicroBatch batch = packer.read(0);
  EXPECT_THAT(copyOf(batch.rows.offsets), ElementsAre(0, 3, 4, 7));
  EXPECT_THAT(copyOf(batch.tokens), ElementsAre(1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(copyOf(batch.positions), ElementsAre(0, 1, 2, 0, 0, 1, 2));
  EXPECT_THAT(copyOf(batch.labels), ElementsAre(2, 3, -100, -100, -100, 7, -100));
}

TEST_F(PackerTest, LongRowsGoFirst) {
  // In file order these would need four micro-batches.
  const Dataset dataset = open({{Ids(3)}, {Ids(4)}, {Ids(10)}, {Ids(6)}, {Ids(7)}});
  Packer packer(dataset, 10, 5);
  ASSERT_EQ(packer.pack(Indices{0, 1, 2, 3, 4}), 3);
  EXPECT_THAT(copyOf(packer.read(0).rows.offsets), ElementsAre(0, 10));
  EXPECT_THAT(copyOf(packer.read(1).rows.offsets), ElementsAre(0, 3, 10));
  EXPECT_THAT(copyOf(packer.read(2).rows.offsets), ElementsAre(0, 4, 10));
}

TEST_F(PackerTest, ARandomKeyFollowsTheStepAndTheExample) {
  const Dataset dataset = open({{{1, 2}}, {{1, 2}}});
  Packer packer(dataset, 8, 2);
  packer.pack(Indices{0, 1}, 5);
  const std::vector<uint64_t> together = copyOf(packer.read(0).rows.randomKeys);
  EXPECT_NE(together[0], together[1]);
  packer.pack(Indices{1}, 5);
  EXPECT_EQ(packer.read(0).rows.randomKeys[0], together[1]);
  packer.pack(Indices{1}, 6);
  EXPECT_NE(packer.read(0).rows.randomKeys[0], together[1]);
}

TEST_F(PackerTest, RanksGetEqualTokensNotEqualRows) {
  EXPECT_EQ(deal({2, 3, 12, 3, 4}, 16, Mesh().with(Axis::Data, 2)),
            (std::vector<Indices>{{12}, {12}}));
}

TEST_F(PackerTest, AllRanksHaveAsManyMicroBatches) {
  EXPECT_EQ(deal({10, 6, 6}, 10, Mesh().with(Axis::Data, 2)),
            (std::vector<Indices>{{10, 0}, {6, 6}}));
  EXPECT_EQ(deal({5}, 10, Mesh().with(Axis::Data, 3)), (std::vector<Indices>{{5}, {0}, {0}}));
}

TEST_F(PackerTest, APipelineGetsEnoughEvenMicroBatches) {
  EXPECT_EQ(deal(Indices(16, 2), 40, pipelineOf(1)), (std::vector<Indices>{Indices(8, 4)}));
  EXPECT_EQ(deal(Indices(16, 2), 40, pipelineOf(2)), (std::vector<Indices>{Indices(4, 8)}));
  EXPECT_EQ(deal({3, 2, 4}, 40, pipelineOf(1)), (std::vector<Indices>{{4, 3, 2}}));
}

TEST_F(PackerTest, DualBatchGetsEvenPairsAsFarAsThereAreRows) {
  Mesh dual = Mesh().with(Axis::Tensor, 2);
  dual.dualBatch = true;
  EXPECT_EQ(deal({4, 3, 2, 1}, 40, dual), (std::vector<Indices>{{5, 5}}));
  EXPECT_EQ(deal(Indices(12, 2), 8, dual), (std::vector<Indices>{Indices(4, 6)}));
  EXPECT_EQ(deal({4, 4, 4}, 4, dual), (std::vector<Indices>{{4, 4, 4}}));
}

TEST_F(PackerTest, RowsThatOnlyFitTightlyStillFit) {
  EXPECT_EQ(deal({6, 6, 6, 6, 4, 4, 4, 4, 4, 4}, 12, pipelineOf(2)),
            (std::vector<Indices>{Indices(4, 12)}));
}

} // namespace
} // namespace graft::runtime::test
