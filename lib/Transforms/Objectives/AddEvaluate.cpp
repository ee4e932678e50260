#include "SftObjective.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_ADDEVALUATEPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

namespace {

struct AddEvaluatePass : graft::impl::AddEvaluatePassBase<AddEvaluatePass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    SymbolTable symbols(module);
    func::FuncOp forward = getForward(module, getArgument());
    if (!forward || failed(requireUnusedName(symbols, kEvaluate)))
      return failure();

    expandSummedLosses(module);
    func::FuncOp evaluate = forward.clone();
    evaluate.setName(kEvaluate);
    removeDropout(evaluate);
    symbols.insert(evaluate);

    if (only) {
      symbols.erase(forward);
      for (ParameterOp parameter : module.getOps<ParameterOp>())
        parameter.setTrainable(false);
    }
    return success();
  }
};

} // namespace
