#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_DISABLEDROPOUTPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace graft;

namespace {

struct DisableDropoutPass : graft::impl::DisableDropoutPassBase<DisableDropoutPass> {
  LogicalResult run(ModuleOp module) override {
    mlir::func::FuncOp forward = getForward(module, getArgument());
    if (!forward)
      return failure();
    removeDropout(forward);
    return success();
  }
};

} // namespace
