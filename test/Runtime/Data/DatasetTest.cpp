#include "Fixtures.h"

#include "graft/Runtime/Dataset.h"

namespace graft::runtime::test {
namespace {

using testing::ElementsAre;

class DatasetTest : public FolderTest {
protected:
  std::function<void()> opening(const std::vector<TestRow> &rows) const {
    return openingFile(writeRows("rows", rows));
  }

  /// Four tokens, cut at `offsets`.
  std::function<void()> openingOffsets(const std::vector<int64_t> &offsets,
                                       const std::string &version = "1") const {
    const Ids ids = {1, 2, 3, 4};
    writeSafetensors(path("rows"),
                     {tensorOf("input_ids", "I32", {4}, ids), tensorOf("labels", "I32", {4}, ids),
                      tensorOf("row_offsets", "I64", {std::ssize(offsets)}, offsets)},
                     {{"format", "graft-rows"}, {"version", version}});
    return openingFile(path("rows"));
  }

  std::function<void()> openingFile(const std::string &file) const {
    return [this, file] { const Dataset dataset(file, loadEditedProgram()); };
  }
};

// The file is frozen: rows that were written once must stay readable.
TEST_F(DatasetTest, ReadsVersion1) {
  const Dataset dataset(inputPath("rows-v1.safetensors"), loadEditedProgram());
  ASSERT_EQ(dataset.rowCount(), 3);
  std::vector<Ids> tokens;
  std::vector<Ids> labels;
  std::vector<int64_t> supervised;
  for (int64_t row = 0; row < dataset.rowCount(); ++row) {
    dataset.read(row, tokens.emplace_back(dataset.length(row)),
                 labels.emplace_back(dataset.length(row)));
    supervised.push_back(dataset.supervisedTokens(row));
  }
  EXPECT_THAT(tokens, ElementsAre(Ids{1, 2, 3, 4}, Ids{5, 6}, Ids{7, 0, 1}));
  EXPECT_THAT(labels, ElementsAre(Ids{-100, 3, 4, -100}, Ids{6, -100}, Ids{0, -100, -100}));
  EXPECT_THAT(supervised, ElementsAre(2, 1, 1));
}

TEST_F(DatasetTest, RefusesIdsOutsideTheVocabulary) {
  const TestRow good{{0, 7}};
  EXPECT_THAT(opening({good, {{8, 1}}}), isRefused("rows: row 2: token 8 is outside"));
  EXPECT_THAT(opening({good, {{1, -100}}}), isRefused("row 2: token -100 is negative"));
  EXPECT_THAT(opening({good, {{1, 2}, {1, 8}}}), isRefused("row 2: label 8 is outside"));
  EXPECT_THAT(opening({good, {{1, 2}, {1, -1}}}), isRefused("row 2: label -1 is negative"));
}

TEST_F(DatasetTest, RefusesRowsThatAreTooLong) {
  EXPECT_THAT(opening({{Ids(48)}, {Ids(49)}}), isRefused("row 2 has 49 tokens, but the model"));
  programJson.erase("max_positions");
  EXPECT_THAT(opening({{Ids(64)}, {Ids(65)}}), isRefused("row 2 has 65 tokens, but a micro-batch"));
}

TEST_F(DatasetTest, RefusesAFileWithNothingToLearn) {
  EXPECT_THAT(opening({}), isRefused("no rows"));
  // A row's first label is never predicted.
  EXPECT_THAT(opening({{{1}}, {{1, 2}, {1, -100}}}), isRefused("no row has a supervised token"));
}

TEST_F(DatasetTest, RefusesBadOffsets) {
  EXPECT_THAT(openingOffsets({1, 4}), isRefused("from 0 to the 4 tokens"));
  EXPECT_THAT(openingOffsets({0, 5}), isRefused("from 0 to the 4 tokens"));
  EXPECT_THAT(openingOffsets({0, 2, 2, 4}), isRefused("row 2 does not end"));
  EXPECT_THAT(openingOffsets({0, 9, 4}), isRefused("row 2 does not end"));
}

TEST_F(DatasetTest, RefusesOtherFiles) {
  EXPECT_THAT(openingOffsets({0, 4}, "2"), isRefused("version '2'"));
  EXPECT_THAT(openingFile(writeTensors("model", Bigram().modelTensors())), isRefused("not a rows"));
  EXPECT_THAT(opening({{{1, 2, 3}, {1, 2}}}), isRefused("3 input_ids, but 2 labels"));
  writeSafetensors(path("rows"), {tensorOf("input_ids", "I64", {1}, std::vector<int64_t>{1})},
                   {{"format", "graft-rows"}, {"version", "1"}});
  EXPECT_THAT(openingFile(path("rows")), isRefused("input_ids must be a vector of I32"));
}

} // namespace
} // namespace graft::runtime::test
