#include "StepModule.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

FuncOp graft::getForward(ModuleOp module, StringRef pass) {
  auto forward = module.lookupSymbol<FuncOp>(kForward);
  if (!forward) {
    emitModuleError(module) << pass << " needs a function @forward";
    return nullptr;
  }
  for (FuncOp function : module.getOps<FuncOp>())
    if (failed(verifyStraightLine(function)))
      return nullptr;
  return forward;
}

static LogicalResult verifyWholeStep(ModuleOp module, const StepFunctions &step, StringRef pass) {
  for (Operation &op : *module.getBody()) {
    auto state = dyn_cast<StateOp>(op);
    auto function = dyn_cast<FuncOp>(op);
    if (isa<ParameterOp>(op) || isWeightNorm(&op) || (state && state.getRole() == Role::Gradient))
      continue;
    if (!function ||
        !llvm::is_contained({step.forward, step.backward, step.evaluate, step.prepare}, function))
      return emitError(op.getLoc())
             << pass << " takes only parameters, their gradients, @forward, @backward and "
             << "@evaluate";
    if (failed(verifyStraightLine(function)))
      return failure();
  }
  if (!step.forward && (step.backward || !step.evaluate))
    return emitModuleError(module) << pass << " needs a function @forward";
  return step.backward ? verifySavedValues(step.forward, step.backward) : success();
}

std::optional<StepFunctions> graft::getWholeStep(ModuleOp module, StringRef pass) {
  StepFunctions step = {.forward = module.lookupSymbol<FuncOp>(kForward),
                        .backward = module.lookupSymbol<FuncOp>(kBackward),
                        .evaluate = module.lookupSymbol<FuncOp>(kEvaluate),
                        .prepare = module.lookupSymbol<FuncOp>(kPrepare)};
  return succeeded(verifyWholeStep(module, step, pass)) ? std::optional(step) : std::nullopt;
}

void graft::replaceBody(ModuleOp module, ArrayRef<ModuleOp> ranks) {
  module.getBody()->clear();
  for (ModuleOp rank : ranks)
    module.push_back(rank);
}

LogicalResult graft::requireUnusedName(SymbolTable &symbols, StringRef name) {
  if (Operation *existing = symbols.lookup(name))
    return emitError(existing->getLoc()) << "the module already has @" << name;
  return success();
}

FuncOp graft::addFunction(SymbolTable &symbols, StringRef name, TypeRange arguments,
                          TypeRange results) {
  if (failed(requireUnusedName(symbols, name)))
    return nullptr;
  Builder builder(symbols.getOp());
  auto function = FuncOp::create(NameLoc::get(builder.getStringAttr(name)), name,
                                 builder.getFunctionType(arguments, results));
  function.addEntryBlock();
  symbols.insert(function);
  return function;
}

FuncOp graft::getOrAddPrepare(SymbolTable &symbols) {
  if (auto prepare = symbols.lookup<FuncOp>(kPrepare))
    return succeeded(verifyOneBlock(prepare)) ? prepare : nullptr;
  FuncOp prepare = addFunction(symbols, kPrepare, {}, {});
  if (prepare) {
    auto builder = ImplicitLocOpBuilder::atBlockEnd(prepare.getLoc(), &prepare.front());
    func::ReturnOp::create(builder);
  }
  return prepare;
}

StateOp graft::addState(SymbolTable &symbols, ParameterOp parameter, Role role, Type type) {
  OpBuilder builder(parameter.getContext());
  std::string name = (parameter.getSymName() + "." + stringifyRole(role)).str();
  auto state = StateOp::create(builder, parameter.getLoc(), name, cast<RankedTensorType>(type),
                               role, parameter.getSymName());
  Block::iterator position = std::next(parameter->getIterator());
  while (position != parameter->getBlock()->end() && isa<StateOp>(*position))
    ++position;
  parameter->getBlock()->getOperations().insert(position, state);
  symbols.insert(state);
  return state;
}

ParameterOp graft::getParameterOf(Operation *slot, const SymbolTable &symbols) {
  auto state = dyn_cast<StateOp>(slot);
  return state ? symbols.lookup<ParameterOp>(state.getParameter()) : cast<ParameterOp>(slot);
}

ParameterOp graft::getParameterOf(FlatSymbolRefAttr slot, const SymbolTable &symbols) {
  return getParameterOf(symbols.lookup(slot.getAttr()), symbols);
}

ParameterOp graft::getReadParameter(Value value, const SymbolTable &symbols) {
  auto read = value.getDefiningOp<ReadOp>();
  return read ? symbols.lookup<ParameterOp>(read.getSlotAttr().getAttr()) : nullptr;
}

bool graft::isWeightNorm(Operation *slot) {
  auto state = dyn_cast<StateOp>(slot);
  return state && state.getRole() == Role::WeightNorm;
}

ParameterReads graft::collectParameterReads(ModuleOp module) {
  SymbolTable symbols(module);
  ParameterReads reads;
  for (ParameterOp parameter : module.getOps<ParameterOp>())
    reads[parameter];
  for (FuncOp function : module.getOps<FuncOp>())
    for (ReadOp read : function.getOps<ReadOp>())
      if (ParameterOp parameter = getReadParameter(read, symbols))
        reads[parameter].push_back(read);
  return reads;
}

void graft::setParameterType(ParameterOp parameter, ArrayRef<ReadOp> reads, Type type) {
  parameter.setTypeAttr(TypeAttr::get(type));
  for (ReadOp read : reads)
    read->getResult(0).setType(type);
}

/// The linears whose results reach an `End` through no other matmul.
template <typename End> static SetVector<Operation *> findLinearsBefore(FuncOp function) {
  SetVector<Operation *> upstream;
  for (End end : function.getOps<End>())
    upstream.insert(end);

  SetVector<Operation *> linears;
  auto visit = [&](Value value) {
    if (Operation *producer = value ? value.getDefiningOp() : nullptr)
      upstream.insert(producer);
  };
  // The list grows as it is walked.
  size_t next = 0;
  while (next < upstream.size()) {
    Operation *op = upstream[next++];
    if (auto linear = dyn_cast<LinearOp>(op)) {
      linears.insert(linear);
      visit(linear.getAddend());
    } else if (!op->hasTrait<ComputeTyped>() && !isa<CombineOp>(op)) {
      llvm::for_each(op->getOperands(), visit);
    }
  }
  return linears;
}

SetVector<Operation *> graft::findHeads(FuncOp function) {
  SetVector<Operation *> heads = findLinearsBefore<CrossEntropyOp>(function);
  heads.remove_if([](Operation *op) { return !cast<LinearOp>(op).getModule(); });
  return heads;
}

SetVector<Operation *> graft::findRouters(FuncOp function) {
  return findLinearsBefore<TopKOp>(function);
}

DenseSet<Value> graft::findDependents(FuncOp function, function_ref<bool(Operation *)> isSource) {
  DenseSet<Value> dependents;
  auto isDependent = [&](Value value) { return dependents.contains(value); };
  for (Operation &op : function.front())
    if (isSource(&op) || llvm::any_of(op.getOperands(), isDependent))
      dependents.insert_range(op.getResults());
  return dependents;
}

/// Removes `x - x`, which is what DoRA's dropout now leaves out, and its matmul.
static void removeBypass(SubOp bypass) {
  if (bypass.getLhs() != bypass.getRhs() || !bypass->hasOneUse())
    return;
  Operation *user = *bypass->user_begin();
  if (auto loss = dyn_cast<LinearCrossEntropyOp>(user); loss && loss.getBypass() == bypass) {
    loss.getBypassMutable().clear();
    bypass.erase();
    return;
  }
  auto product = dyn_cast<LinearOp>(user);
  if (!product || product->getNumOperands() != 2 || !product->hasOneUse())
    return;
  auto sum = dyn_cast<AddOp>(*product->user_begin());
  if (!sum || sum.getLhs() != product || sum.getRhs().getType() != sum.getType())
    return;
  sum.replaceAllUsesWith(sum.getRhs());
  sum.erase();
  product.erase();
  bypass.erase();
}

void graft::removeDropout(FuncOp function) {
  function.walk([](RandomOpInterface op) {
    op.setProbability(0);
    auto dropout = dyn_cast<DropoutOp>(*op);
    if (dropout && dropout.getInput().getType() == dropout.getType()) {
      dropout.replaceAllUsesWith(dropout.getInput());
      dropout.erase();
    }
  });
  llvm::for_each(llvm::to_vector(function.getOps<SubOp>()), removeBypass);
}
