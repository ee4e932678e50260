#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_ROUNDATTENTIONPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace graft;

namespace {

struct RoundAttentionPass : impl::RoundAttentionPassBase<RoundAttentionPass> {
  void runOnOperation() override {
    const auto allowRounding = [](auto op) {
      if (op.getQuery().getType().getElementType().isBF16())
        op.setRoundWeights(true);
    };
    getOperation().walk([&](AttentionOp op) { allowRounding(op); });
    getOperation().walk([&](AttentionGradOp op) { allowRounding(op); });
  }
};

} // namespace
