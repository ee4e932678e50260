#include "graft/Transforms/Phases.h"

#include "Utils/StepModule.h"

#include "llvm/ADT/StringExtras.h"

#include "graft/Transforms/Phases.cpp.inc"

#include <bit>

using namespace mlir;
using namespace graft;
using func::FuncOp;

static StringRef describe(Phase phase) {
  switch (phase) {
  case Phase::Adapted:
    return "adapters";
  case Phase::LossFused:
    return "a fused loss";
  case Phase::Evaluating:
    return "@evaluate";
  case Phase::Differentiated:
    return "gradients";
  case Phase::Partitioned:
    return "tensor-parallel ranks";
  case Phase::Staged:
    return "pipeline stages";
  case Phase::Localized:
    return "a module for each tensor-parallel rank";
  case Phase::SequencesSplit:
    return "context-parallel ranks";
  case Phase::CastsHoisted:
    return "compute copies";
  case Phase::DataParallel:
    return "data-parallel ranks";
  case Phase::Updating:
    return "@update";
  case Phase::MatmulsFused:
    return "fused matmuls";
  case Phase::Tiled:
    return "tiles";
  case Phase::AccumulationFused:
    return "fused accumulations";
  case Phase::Offloaded:
    return "offloaded values";
  case Phase::Planned:
    return "a memory plan";
  }
  llvm_unreachable("not a phase");
}

static PhaseSet setOf(Phase phase, bool isMember = true) {
  return PhaseSet{isMember} << static_cast<uint32_t>(phase);
}

/// These take a look at every op, which the others spare.
static constexpr PhaseSet kShownByOps = kPhases<Phase::LossFused, Phase::MatmulsFused, Phase::Tiled,
                                                Phase::AccumulationFused, Phase::Offloaded>;

static PhaseSet findPhasesOfOps(FuncOp function) {
  const std::array signs = {
      std::pair(TypeID::get<LinearCrossEntropyOp>(), Phase::LossFused),
      std::pair(TypeID::get<JointMatmulOp>(), Phase::MatmulsFused),
      std::pair(TypeID::get<ForTilesOp>(), Phase::Tiled),
      std::pair(TypeID::get<AccumulateWeightGradOp>(), Phase::AccumulationFused),
      std::pair(TypeID::get<AccumulateGroupedWeightGradOp>(), Phase::AccumulationFused),
      std::pair(TypeID::get<FetchOp>(), Phase::Offloaded)};
  PhaseSet phases = 0;
  for (Block &block : function)
    for (Operation &op : block)
      for (auto [id, phase] : signs)
        phases |= setOf(phase, op.getName().getTypeID() == id);
  return phases;
}

static PhaseSet findPhasesOfDeclaration(Operation &op, bool looksAtOps) {
  if (auto parameter = dyn_cast<ParameterOp>(op))
    return setOf(Phase::Adapted, parameter.getInitBoundAttr() != nullptr) |
           setOf(Phase::DataParallel, parameter.getGatheredAttr() != nullptr);
  if (auto state = dyn_cast<StateOp>(op))
    return setOf(Phase::Differentiated, state.getRole() == Role::Gradient) |
           setOf(Phase::CastsHoisted, state.getRole() == Role::ComputeCopy);
  auto function = dyn_cast<FuncOp>(op);
  if (!function)
    return 0;
  return setOf(Phase::Evaluating, function.getName() == kEvaluate) |
         setOf(Phase::Differentiated, function.getName() == kBackward) |
         setOf(Phase::Updating, function.getName() == kUpdate) |
         (looksAtOps ? findPhasesOfOps(function) : 0);
}

/// Those of `wanted` that `module` has reached.
static PhaseSet findPhases(ModuleOp module, PhaseSet wanted) {
  if (wanted == 0)
    return 0;
  const Mesh mesh = getMesh(module);
  const SmallVector<ModuleOp> ranks = getRankModules(module);
  PhaseSet phases =
      setOf(Phase::Partitioned, mesh[Axis::Tensor] > 1) |
      setOf(Phase::Staged, mesh[Axis::Pipeline] > 1) |
      setOf(Phase::Localized, mesh[Axis::Tensor] > 1 && !needsLocalizing(module)) |
      setOf(Phase::SequencesSplit, mesh[Axis::Context] > 1) |
      setOf(Phase::DataParallel, mesh[Axis::Data] > 1) |
      setOf(Phase::Planned,
            ranks.front()->hasAttr(GraftDialect::TokenCapacityAttrHelper::getNameStr()));
  // The passes treat a stage's ranks alike.
  for (ModuleOp rank : ranks)
    if (mesh.indexAlong(kStageAxes, getPosition(rank)) == 0)
      for (Operation &op : *rank.getBody())
        phases |= findPhasesOfDeclaration(op, (wanted & kShownByOps) != 0);
  return phases & wanted;
}

bool graft::hasReached(ModuleOp module, Phase phase) {
  return findPhases(module, setOf(phase)) != 0;
}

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

static LogicalResult refuseAsLate(ModuleOp module, StringRef pass, ArrayRef<Phase> passed) {
  SmallVector<StringRef> order = {pass};
  for (Phase phase : passed) {
    if (stringifyPhase(phase) == pass)
      return emitModuleError(module)
             << pass << " runs once, and the module already has " << describe(phase);
    order.push_back(stringifyPhase(phase));
  }
  return emitModuleError(module) << pass << " must run before " << order[1]
                                 << ", but the module already has " << describe(passed.front())
                                 << "; run these in this order: " << spellOrder(order);
}

static LogicalResult refuseAsEarly(ModuleOp module, StringRef pass, PhaseSet missing) {
  // The missing passes may have to precede some that have run.
  const Phase first = listPhases(missing).front();
  const PhaseSet later = findPhases(module, ~(setOf(first) - 1));
  SmallVector<StringRef> order;
  for (Phase phase : listPhases(missing | later))
    order.push_back(stringifyPhase(phase));
  order.push_back(pass);
  return emitModuleError(module) << pass << " needs " << describe(first)
                                 << "; run these in this order: " << spellOrder(order);
}

LogicalResult graft::verifyOrder(ModuleOp module, StringRef pass, PhaseSet needs, PhaseSet before) {
  if (before != 0)
    before |= ~(std::bit_floor(before) - 1);
  const PhaseSet reached = findPhases(module, needs | before);
  if ((reached & before) != 0)
    return refuseAsLate(module, pass, listPhases(reached & before));
  PhaseSet missing = needs & ~reached;
  if (missing != 0 && !getRankModules(module).front().lookupSymbol(kForward))
    missing &= ~kPhases<Phase::Differentiated>;
  return missing == 0 ? success() : refuseAsEarly(module, pass, missing);
}
