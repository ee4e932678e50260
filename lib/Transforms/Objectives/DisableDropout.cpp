#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_DISABLEDROPOUTPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace graft;

namespace {

struct DisableDropoutPass : impl::DisableDropoutPassBase<DisableDropoutPass> {
  void runOnOperation() override {
    mlir::func::FuncOp forward = getUndifferentiatedForward(getOperation(), getArgument());
    if (!forward)
      return signalPassFailure();
    removeDropout(forward);
  }
};

} // namespace
