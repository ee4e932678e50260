#include "SavedValues.h"

#include "Utils/StepModule.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

void graft::updateSignature(FuncOp function) {
  Block &body = function.front();
  function.setType(FunctionType::get(function.getContext(), body.getArgumentTypes(),
                                     body.getTerminator()->getOperandTypes()));
  // They are by position, and hold at most a memory plan, which is now out of date.
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
}

void graft::unlinkSavedValues(FuncOp forward, FuncOp backward) {
  Operation *terminator = forward.front().getTerminator();
  unsigned savedCount = terminator->getNumOperands() - 1;
  for (unsigned i = 1; i <= savedCount; ++i)
    backward.getArgument(i).replaceAllUsesWith(terminator->getOperand(i));
  backward.front().eraseArguments(1, savedCount);
  terminator->eraseOperands(1, savedCount);
}

namespace {

class Linker {
public:
  Linker(FuncOp forward, FuncOp backward, function_ref<bool(Operation *)> shouldRecompute)
      : forward(forward), backward(backward), shouldRecompute(shouldRecompute),
        inputDependents(findDependents(forward, [](Operation *op) {
          return llvm::any_of(op->getOperands(), llvm::IsaPred<BlockArgument>) ||
                 llvm::any_of(op->getResultTypes(), hasTokenDim);
        })) {}

  /// The counterpart in `backward` of a value of `forward`, defined before `user`.
  Value provide(Value value, Operation *user) {
    // A worklist, since chains can be deeper than the stack.
    SetVector<Operation *> toClone;
    auto require = [&](Value needed) {
      if (counterparts.contains(needed))
        return;
      if (isRecomputed(needed))
        toClone.insert(needed.getDefiningOp());
      else
        save(needed);
    };
    require(value);
    size_t next = 0;
    while (next < toClone.size())
      llvm::for_each(toClone[next++]->getOperands(), require);

    SmallVector<Operation *> ordered = toClone.takeVector();
    llvm::sort(ordered, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    OpBuilder builder(user);
    for (Operation *op : ordered)
      builder.clone(*op, counterparts);
    return counterparts.lookup(value);
  }

private:
  bool isRecomputed(Value value) const {
    Operation *op = value.getDefiningOp();
    return op && (!inputDependents.contains(value) || (shouldRecompute && shouldRecompute(op)));
  }

  void save(Value value) {
    Operation *terminator = forward.front().getTerminator();
    terminator->insertOperands(terminator->getNumOperands(), value);
    counterparts.map(value, backward.front().addArgument(value.getType(), value.getLoc()));
  }

  FuncOp forward;
  FuncOp backward;
  function_ref<bool(Operation *)> shouldRecompute;
  DenseSet<Value> inputDependents;
  IRMapping counterparts;
};

} // namespace

void graft::linkSavedValues(FuncOp forward, FuncOp backward,
                            function_ref<bool(Operation *)> shouldRecompute) {
  Linker linker(forward, backward, shouldRecompute);
  for (Operation &op : backward.front())
    for (OpOperand &operand : op.getOpOperands())
      if (operand.get().getParentBlock() == &forward.front())
        operand.set(linker.provide(operand.get(), &op));
  updateSignature(forward);
  updateSignature(backward);
}
