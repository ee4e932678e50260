#include "MeshGradients.h"
#include "Parallel/Localize.h"
#include "Utils/Counting.h"
#include "Utils/StepModule.h"

namespace graft {
#define GEN_PASS_DEF_ADAMWPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;

static SmallVector<StateOp> findGradients(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<StateOp>(),
                                [](StateOp state) { return state.getRole() == Role::Gradient; });
}

/// Transformers' Trainer exempts the parameters of a `LayerNorm`, and others by their names alone.
static bool decays(ParameterOp parameter) {
  const std::string name = "." + parameter.getSymName().lower() + ".";
  const StringRef exempt[] = {"bias", "layernorm", "rmsnorm", ".norm.", "_norm."};
  return !parameter.getNoDecay() &&
         llvm::none_of(exempt, [&](StringRef part) { return StringRef(name).contains(part); });
}

namespace {

struct AdamWPass : graft::impl::AdamWPassBase<AdamWPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    // A stage may have nothing to train, but some rank must.
    auto hasGradients = [](ModuleOp rank) { return !findGradients(rank).empty(); };
    if (llvm::none_of(getRankModules(module), hasGradients))
      return emitModuleError(module) << "there are no gradients to apply";
    if (failed(verifyOptions(module)))
      return failure();
    return forEachRank(module, [&](ModuleOp rank) { return addUpdate(rank); });
  }

  LogicalResult verifyOptions(ModuleOp module) {
    for (const Option<double> *option : {&beta1, &beta2, &epsilon, &weightDecay, &maxGradNorm})
      if (!std::isfinite(*option) || *option < 0)
        return emitModuleError(module) << option->ArgStr << " must be finite and not negative";
    if (beta1 >= 1 || beta2 >= 1)
      return emitModuleError(module) << "beta1 and beta2 must be below 1";
    return success();
  }

  LogicalResult addUpdate(ModuleOp module) {
    const auto collectives =
        countNewOps<StartOp>(getArgument(), statistics::kCollectivesPlaced, module);
    SmallVector<StateOp> gradients = findGradients(module);
    SymbolTable symbols(module);
    if (failed(addReduce(symbols, gradients, bucketBytes)))
      return failure();

    ImplicitLocOpBuilder builder(module.getLoc(), &getContext());
    Type scalar = RankedTensorType::get({}, builder.getF32Type());
    Type counter = RankedTensorType::get({}, builder.getI32Type());
    func::FuncOp update = addFunction(symbols, kUpdate, {scalar, counter}, scalar);
    if (!update)
      return failure();
    builder.setLoc(update.getLoc());
    builder.setInsertionPointToEnd(&update.front());

    Value norm = buildGradientNorm(builder, symbols, gradients);
    Value factor = ClipFactorOp::create(builder, scalar, norm, maxGradNorm.getValue());
    for (StateOp gradient : gradients) {
      auto parameter = symbols.lookup<ParameterOp>(gradient.getParameter());
      StateOp average = addState(symbols, parameter, Role::ExpAvg, gradient.getType());
      StateOp squareAverage = addState(symbols, parameter, Role::ExpAvgSq, gradient.getType());
      AdamWOp::create(builder, parameter.getLoc(), parameter.getSymName(), gradient.getSymName(),
                      average.getSymName(), squareAverage.getSymName(), update.getArgument(0),
                      update.getArgument(1), factor, beta1.getValue(), beta2.getValue(),
                      epsilon.getValue(), decays(parameter) ? weightDecay.getValue() : 0);
    }
    func::ReturnOp::create(builder, norm);
    return success();
  }
};

} // namespace
