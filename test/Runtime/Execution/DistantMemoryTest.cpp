// What the executor owes a device that runs behind the host and has memory of its own.

#include "JobFixture.h"

#include "graft/Runtime/CPU/Backend.h"
#include "graft/Runtime/Job.h"

namespace graft::runtime::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

class RecordingKernel final : public Kernel {
public:
  RecordingKernel(std::unique_ptr<Kernel> kernel, std::vector<int64_t> &bounds)
      : kernel(std::move(kernel)), bounds(bounds) {}

  int64_t workspaceBytes() const override { return kernel->workspaceBytes(); }
  void run(const Rows &rows, std::byte *workspace) override {
    bounds.push_back(rows.supervisedBound);
    kernel->run(rows, workspace);
  }

private:
  std::unique_ptr<Kernel> kernel;
  std::vector<int64_t> &bounds;
};

class RecordingBackend final : public Backend {
public:
  Memory allocate(int64_t bytes) override { return cpu->allocate(bytes); }
  std::unique_ptr<OffloadedMemory> allocateOffloaded(int64_t bytes,
                                                     const std::string &folder) override {
    return cpu->allocateOffloaded(bytes, folder);
  }
  std::optional<int64_t> getFreeBytes() const override { return freeBytes; }
  std::optional<int64_t> getUsedBytes() const override { return 12345; }

  void synchronize() override { ++waits; }
  void copyToDevice(std::byte *destination, std::span<const std::byte> source) override {
    cpu->copyToDevice(destination, source);
  }
  void copyToHost(std::span<std::byte> destination, const std::byte *source) override {
    ++waits;
    cpu->copyToHost(destination, source);
  }
  void copyOnDevice(std::byte *destination, const std::byte *source, int64_t bytes) override {
    cpu->copyOnDevice(destination, source, bytes);
  }
  void store(const Tensor &destination, const ElementReader &read) override {
    cpu->store(destination, read);
  }
  std::unique_ptr<Kernel> createKernel(const KernelRequest &request) override {
    locations.emplace_back(request.location);
    std::unique_ptr<Kernel> kernel = cpu->createKernel(request);
    if (request.op != "embedding")
      return kernel;
    return std::make_unique<RecordingKernel>(std::move(kernel), supervisedBounds);
  }

  std::optional<int64_t> freeBytes;
  int waits = 0;
  std::vector<std::string> locations;
  /// Of each forward pass.
  std::vector<int64_t> supervisedBounds;

private:
  std::unique_ptr<Backend> cpu = cpu::createBackend(1);
};

class DistantMemoryTest : public JobFixture {
protected:
  void runOnBackend() { runJob(loadJob(writeJob()), {backend, "other", 1, "", events, log}); }

  RecordingBackend backend;
};

TEST_F(DistantMemoryTest, AStepOfSeveralMicroBatchesWaitsOnce) {
  programJson["token_capacity"] = 7;
  const Program program = loadEditedProgram();
  const Dataset dataset(writeRows("rows", rows), program);
  Executor executor(program, backend);
  Trainer trainer(executor, dataset, {});
  trainer.accumulateGradients();
  EXPECT_EQ(backend.waits, 0);
  trainer.applyGradients();
  EXPECT_EQ(backend.waits, 1);
  EXPECT_THAT(backend.supervisedBounds, ElementsAre(6, 4, 1));
  EXPECT_THAT(backend.locations, Contains("embed"));
}

TEST_F(DistantMemoryTest, AShardHasNoMoreLabelsThanTokensOrThanTheWhole) {
  const std::vector<int64_t> offsets = {0, 7};
  const std::vector<uint64_t> keys = {0};
  Extents extents(/*tensorIndex=*/1, /*tokenCapacity=*/8);
  EXPECT_EQ(extents.rowsOf({.shares = 2}, {offsets, keys, 6}).supervisedBound, 3);
  EXPECT_EQ(extents.rowsOf({.shares = 2}, {offsets, keys, 2}).supervisedBound, 2);
}

TEST_F(DistantMemoryTest, NoLossIsDroppedWhenTheLogIsFull) {
  MetricLog metrics(backend);
  const float loss = 0.5;
  for (int64_t count = 0; count < MetricLog::kMaxValues + 5; ++count)
    metrics.addLoss(reinterpret_cast<const std::byte *>(&loss));
  EXPECT_EQ(metrics.read().loss, 0.5 * (MetricLog::kMaxValues + 5));
  EXPECT_EQ(metrics.read().loss, 0);
}

TEST_F(DistantMemoryTest, TooLittleIsReportedBeforeLoading) {
  backend.freeBytes = 9215;
  EXPECT_THAT([&] { runOnBackend(); },
              testing::AllOf(fails("needs at least 9216 bytes"), fails("but 9215 are free")));
  EXPECT_EQ(events.str(), "");
}

TEST_F(DistantMemoryTest, ThePeakIsTheDevices) {
  runOnBackend();
  EXPECT_THAT(stepFields("peak_memory_bytes"), ElementsAre(12345));
}

} // namespace
} // namespace graft::runtime::test
