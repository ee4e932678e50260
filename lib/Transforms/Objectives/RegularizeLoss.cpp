#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_REGULARIZELOSSPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

namespace {

struct RegularizeLossPass : graft::impl::RegularizeLossPassBase<RegularizeLossPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    if (std::isnan(labelSmoothing) || labelSmoothing < 0 || labelSmoothing >= 1)
      return emitModuleError(module)
             << "label smoothing must be in [0, 1), not " << labelSmoothing.getValue();
    if (!std::isfinite(static_cast<float>(zLoss)) || zLoss < 0)
      return emitModuleError(module) << "the z-loss must be finite and not negative";
    func::FuncOp forward = getForward(module, getArgument());
    if (!forward)
      return failure();

    Builder builder(module);
    bool hasLoss = false;
    for (auto loss : forward.getOps<TokenLossOpInterface>()) {
      if (labelSmoothing != 0)
        loss.setLabelSmoothingAttr(builder.getF64FloatAttr(labelSmoothing));
      if (zLoss != 0)
        loss.setZLossAttr(builder.getF64FloatAttr(zLoss));
      hasLoss = true;
    }
    if (!hasLoss)
      return emitModuleError(module) << "@forward has no cross-entropy to regularize";
    return success();
  }
};

} // namespace
