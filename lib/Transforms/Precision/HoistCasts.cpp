#include "Parallel/Localize.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_HOISTCASTSPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

/// The casts of a parameter, all to one type, in the functions that run for each micro-batch.
static SmallVector<CastOp> findCasts(ArrayRef<ReadOp> reads) {
  SmallVector<CastOp> casts;
  for (ReadOp read : reads) {
    if (!runsForEachMicroBatch(read->getParentOfType<FuncOp>()))
      continue;
    for (Operation *user : read->getUsers())
      if (auto cast = dyn_cast<CastOp>(user))
        if (casts.empty() || cast.getType() == casts.front().getType())
          casts.push_back(cast);
  }
  return casts;
}

static void readCopyInstead(CastOp cast, StateOp copy) {
  ImplicitLocOpBuilder builder(cast.getLoc(), cast);
  Operation *read = cast.getInput().getDefiningOp();
  cast.replaceAllUsesWith(buildRead(builder, copy));
  cast.erase();
  if (read->use_empty())
    read->erase();
}

static LogicalResult hoistCasts(ModuleOp module) {
  SymbolTable symbols(module);
  for (auto &[parameter, reads] : collectParameterReads(module)) {
    SmallVector<CastOp> casts = findCasts(reads);
    if (casts.empty())
      continue;
    FuncOp prepare = getOrAddPrepare(symbols);
    if (!prepare)
      return failure();

    StateOp copy = addState(symbols, parameter, Role::ComputeCopy, casts.front().getType());
    ImplicitLocOpBuilder builder(parameter.getLoc(), prepare.front().getTerminator());
    WriteOp::create(builder, buildRead(builder, parameter), copy.getSymName());
    for (CastOp cast : casts)
      readCopyInstead(cast, copy);
  }
  return success();
}

namespace {

struct HoistCastsPass : graft::impl::HoistCastsPassBase<HoistCastsPass> {
  LogicalResult run(ModuleOp module) override { return forEachRank(module, hoistCasts); }
};

} // namespace
