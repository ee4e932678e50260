#include "SftObjective.h"

#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_SFTOBJECTIVEPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

/// TRL's name.
static constexpr StringLiteral kAccuracy = "mean_token_accuracy";

void graft::expandSummedLosses(ModuleOp module) {
  module.walk([](CrossEntropyOp summed) {
    if (!summed.isSummed())
      return;
    ImplicitLocOpBuilder builder(summed.getLoc(), summed);
    Type scalar = summed.getLosses().getType();
    Type perToken = summed.getLabels().getType().clone(builder.getF32Type());
    auto each = CrossEntropyOp::create(builder, TypeRange{perToken, perToken}, summed.getOperands(),
                                       summed.getProperties());
    Value correct = SumOp::create(builder, scalar, each.getCorrect());
    MetricOp::create(builder, kAccuracy, correct, Normalizer::SupervisedTokens);
    summed.getLosses().replaceAllUsesWith(SumOp::create(builder, scalar, each.getLosses()));
    summed.erase();
  });
}

namespace {

struct SftObjectivePass : graft::impl::SftObjectivePassBase<SftObjectivePass> {
  LogicalResult run(ModuleOp module) override {
    if (!getForward(module, getArgument()))
      return failure();
    expandSummedLosses(module);
    return success();
  }
};

} // namespace
