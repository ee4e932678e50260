#include "Ladders.h"
#include "Meshes.h"

#include "graft/Runtime/Error.h"

#include <gtest/gtest.h>

namespace graft::planner {
namespace {

using Counts = std::map<int64_t, int64_t>;

Mesh meshOf(int64_t tp, int64_t pp = 1, int64_t dp = 1, int64_t chunks = 1) {
  Mesh mesh = Mesh().with(Axis::Tensor, tp).with(Axis::Pipeline, pp).with(Axis::Data, dp);
  mesh.chunks = chunks;
  return mesh;
}

Task taskOf(int64_t globalBatchSize, const std::vector<Counts> &data, const char *device = "cpu") {
  Task task;
  task.job.globalBatchSize = globalBatchSize;
  task.devices.kind = device;
  for (const Counts &counts : data)
    task.job.data.push_back({.name = "rows.jsonl", .counts = counts});
  return task;
}

template <typename T, typename U> Task pinned(Task task, std::optional<T> Pins::*pin, U value) {
  task.pins.*pin = value;
  return task;
}

int64_t tokensOf(const Task &task, const Mesh &mesh = {}) {
  return Ladders(task, {mesh}).getFastest().microBatchTokens;
}

std::string refusalOf(const Task &task, const Mesh &mesh = {}) {
  try {
    return "took " + std::to_string(tokensOf(task, mesh));
  } catch (const runtime::InputError &error) {
    return error.what();
  }
}

TEST(MicroBatch, HoldsAStepOrItsLongestSequence) {
  EXPECT_EQ(tokensOf(taskOf(2, {{{10, 1}, {30, 1}, {20, 1}}})), 50);
  EXPECT_EQ(tokensOf(taskOf(2, {Counts{{600, 2}}})), 1024);
  EXPECT_EQ(tokensOf(taskOf(2, {{{1100, 1}, {10, 1}}})), 1100);
  EXPECT_EQ(tokensOf(taskOf(2, {Counts{{10, 2}}, Counts{{90, 2}}})), 90);
  Task withoutData = taskOf(2, {});
  withoutData.maxPositions = 600;
  EXPECT_EQ(tokensOf(withoutData), 1024);
}

TEST(MicroBatch, IsSmallerInRunsThatSaveMemory) {
  const Task plain = taskOf(2, {Counts{{400, 2}}});
  Task quantized = plain;
  quantized.isQuantized = true;
  for (Task task : {quantized, pinned(plain, &Pins::recomputeShare, 1)}) {
    EXPECT_EQ(tokensOf(task), 512);
    task.job.data.clear();
    task.maxPositions = 600;
    EXPECT_EQ(tokensOf(task), 600);
  }
}

TEST(MicroBatch, MustHoldTheLongestSequence) {
  EXPECT_EQ(tokensOf(pinned(taskOf(8, {Counts{{30, 1}}}), &Pins::microBatchTokens, 30)), 30);
  EXPECT_EQ(refusalOf(pinned(taskOf(8, {Counts{{31, 1}}}), &Pins::microBatchTokens, 30)),
            "--micro-batch-tokens is 30, but the longest row of rows.jsonl has 31 tokens; raise "
            "it, or truncate rows with --max-length 30");
}

TEST(MicroBatch, FillsAPipeline) {
  Task task = taskOf(32, {{{20, 50}, {60, 50}}});
  EXPECT_EQ(tokensOf(task), 1024);
  EXPECT_EQ(tokensOf(task, meshOf(1, 1, 4)), 480);
  EXPECT_EQ(tokensOf(task, meshOf(1, 2)), 240);
  EXPECT_EQ(tokensOf(task, meshOf(1, 2, 1, 2)), 480);
  EXPECT_EQ(tokensOf(task, meshOf(1, 8)), 60);
  EXPECT_EQ(tokensOf(pinned(task, &Pins::recomputeShare, 1)), 512);
  task.isQuantized = true;
  EXPECT_EQ(tokensOf(task), 512);
}

TEST(DualBatch, GivesTensorParallelGpusMoreTokensInTwoHalves) {
  const Task gpus = taskOf(64, {Counts{{3000, 64}}}, "cuda");
  const Task cpu = taskOf(64, {Counts{{3000, 64}}});
  Task waiting = gpus;
  waiting.overlaps = false;
  const auto fastest = [](const Task &task, const Mesh &mesh, int64_t zero = 0) {
    const Settings settings = Ladders(task, {mesh, zero}).getFastest();
    return std::to_string(settings.microBatchTokens) + (settings.dualBatch ? " dual" : "");
  };
  EXPECT_EQ(fastest(gpus, meshOf(1)), "4096");
  EXPECT_EQ(fastest(gpus, meshOf(8)), "32768 dual");
  EXPECT_EQ(fastest(pinned(gpus, &Pins::dualBatch, false), meshOf(8)), "32768");
  EXPECT_EQ(fastest(waiting, meshOf(8)), "32768");
  EXPECT_EQ(fastest(taskOf(1, {Counts{{3000, 64}}}, "cuda"), meshOf(8)), "3000");
  EXPECT_EQ(fastest(pinned(gpus, &Pins::microBatchTokens, 5999), meshOf(8)), "5999");
  EXPECT_EQ(fastest(gpus, meshOf(2, 1, 2), 2), "8192 dual");
  EXPECT_EQ(fastest(gpus, meshOf(2, 1, 2), 3), "8192");
  EXPECT_EQ(fastest(gpus, meshOf(8, 1, 2), 3), "32768 dual");
  EXPECT_EQ(fastest(pinned(gpus, &Pins::offload, Offload{.weights = true}), meshOf(2)), "8192");
  EXPECT_EQ(fastest(pinned(gpus, &Pins::microBatchTokens, 8192), meshOf(2, 16)), "8192");
  EXPECT_EQ(fastest(cpu, meshOf(8)), "3000");
  EXPECT_EQ(fastest(pinned(cpu, &Pins::dualBatch, true), meshOf(8)), "6000 dual");
}

TEST(DualBatch, StaysAsItWasInAResumedRun) {
  for (const char *device : {"cpu", "cuda"})
    for (const bool wasDual : {true, false}) {
      Task task = taskOf(8, {}, device);
      task.job.earlierDualBatch = wasDual;
      EXPECT_EQ(static_cast<bool>(Ladders(task, {meshOf(2)}).listDualBatches(4096).front()),
                wasDual);
    }
}

TEST(DualBatch, MustHoldTheLongestSequenceInEachHalf) {
  const Task task = pinned(taskOf(8, {Counts{{60, 1}}}), &Pins::dualBatch, true);
  const std::string refusal = refusalOf(pinned(task, &Pins::microBatchTokens, 119), meshOf(2));
  EXPECT_TRUE(refusal.ends_with("raise it to 120 or pass --no-dual-batch")) << refusal;
}

TEST(Meshes, TheNearestKeepTheRanksAndTheLimits) {
  const ModelShape shape{.heads = 9, .virtualStages = 8};
  for (const auto &[wanted, nearest] : {std::pair(meshOf(16), meshOf(8, 1, 2)),
                                        {meshOf(11), meshOf(1, 1, 11)},
                                        {meshOf(1, 4, 1, 3), meshOf(1, 4, 1, 2)},
                                        {meshOf(10, 10), meshOf(5, 5, 4)}}) {
    const std::vector<Mesh> meshes = findNearestMeshes(wanted, shape);
    EXPECT_EQ(describeMeshFlags(meshes.front()), describeMeshFlags(nearest));
    for (const Mesh &mesh : meshes) {
      EXPECT_LE(mesh[Axis::Tensor], 9);
      EXPECT_LE(mesh[Axis::Pipeline] * mesh.chunks, 8);
    }
  }
}

TEST(Meshes, KeepThePinsAndTheShardSize) {
  Task task;
  task.devices.count = 12;
  task.given.mesh = meshOf(1, 2);
  task.pinnedAxes = Axis::Pipeline;
  task.isZeroPinned = true;
  task.shardSize = 2;
  std::vector<std::string> found;
  for (const Parallelism &it : listParallelisms(task, {.heads = 4, .virtualStages = 8})) {
    EXPECT_EQ(it.mesh[Axis::DataShard], 2);
    found.push_back(describeMeshFlags(it.mesh));
  }
  EXPECT_EQ(found, (std::vector<std::string>{"--pp 2 --dp 6  (12 ranks)",
                                             "--tp 3 --pp 2 --dp 2  (12 ranks)"}));
}

} // namespace
} // namespace graft::planner
