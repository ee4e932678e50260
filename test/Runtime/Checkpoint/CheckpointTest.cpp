// What no run writes: manifests whose checksums hold, but whose contents do not.

#include "Checkpoint/Checksums.h"
#include "Checkpoint/Manifest.h"
#include "Checkpoint/Plan.h"
#include "JobFixture.h"

#include "graft/Runtime/Checkpoint.h"

namespace graft::runtime::test {
namespace {

using namespace checkpoint;

class CheckpointTest : public JobFixture {
protected:
  Manifest save() {
    job["checkpoints"] = {{"folder", folder}, {"save_steps", 1}};
    run();
    return readManifest(path("checkpoint-1"));
  }

  void expectRefused(const Manifest &manifest, const std::string &cause) {
    writeFile("checkpoint-1/manifest.json", encodeManifest(manifest));
    EXPECT_THAT([&] { verifyCheckpoint(path("checkpoint-1")); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(cause)));
  }
};

TEST_F(CheckpointTest, NeedsEveryElementExactlyOnce) {
  const Manifest saved = save();
  verifyCheckpoint(path("checkpoint-1"));

  Manifest changed = saved;
  --changed.files.front().pieces.front().rectangle.sizes.front();
  expectRefused(changed, "the shards hold only");
  changed = saved;
  changed.files.push_back(saved.files.front());
  expectRefused(changed, "overlaps another");
  changed = saved;
  ++changed.files.front().pieces.front().rectangle.offsets.back();
  expectRefused(changed, "lies outside that tensor");
  changed = saved;
  ++changed.files.front().pieces.back().startByte;
  expectRefused(changed, "the piece ends after its file");
}

/// One file with all three tensors of a parameter, each in these pieces.
Manifest cutInto(Manifest manifest, const Shape &shape, const std::vector<Rectangle> &rectangles) {
  manifest.parameters = {{"weight", "weight", shape}};
  StoredFile file{"shard"};
  for (const std::string_view role : kRoles) {
    for (const Rectangle &rectangle : rectangles) {
      file.pieces.push_back({getTensorName("weight", role), rectangle, file.bytes});
      file.bytes += rectangle.elements() * kFloatBytes;
    }
  }
  file.checksums.resize(ceilDiv(file.bytes, kBlockBytes));
  manifest.files = {file};
  return manifest;
}

TEST_F(CheckpointTest, AnOverlapCannotMakeUpForAHole) {
  const Manifest saved = save();
  // A pinwheel, which no straight cut divides.
  std::vector<Rectangle> pieces = {
      {{0, 0}, {1, 2}}, {{0, 2}, {2, 1}}, {{2, 1}, {1, 2}}, {{1, 0}, {2, 1}}, {{1, 1}, {1, 1}}};
  writeFile("checkpoint-1/manifest.json", encodeManifest(cutInto(saved, {3, 3}, pieces)));
  EXPECT_EQ(readManifest(path("checkpoint-1")).files.front().pieces.size(), 15U);
  for (const int64_t place : {0, 1, 2, 3, 5, 6, 7, 8}) {
    pieces.back().offsets = {place / 3, place % 3};
    expectRefused(cutInto(saved, {3, 3}, pieces), "overlaps another");
  }
}

TEST_F(CheckpointTest, TensorsAreNoLargerThanTheirFiles) {
  Manifest changed = save();
  changed.files.front().pieces.back().startByte = changed.files.front().pieces.front().startByte;
  expectRefused(changed, "starts before the one before it ends");
}

TEST_F(CheckpointTest, NothingThatConsolidationWritesHasAnothersName) {
  const Manifest saved = save();
  for (const std::string &key : {saved.parameters.front().key, std::string("__metadata__")}) {
    Manifest changed = saved;
    changed.parameters.back().key = key;
    expectRefused(changed, "the key " + key + " is already taken");
  }
  Manifest changed = saved;
  changed.files.push_back({"files/" + saved.weightsFile});
  expectRefused(changed, "the name of files/output is already taken");
  changed = cutInto(saved, {2}, {{{0}, {2}}});
  changed.files.push_back(changed.files.front());
  changed.files.front().pieces.pop_back();
  changed.files.back().pieces = {changed.files.back().pieces.back()};
  expectRefused(changed, "the name of shard is already taken");
}

TEST_F(CheckpointTest, NoCopyGoesPastABuffer) {
  job["checkpoints"] = {{"folder", folder}, {"save_steps", 1}};
  programJson["state_bytes"] = 4096 + 4;
  programJson["parameters"][2]["state"]["exp_avg"] = programJson["buffers"].size();
  programJson["buffers"].push_back(
      {{"arena", "state"}, {"offset", 4096}, {"type", "f32"}, {"shape", {1}}});
  EXPECT_THAT(running(), isRefused("exp_avg.head.lora_A.weight: it must be 2x4xf32, but is 1xf32"));

  Program program = loadProgram(inputPath("bigram.json"));
  program.buffers[program.parameters[2].buffer].type.element = ElementType::BF16;
  EXPECT_THAT([&] { planCheckpoint(program, /*isParallel=*/true); },
              isRefused("must be 2x4xf32, but is 2x4xbf16"));
}

TEST_F(CheckpointTest, AFailedSaveLeavesNothingBehind) {
  job["checkpoints"] = {{"folder", folder}, {"save_steps", 1}, {"files", path("missing")}};
  EXPECT_THAT(running(), fails("the checkpoint was not saved"));
  EXPECT_THAT(fileNames(), testing::Each(testing::Not(testing::HasSubstr("checkpoint-"))));
}

TEST_F(CheckpointTest, NamesCannotLeaveTheFolder) {
  const Manifest saved = save();
  for (const char *name : {"../rows", "/etc/passwd", "files/../../rows", "files/..", ""}) {
    Manifest changed = saved;
    changed.files.front().name = name;
    expectRefused(changed, "not the name of a file in the checkpoint");
    changed = saved;
    changed.weightsFile = name;
    expectRefused(changed, "not the name of a file in the checkpoint");
  }
}

TEST(CheckpointChecksums, DoNotDependOnHowTheBytesArrive) {
  std::vector<std::byte> bytes(2 * kBlockBytes + 5);
  for (size_t index = 0; index < bytes.size(); ++index)
    bytes[index] = static_cast<std::byte>(index * index >> 7);
  const std::span all(bytes);
  BlockChecksums checksums;
  checksums.add(all.first(3));
  checksums.add(all.subspan(3));
  EXPECT_THAT(std::move(checksums).take(),
              testing::ElementsAre(checksumOf(all.first(kBlockBytes)),
                                   checksumOf(all.subspan(kBlockBytes, kBlockBytes)),
                                   checksumOf(all.last(5))));
  // The value that xxHash publishes for no bytes.
  EXPECT_EQ(toHex(checksumOf({})), "2d06800538d394c2");
}

TEST(CheckpointRectangles, AreCopiedInTheFewestRuns) {
  using Run = std::array<int64_t, 3>;
  const auto runsOf = [](const Rectangle &shared, const Rectangle &second) {
    std::vector<Run> runs;
    forEachRun(shared, Rectangle::allOf({4, 3, 5}), second,
               [&](int64_t from, int64_t to, int64_t count) { runs.push_back({from, to, count}); });
    return runs;
  };
  const Rectangle rows{{1, 0, 0}, {2, 3, 5}};
  EXPECT_THAT(runsOf(rows, rows), testing::ElementsAre(Run{15, 0, 30}));
  EXPECT_THAT(runsOf({{1, 1, 2}, {2, 2, 3}}, rows),
              testing::ElementsAre(Run{22, 7, 3}, Run{27, 12, 3}, Run{37, 22, 3}, Run{42, 27, 3}));
}

} // namespace
} // namespace graft::runtime::test
