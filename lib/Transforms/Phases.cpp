#include "graft/Transforms/Phases.h"

#include "Utils/StepModule.h"

#include "graft/Transforms/Phases.cpp.inc"

#include <bit>

using namespace mlir;
using namespace graft;
using func::FuncOp;

template <typename OpT> static bool declares(ModuleOp module, function_ref<bool(OpT)> isWanted) {
  return llvm::any_of(getRankModules(module),
                      [&](ModuleOp rank) { return llvm::any_of(rank.getOps<OpT>(), isWanted); });
}

static bool hasFunction(ModuleOp module, StringRef name) {
  return declares<FuncOp>(module, [&](FuncOp function) { return function.getName() == name; });
}

static bool hasState(ModuleOp module, Role role) {
  return declares<StateOp>(module, [&](StateOp state) { return state.getRole() == role; });
}

template <typename... Ops> static bool hasOp(ModuleOp module) {
  return declares<FuncOp>(module, [](FuncOp function) {
    return llvm::any_of(function.getOps(), [](Operation &op) { return isa<Ops...>(op); });
  });
}

namespace {

/// How a phase shows in a module.
struct Sign {
  StringRef description;
  bool (*isIn)(ModuleOp);
};

} // namespace

static Sign getSign(Phase phase) {
  switch (phase) {
  case Phase::Adapted:
    return {"adapters", [](ModuleOp it) {
              return declares<ParameterOp>(
                  it, [](ParameterOp parameter) { return parameter.getInitBound().has_value(); });
            }};
  case Phase::LossFused:
    return {"a fused loss", hasOp<LinearCrossEntropyOp>};
  case Phase::Evaluating:
    return {"@evaluate", [](ModuleOp it) { return hasFunction(it, kEvaluate); }};
  case Phase::Differentiated:
    return {"gradients",
            [](ModuleOp it) { return hasState(it, Role::Gradient) || hasFunction(it, kBackward); }};
  case Phase::Partitioned:
    return {"tensor-parallel ranks", [](ModuleOp it) { return getMesh(it)[Axis::Tensor] > 1; }};
  case Phase::Staged:
    return {"pipeline stages", [](ModuleOp it) { return getMesh(it)[Axis::Pipeline] > 1; }};
  case Phase::Localized:
    return {"a module for each tensor-parallel rank",
            [](ModuleOp it) { return getMesh(it)[Axis::Tensor] > 1 && !needsLocalizing(it); }};
  case Phase::CastsHoisted:
    return {"compute copies", [](ModuleOp it) { return hasState(it, Role::ComputeCopy); }};
  case Phase::DataParallel:
    return {"data-parallel ranks", [](ModuleOp it) { return getMesh(it)[Axis::Data] > 1; }};
  case Phase::Updating:
    return {"@update", [](ModuleOp it) { return hasFunction(it, kUpdate); }};
  case Phase::MatmulsFused:
    return {"fused matmuls", hasOp<JointMatmulOp>};
  case Phase::Tiled:
    return {"tiles", hasOp<ForTilesOp>};
  case Phase::AccumulationFused:
    return {"fused accumulations", hasOp<AccumulateWeightGradOp>};
  case Phase::Offloaded:
    return {"offloaded values", hasOp<FetchOp>};
  case Phase::Planned:
    return {"a memory plan", [](ModuleOp it) {
              return getRankModules(it).front()->hasAttr(
                  GraftDialect::TokenCapacityAttrHelper::getNameStr());
            }};
  }
  llvm_unreachable("not a phase");
}

bool graft::hasReached(ModuleOp module, Phase phase) { return getSign(phase).isIn(module); }

static SmallVector<Phase> listPhases(PhaseSet phases) {
  SmallVector<Phase> list;
  for (uint32_t index = 0; index <= getMaxEnumValForPhase(); ++index)
    if ((phases >> index & 1U) != 0)
      list.push_back(static_cast<Phase>(index));
  return list;
}

static std::string spellOrder(ArrayRef<StringRef> passes) {
  return "--" + llvm::join(passes, " --");
}

static LogicalResult verifyNotLate(ModuleOp module, StringRef pass, PhaseSet before) {
  if (before != 0)
    before |= ~(std::bit_floor(before) - 1);
  auto isReached = [&](Phase phase) { return hasReached(module, phase); };
  const SmallVector<Phase> passed = llvm::filter_to_vector(listPhases(before), isReached);
  if (passed.empty())
    return success();

  SmallVector<StringRef> order = {pass};
  for (Phase phase : passed) {
    if (stringifyPhase(phase) == pass)
      return emitModuleError(module)
             << pass << " runs once, and the module already has " << getSign(phase).description;
    order.push_back(stringifyPhase(phase));
  }
  return emitModuleError(module) << pass << " must run before " << order[1]
                                 << ", but the module already has "
                                 << getSign(passed.front()).description
                                 << "; run these in this order: " << spellOrder(order);
}

static LogicalResult verifyNotEarly(ModuleOp module, StringRef pass, PhaseSet needs) {
  if (!hasFunction(module, kForward))
    needs &= ~kPhases<Phase::Differentiated>;
  auto isMissing = [&](Phase phase) { return !hasReached(module, phase); };
  const SmallVector<Phase> missing = llvm::filter_to_vector(listPhases(needs), isMissing);
  if (missing.empty())
    return success();

  // The missing passes may have to precede some that have run.
  SmallVector<StringRef> order;
  for (Phase phase : listPhases(~PhaseSet()))
    if (llvm::is_contained(missing, phase) || (phase > missing.front() && !isMissing(phase)))
      order.push_back(stringifyPhase(phase));
  order.push_back(pass);
  return emitModuleError(module) << pass << " needs " << getSign(missing.front()).description
                                 << "; run these in this order: " << spellOrder(order);
}

LogicalResult graft::verifyOrder(ModuleOp module, StringRef pass, PhaseSet needs, PhaseSet before) {
  return success(succeeded(verifyNotLate(module, pass, before)) &&
                 succeeded(verifyNotEarly(module, pass, needs)));
}
