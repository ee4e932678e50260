#include "Raise.h"
#include "AnnotationKeeper.h"
#include "Utils/Remarks.h"
#include "Utils/StepModule.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace graft {
#define GEN_PASS_DEF_RAISEPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

/// Later a norm may read a gathered copy of its parameters, and no longer tell which they are.
static void exemptLayerNormsFromDecay(ModuleOp module) {
  const SymbolTable symbols(module);
  module.walk([&](LayerNormOp norm) {
    for (Value vector : norm->getOperands().drop_front())
      if (ParameterOp parameter = getReadParameter(vector, symbols))
        parameter.setNoDecay(true);
  });
}

namespace {

/// Some layers are raised in several steps, so only those that last are reported.
struct RaiseListener : AnnotationKeeper {
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (isa<AttentionOp, GatedOp, LayerNormOp, RmsNormOp, RopeOp, SoftmaxOp, UnaryOp>(op))
      raised.insert(op);
  }

  void notifyOperationErased(Operation *op) override {
    raised.erase(op);
    AnnotationKeeper::notifyOperationErased(op);
  }

  DenseSet<Operation *> raised;
};

struct RaisePass : graft::impl::RaisePassBase<RaisePass> {
  LogicalResult run(ModuleOp module) override {
    raiseLinears(module);
    exemptLayerNormsFromDecay(module);

    RewritePatternSet patterns(&getContext());
    addActivationPatterns(patterns);
    addAttentionPatterns(patterns);
    addNormPatterns(patterns);
    addRopePatterns(patterns);
    RaiseListener listener;
    GreedyRewriteConfig config;
    config.setUseTopDownTraversal().setListener(&listener);
    if (failed(applyPatternsGreedily(module, std::move(patterns), config)) ||
        failed(verifyAttentionIsRaised(module)))
      return failure();
    module.walk([&](Operation *op) {
      if (listener.raised.contains(op))
        remarkRewritten(getArgument(), op->getLoc(),
                        "primitives became " + op->getName().getStringRef());
    });
    return success();
  }
};

} // namespace
