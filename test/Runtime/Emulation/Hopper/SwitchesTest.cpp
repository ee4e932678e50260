// The variables that choose Hopper's kernels, and the multiprocessors that size their grids.

#include "Context.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace graft::runtime::cuda {
namespace {

using enum HopperUse;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class HopperSwitches : public testing::Test {
protected:
  HopperSwitches() {
    clearVariables();
    setenv("GRAFT_EMULATED_SM", "90", 1);
  }
  ~HopperSwitches() override { clearVariables(); }

  static HopperKernels choose() { return Context(0).getHopperKernels(); }

private:
  static void clearVariables() {
    for (const char *name :
         {"GRAFT_HOPPER_KERNELS", "GRAFT_HOPPER_ATTENTION", "GRAFT_HOPPER_MATMUL",
          "GRAFT_EMULATED_SM", "GRAFT_EMULATED_MULTIPROCESSORS"})
      unsetenv(name);
  }
};

TEST_F(HopperSwitches, EachChoosesOnlyItsOwnKernels) {
  EXPECT_THAT(choose(), FieldsAre(WhereFaster, WhereFaster));
  setenv("GRAFT_HOPPER_ATTENTION", "always", 1);
  EXPECT_THAT(choose(), FieldsAre(Always, WhereFaster));
  setenv("GRAFT_HOPPER_ATTENTION", "", 1);
  setenv("GRAFT_HOPPER_MATMUL", "never", 1);
  EXPECT_THAT(choose(), FieldsAre(WhereFaster, Never));
}

TEST_F(HopperSwitches, TheCommonOneIsTheDefaultOfBoth) {
  setenv("GRAFT_HOPPER_KERNELS", "always", 1);
  EXPECT_THAT(choose(), FieldsAre(Always, Always));
  setenv("GRAFT_HOPPER_MATMUL", "never", 1);
  EXPECT_THAT(choose(), FieldsAre(Always, Never));
}

TEST_F(HopperSwitches, DoNothingOnOtherGpus) {
  setenv("GRAFT_HOPPER_KERNELS", "always", 1);
  for (const char *capability : {"89", "100"}) {
    setenv("GRAFT_EMULATED_SM", capability, 1);
    EXPECT_THAT(choose(), FieldsAre(Never, Never)) << capability;
  }
}

TEST_F(HopperSwitches, RefuseAnUnknownValue) {
  setenv("GRAFT_HOPPER_MATMUL", "on", 1);
  EXPECT_THAT(choose, ThrowsMessage<InputError>(HasSubstr("GRAFT_HOPPER_MATMUL is 'on'")));
}

TEST_F(HopperSwitches, TheHarnessHasAsManyMultiprocessorsAsItIsTold) {
  EXPECT_EQ(Context(0).getMultiprocessors(), 4);
  setenv("GRAFT_EMULATED_MULTIPROCESSORS", "132", 1);
  EXPECT_EQ(Context(0).getMultiprocessors(), 132);
}

} // namespace
} // namespace graft::runtime::cuda
