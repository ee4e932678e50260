// The lifetimes of buffers.

#include "graft/Dialect/ForeignOps.h"
#include "graft/Dialect/MemoryPlan.h"
#include "graft/Dialect/Ranks.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

bool graft::runsForEachMicroBatch(FuncOp function) {
  return llvm::is_contained({kForward, kBackward, kEvaluate},
                            parseVirtualStageName(function.getName()).function);
}

LogicalResult graft::verifyOneBlock(FuncOp function) {
  if (!function.getBody().hasOneBlock() || !isa<func::ReturnOp>(function.front().back()))
    return function.emitError() << "@" << function.getName() << " must have one block that returns";
  return success();
}

static LogicalResult verifyOpsOfStep(Block &block) {
  // What is asked of Graft's own ops depends only on their names.
  llvm::SmallDenseSet<OperationName, 64> checked;
  for (Operation &op : block.without_terminator()) {
    if (checked.contains(op.getName()))
      continue;
    if (!op.hasTrait<NoFlops>() && !isa<CostOpInterface>(op))
      return op.emitOpError() << "cannot be in a step, since it has no cost rule: it needs "
                              << "CostOpInterface, or the trait Graft_NoFlops";
    if (auto loop = dyn_cast<ForTilesOp>(op)) {
      if (failed(verifyOpsOfStep(*loop.getBody())))
        return failure();
    } else if (!isForeign(&op)) {
      checked.insert(op.getName());
    } else if (failed(verifyForeignOp(&op))) {
      return failure();
    }
  }
  return success();
}

LogicalResult graft::verifyStraightLine(FuncOp function) {
  return failed(verifyOneBlock(function)) ? failure() : verifyOpsOfStep(function.front());
}

LogicalResult graft::verifySavedValues(FuncOp forward, FuncOp backward) {
  ArrayRef<Type> results = forward.getResultTypes();
  ArrayRef<Type> arguments = backward.getArgumentTypes();
  bool lacksGradient =
      getMesh(forward)[Axis::Pipeline] > 1 && arguments.size() + 1 == results.size();
  // Between stages, a gradient can have another type and sharding than its value.
  size_t ports = getMesh(forward)[Axis::Pipeline] > 1 ? 1 : 0;
  if (results.empty() || (arguments.size() != results.size() && !lacksGradient) ||
      results.drop_front(ports) != arguments.take_back(results.size() - ports))
    return backward.emitError() << "@backward must take the types that @forward returns";
  return success();
}

bool graft::isInstruction(Operation *op) {
  return !op->hasTrait<NoInstruction>() && !isa<func::ReturnOp>(op);
}

static LogicalResult verifyPlannable(FuncOp function) {
  if (failed(verifyStraightLine(function)))
    return failure();
  for (Type type : function.getArgumentTypes()) {
    if (isa<RowsType>(type))
      continue;
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!hasValidShape(type) || !tensor.getElementType().isIntOrFloat() || extentOf(type).tile != 0)
      return function.emitError() << "cannot plan an argument of type " << type;
  }
  return success();
}

FailureOr<std::vector<Timeline>> Timeline::collect(ModuleOp module) {
  for (FuncOp function : module.getOps<FuncOp>())
    if (failed(verifyPlannable(function)))
      return failure();

  SymbolTable symbols(module);
  std::vector<Timeline> timelines;
  for (FuncOp function : module.getOps<FuncOp>()) {
    int64_t chunk = parseVirtualStageName(function.getName()).chunk;
    auto forward = symbols.lookup<FuncOp>(getVirtualStageName(kForward, chunk));
    auto backward = symbols.lookup<FuncOp>(getVirtualStageName(kBackward, chunk));
    if (!forward || !backward || (function != forward && function != backward)) {
      timelines.push_back(Timeline(ArrayRef(function)));
    } else if (function == forward) {
      if (failed(verifySavedValues(forward, backward)))
        return failure();
      timelines.push_back(Timeline({forward, backward}));
    }
  }
  return timelines;
}

Timeline::Timeline(ArrayRef<FuncOp> functionsInOrder) : functions(functionsInOrder) {
  // The host may fill in arguments as early, and fetch results as late, as it likes.
  SmallVector<Value> results;
  ValueRange saved;
  int64_t time = 0;
  for (FuncOp function : functions) {
    auto arguments = function.getArguments();
    for (Value argument : arguments.drop_back(saved.size()))
      define(argument, 0);
    for (auto [argument, value] : llvm::zip(arguments.take_back(saved.size()), saved))
      owners.try_emplace(argument, getOwner(value));

    for (Operation &op : function.front())
      record(&op, time);

    ValueRange returned = function.front().getTerminator()->getOperands();
    saved = function == functions.back() ? ValueRange() : returned.drop_front();
    llvm::append_range(results, returned.drop_back(saved.size()));
  }
  for (Value result : results)
    use(result, time + 1);
}

void Timeline::record(Operation *op, int64_t &time) {
  if (isa<ReshapeOp, AwaitOp>(op))
    owners.try_emplace(op->getResult(0), getOwner(op->getOperand(0)));
  if (auto loop = dyn_cast<ForTilesOp>(op))
    recordLoop(loop, time);
  else if (isInstruction(op))
    recordInstruction(op, ++time);
}

/// What enters or leaves the loop is needed by every tile.
void Timeline::recordLoop(ForTilesOp loop, int64_t &time) {
  Block *body = loop.getBody();
  ++time;
  for (Value value : llvm::concat<Value>(loop.getResults(), ValueRange(body->getArguments())))
    define(value, time);
  for (Operation &op : *body)
    record(&op, time);
  ++time;
  for (Value value : llvm::concat<Value>(loop.getInputs(), loop.getResults()))
    use(value, time);
  for (Operation &op : *body)
    for (Value operand : op.getOperands())
      if (isa<YieldOp>(op) || getOwner(operand).getParentBlock() != body)
        use(operand, time);
}

void Timeline::recordInstruction(Operation *instruction, int64_t time) {
  for (Value operand : instruction->getOperands())
    use(operand, time);
  if (auto await = dyn_cast<AwaitOp>(instruction)) {
    use(await.getSource(), time);
    return;
  }
  // A collective works on all of its buffers from its start to its wait.
  if (auto wait = dyn_cast<WaitOp>(instruction)) {
    for (Value value : llvm::concat<Value>(wait.getStart().getInputs(), wait.getOutputs()))
      use(value, time);
    return;
  }
  if (auto start = dyn_cast<StartOp>(instruction))
    for (Value output : start.getWait().getOutputs())
      define(output, time);
  for (Value result : instruction->getResults())
    define(result, time);
}

int64_t graft::getOwnedBytes(Value owner, int64_t tokenCapacity) {
  if (auto start = owner.getDefiningOp<StartOp>())
    return start.getStagingBytes(tokenCapacity);
  if (auto wait = owner.getDefiningOp<WaitOp>())
    return wait.getOutputBytes(cast<OpResult>(owner).getResultNumber(), tokenCapacity);
  return getBufferBytes(tensorTypeOf(owner), tokenCapacity);
}

void Timeline::define(Value value, int64_t time) {
  auto start = value.getDefiningOp<StartOp>();
  if (start ? start.getStagingBytes(/*tokenCapacity=*/1) > 0
            : isa<RankedTensorType>(value.getType()))
    buffers.insert({value, {.first = time, .last = time}});
}

void Timeline::use(Value value, int64_t time) {
  auto *buffer = buffers.find(getOwner(value));
  if (buffer != buffers.end())
    buffer->second.last = time;
}

SmallVector<Value, 2> Timeline::getReusableBuffers(OpResult result) const {
  auto op = dyn_cast<InPlaceOpInterface>(result.getOwner());
  if (!op)
    return {};
  SmallVector<Value, 2> candidates;
  for (Value operand : op.getOverwritableOperands(result.getResultNumber()))
    if (operand && operand.getType() == result.getType())
      candidates.push_back(getOwner(operand));

  auto isReusable = [&](Value owner) {
    const auto *buffer = buffers.find(owner);
    if (buffer == buffers.end() || buffer->second.last != buffers.lookup(result).first)
      return false;
    // The kernel may also read the buffer in a role that it does not expect to be overwritten.
    auto isSameBuffer = [&](Value operand) { return getOwner(operand) == owner; };
    return llvm::count_if(op->getOperands(), isSameBuffer) == llvm::count(candidates, owner);
  };
  return llvm::filter_to_vector<2>(candidates, isReusable);
}
