// Mistakes that Hopper's background work allows. Each case runs a right version, and a wrong one.

#include "Emulation/TestGpu.h"
#include "Hopper/Tiles.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace graft::runtime::cuda::hopper {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::Not;

enum class Mistake : uint8_t {
  None,
  ReleaseBeforeMatmul,
  NoWaitForMatmul,
  NoWaitForStores,
  TooManyBytes,
  NoDrain,
};

constexpr int kBlocks = 2;
constexpr int kSteps = 3;
constexpr int kValues = kBlockRows * kPanelColumns;

using Step = SharedTile<kBlockRows, kPanelColumns>;
using Steps = Ring<Step, 1, kBlocks>;

struct Shared {
  Step steps[1];
  SumWriter::Staging staging;
  Steps::Barriers barriers;
};

/// Both blocks of a cluster sum `kSteps` matmuls of ones, 16 deep, and write the same result.
__global__ void sumOnes(RowMap<kBlockRows> ones, RowMap<kWarpRows> result, Mistake mistake) {
  Shared &shared = *sharedMemory<Shared>();
  if (threadIdx.x == 0)
    shared.barriers.init();
  syncCluster();
  Steps steps(shared.steps, shared.barriers);
  const RowRange rows{0, kBlockRows};
  const auto load = [&] {
    for (int index = 0; index < kSteps; ++index)
      steps.fill(int{sizeof(Step)} + (mistake == Mistake::TooManyBytes ? 16 : 0),
                 [&](Step &step, Barrier &at) { step.load(ones, rows, 0, at); });
    if (mistake != Mistake::NoDrain)
      steps.drain();
  };
  playRoles(load, [&](Worker worker) {
    Sums<kPanelColumns> sums{};
    for (int index = 0; index < kSteps; ++index) {
      const Descriptor factor = steps.take().factor<Depth::AlongRows>(0);
      openBatch();
      startMatmul<Depth::AlongRows>(sums, factor, factor, true);
      closeBatch();
      if (mistake == Mistake::ReleaseBeforeMatmul)
        steps.release();
      if (mistake != Mistake::NoWaitForMatmul)
        awaitSums<0>(sums);
      // One block is slow to give back its last stage.
      for (int turn = 0; blockIdx.x == 1 && index == kSteps - 1 && turn < 8; ++turn)
        emulation::waitUntil([] { return true; });
      if (mistake != Mistake::ReleaseBeforeMatmul)
        steps.release();
    }
    SumWriter(shared.staging, worker).write(sums, result, rows);
    if (mistake != Mistake::NoWaitForStores)
      SumWriter::finish();
  });
}

class HarnessHopper : public testing::Test {
protected:
  HarnessHopper() { setenv("GRAFT_EMULATED_SM", "90", 1); }
  ~HarnessHopper() override { unsetenv("GRAFT_EMULATED_SM"); }

  /// Read as fp32, a pair of `value` in bf16.
  static float pairOf(float value) {
    const float pair[] = {value, value};
    return __uint_as_float(roundPair(pair));
  }

  std::string run(Mistake mistake) {
    return failureOf([&] {
      allowSharedBytes(sumOnes, sizeof(Shared));
      launch(sumOnes, {kBlocks, kThreads, sizeof(Shared), kBlocks}, gpu.stream(),
             mapRows<kBlockRows>({ones, kBlockRows, kPanelColumns}),
             mapRows<kWarpRows>({result, kBlockRows, kPanelColumns}), mistake);
    });
  }

  Gpu gpu;
  float *ones = gpu.upload(Floats(kValues / 2, pairOf(1)));
  float *result = gpu.allocate(kValues / 2);
};

TEST_F(HarnessHopper, ShowsAStageThatIsReleasedTooEarly) {
  const auto isRight = Each(pairOf(kSteps * kMatmulDepth));
  EXPECT_EQ(run(Mistake::None), "no failure");
  EXPECT_THAT(gpu.download(result, kValues / 2), isRight);
  EXPECT_EQ(run(Mistake::ReleaseBeforeMatmul), "no failure");
  EXPECT_THAT(gpu.download(result, kValues / 2), Not(isRight));
}

TEST_F(HarnessHopper, RefusesWorkThatIsNeverWaitedFor) {
  EXPECT_THAT(run(Mistake::NoWaitForMatmul), HasSubstr("ends before its matmuls"));
  EXPECT_THAT(run(Mistake::NoWaitForStores), HasSubstr("ends before its matmuls or bulk stores"));
}

TEST_F(HarnessHopper, ShowsBytesThatNeverComeAsADeadlock) {
  EXPECT_THAT(run(Mistake::TooManyBytes), HasSubstr("a deadlock"));
}

TEST_F(HarnessHopper, RefusesAnArrivalInABlockThatHasEnded) {
  EXPECT_THAT(run(Mistake::NoDrain), HasSubstr("a block that is not running"));
}

TEST_F(HarnessHopper, RefusesAMapThatStartsOutsideDeviceMemory) {
  Floats onHost(kValues);
  ones = onHost.data();
  EXPECT_THAT(run(Mistake::None), HasSubstr("cuTensorMapEncodeTiled failed"));
}

TEST_F(HarnessHopper, RefusesWhatAmpereLacks) {
  setenv("GRAFT_EMULATED_SM", "80", 1);
  EXPECT_THAT(run(Mistake::None), HasSubstr("cannot have clusters"));
}

} // namespace
} // namespace graft::runtime::cuda::hopper
