// Verifiers of the ops that trade time for memory.

#include "graft/Dialect/Ops.h"
#include "graft/Dialect/Sharding.h"

using namespace mlir;
using namespace graft;

static LogicalResult verifyAwaited(Operation *copy) {
  Operation *user = copy->hasOneUse() ? *copy->user_begin() : nullptr;
  if (!isa_and_present<AwaitOp>(user) || user->getBlock() != copy->getBlock())
    return copy->emitOpError() << "needs an await in its block as its only use";
  return success();
}

LogicalResult OffloadOp::verify() { return verifyAwaited(*this); }
LogicalResult FetchOp::verify() { return verifyAwaited(*this); }

LogicalResult AwaitOp::verify() {
  if (!isa_and_present<OffloadOp, FetchOp>(getCopy().getDefiningOp()))
    return emitOpError() << "needs the result of an offload or a fetch";
  return success();
}

static bool isTokenShare(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && splitsTokens(shardingOf(tensor));
}

bool ForTilesOp::canRunInTiles(Operation *op) {
  return op->hasTrait<Tokenwise>() && llvm::none_of(op->getOperandTypes(), isTokenShare) &&
         llvm::none_of(op->getResultTypes(), isTokenShare);
}

bool ForTilesOp::isSumOverTokens(Value value) {
  Operation *op = value.getDefiningOp();
  return op && !hasTokenDim(value.getType()) && llvm::any_of(op->getOperandTypes(), hasTokenDim);
}

static LogicalResult verifyInTiles(Operation *op) {
  bool takesSums = isa<AccumulateOp, YieldOp>(op);
  if (!takesSums && !isa<AccumulateWeightGradOp>(op) && !ForTilesOp::canRunInTiles(op))
    return op->emitOpError() << "cannot run on a tile of the tokens";
  for (Value operand : op->getOperands()) {
    bool isInside = operand.getParentBlock() == op->getBlock();
    if (hasTokenDim(operand.getType())) {
      if (!isInside)
        return op->emitOpError() << "uses all tokens of a value inside a for_tiles";
      continue;
    }
    bool isTerm = isInside && ForTilesOp::isSumOverTokens(operand);
    if (isTerm && !takesSums)
      return op->emitOpError() << "uses a sum over only one tile's tokens";
    if (takesSums && (!isTerm || !elementTypeOf(operand).isF32()))
      return op->emitOpError() << "runs for each tile, so it needs an f32 sum over the tile";
  }
  return success();
}

LogicalResult ForTilesOp::verifyRegions() {
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), getResultTypes()))
    return emitOpError() << "must yield the types of its results";
  if (!llvm::equal(getBody()->getArgumentTypes(), getOperandTypes()))
    return emitOpError() << "needs an argument of each input's type";
  if (getInputs().empty() || llvm::any_of(getOperandTypes(), isTokenShare))
    return emitOpError() << "needs inputs, and not shares of their tokens";
  if (getTileOffsets() && getTileOffsets()->size() != getInputs().size())
    return emitOpError() << "needs one of tile_offsets for each input";
  for (Operation &op : *getBody())
    if (failed(verifyInTiles(&op)))
      return failure();
  return success();
}
