#include "Objectives/SftObjective.h"
#include "SavedValues.h"
#include "Utils/Counting.h"
#include "Utils/StepModule.h"

#include "graft/Dialect/Adjoints.h"

namespace graft {
#define GEN_PASS_DEF_AUTODIFFPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

namespace {

class Differentiator {
public:
  Differentiator(ModuleOp module, FuncOp forward) : symbols(module), forward(forward) {}

  LogicalResult run();

private:
  DenseSet<Value> findActiveValues();
  void separateParameterUses();
  void augmentForward();
  LogicalResult sweepBackward(Adjoints &adjoints);
  void accumulate(ReadOp read, Adjoints &adjoints);

  SymbolTable symbols;
  FuncOp forward;
  DenseMap<ParameterOp, StateOp> gradients;
};

struct AutodiffPass : graft::impl::AutodiffPassBase<AutodiffPass> {
  LogicalResult run(ModuleOp module) override {
    FuncOp forward = getForward(module, getArgument());
    if (!forward || failed(Differentiator(module, forward).run()))
      return failure();
    for (StateOp gradient : module.getOps<StateOp>())
      if (gradient.getRole() == Role::Gradient)
        addToStatistic(getArgument(), statistics::kElementsTrained,
                       cast<ShapedType>(gradient.getType()).getNumElements());
    addToStatistic(getArgument(), statistics::kValuesSaved, forward.getNumResults() - 1);
    return success();
  }
};

} // namespace

DenseSet<Value> Differentiator::findActiveValues() {
  return findDependents(forward, [&](Operation *op) {
    ParameterOp parameter = isa<ReadOp>(op) ? getReadParameter(op->getResult(0), symbols) : nullptr;
    return parameter && parameter.getTrainable();
  });
}

/// Gives each use of a trainable parameter its own read, so that each accumulates its gradient at
/// once. Otherwise a tied head's would be held for the whole backward pass, and cross every stage.
/// The difference that trained tokens make to a table is repeated likewise.
void Differentiator::separateParameterUses() {
  DenseSet<Value> active = findActiveValues();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(forward.front()))) {
    if (!isa<ReadOp, CastOp, SubOp>(op) || !active.contains(op.getResult(0)) ||
        hasTokenDim(op.getResult(0).getType()))
      continue;
    while (op.getResult(0).hasNUsesOrMore(2)) {
      OpOperand &use = *op.use_begin();
      OpBuilder builder(op.getBlock(), std::next(op.getIterator()));
      use.set(builder.clone(op)->getResult(0));
    }
  }
}

void Differentiator::augmentForward() {
  DenseSet<Value> active = findActiveValues();
  auto isActive = [&](Value value) { return active.contains(value); };
  for (auto op : llvm::to_vector(forward.getOps<DifferentiableOpInterface>())) {
    if (llvm::none_of(op->getOperands(), isActive))
      continue;
    OpBuilder builder(op);
    Operation *augmented = op.augmentForward(builder, isActive);
    if (augmented == op)
      continue;
    for (Value result : op->getResults())
      active.erase(result);
    active.insert_range(augmented->getResults());
    op->replaceAllUsesWith(augmented->getResults().take_front(op->getNumResults()));
    op->erase();
  }
}

void Differentiator::accumulate(ReadOp read, Adjoints &adjoints) {
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  ParameterOp parameter = getReadParameter(read, symbols);
  StateOp &gradient = gradients[parameter];
  if (!gradient)
    gradient = addState(symbols, parameter, Role::Gradient, parameter.getType());

  // At once, so that the buffer is not held until the sweep reaches the read.
  Value value = adjoints.lookup(read);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(value);
  AccumulateOp::create(builder, value, gradient.getSymName());
}

LogicalResult Differentiator::sweepBackward(Adjoints &adjoints) {
  for (Operation &op : llvm::reverse(forward.front().without_terminator())) {
    if (llvm::none_of(op.getResults(), [&](Value result) { return adjoints.lookup(result); }))
      continue;
    adjoints.getBuilder().setLoc(op.getLoc());
    if (auto read = dyn_cast<ReadOp>(op)) {
      accumulate(read, adjoints);
      continue;
    }
    auto differentiable = dyn_cast<DifferentiableOpInterface>(op);
    if (!differentiable)
      return op.emitOpError() << "has no derivative rule, but a trainable parameter needs one: "
                              << "it does not implement DifferentiableOpInterface";
    if (failed(adjoints.differentiate(differentiable)))
      return failure();
  }
  return success();
}

LogicalResult Differentiator::run() {
  ImplicitLocOpBuilder builder(forward.getLoc(), forward.getContext());
  Type scalar = RankedTensorType::get({}, builder.getF32Type());
  if (forward.getResultTypes() != ArrayRef(scalar))
    return emitError(forward.getLoc()) << "@forward must return one " << scalar << ", the loss";
  // Recomputation reads slots again, and must find what the forward pass found.
  for (Operation &op : forward.front())
    if (!getChangedSlots(&op).empty())
      return op.emitOpError() << "changes a slot, which a function to differentiate must not";

  expandSummedLosses(forward->getParentOfType<ModuleOp>());
  separateParameterUses();
  augmentForward();
  DenseSet<Value> active = findActiveValues();
  Value loss = forward.front().getTerminator()->getOperand(0);
  if (!active.contains(loss))
    return emitError(forward.getLoc()) << "the loss depends on no trainable parameter";

  FuncOp backward = addFunction(symbols, kBackward, scalar, {});
  backward->moveAfter(forward);
  builder.setInsertionPointToEnd(&backward.front());
  Adjoints adjoints(builder, active);
  adjoints.add(loss, backward.getArgument(0));
  if (failed(sweepBackward(adjoints))) {
    symbols.erase(backward);
    return failure();
  }
  // A rule may look through the gradient that it is given. What only that needs must not be saved.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(backward.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
  func::ReturnOp::create(builder, backward.getLoc());
  linkSavedValues(forward, backward);
  return success();
}
