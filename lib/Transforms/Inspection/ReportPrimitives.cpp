#include "Utils/Counting.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_REPORTPRIMITIVESPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

namespace {

struct ReportPrimitivesPass : graft::impl::ReportPrimitivesPassBase<ReportPrimitivesPass> {
  LogicalResult run(ModuleOp module) override {
    llvm::MapVector<OperationName, SmallVector<Location>> places;
    module.walk([&](Operation *op) {
      if (op->hasTrait<Primitive>() && llvm::any_of(op->getOperandTypes(), hasTokenDim))
        places[op->getName()].push_back(op->getLoc());
    });
    for (auto &[name, locations] : places) {
      addToStatistic(getArgument(), statistics::kPrimitivesLeft, std::ssize(locations));
      InFlightDiagnostic remark = emitRemark(locations.front());
      remark << "no pattern claimed '" << name << "', so it runs on a plain kernel";
      if (locations.size() > 1)
        remark << " (" << locations.size() << " places)";
    }
    markAllAnalysesPreserved();
    return success();
  }
};

} // namespace
