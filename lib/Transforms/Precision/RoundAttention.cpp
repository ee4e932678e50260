#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_ROUNDATTENTIONPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace graft;

namespace {

struct RoundAttentionPass : graft::impl::RoundAttentionPassBase<RoundAttentionPass> {
  mlir::LogicalResult run(mlir::ModuleOp module) override {
    bool isRounded = false;
    const auto allowRounding = [&](auto op) {
      if (op.getQuery().getType().getElementType().isBF16()) {
        op.setRoundWeights(true);
        isRounded = true;
      }
    };
    module.walk([&](AttentionOp op) { allowRounding(op); });
    module.walk([&](AttentionGradOp op) { allowRounding(op); });
    if (!isRounded)
      remarkIdle(getArgument(), module, "no attention is in bf16", "graft-precision");
    return mlir::success();
  }
};

} // namespace
