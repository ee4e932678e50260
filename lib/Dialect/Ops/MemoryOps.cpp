// The rules of the ops in MemoryOps.td.

#include "OpRules.h"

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

bool ForTilesOp::canRunInTiles(Operation *op) { return op->hasTrait<Tokenwise>(); }

Type ForTilesOp::getTileType(Type whole) {
  return withExtent(whole, extentOf(whole).withTile(getTokens()));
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
  auto areTilesOf = [&](TypeRange tiles, TypeRange wholes) {
    return llvm::equal(tiles, llvm::map_range(wholes, [&](Type it) { return getTileType(it); }));
  };
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!yield || !areTilesOf(yield.getOperandTypes(), getResultTypes()))
    return emitOpError() << "must yield a tile of each of its results";
  if (!areTilesOf(getBody()->getArgumentTypes(), getOperandTypes()))
    return emitOpError() << "needs an argument that is a tile of each input";
  SmallVector<Extent> extents;
  for (Value value : llvm::concat<Value>(getInputs(), getOutputs()))
    if (hasTokenDim(value.getType()))
      extents.push_back(extentOf(value));
  if (getInputs().empty() || !llvm::all_equal(extents) || extents.front().tile != 0)
    return emitOpError() << "needs inputs, and one extent that is not a tile already";
  if (getTileOffsets() && getTileOffsets()->size() != getInputs().size())
    return emitOpError() << "needs one of tile_offsets for each input";
  for (Operation &op : *getBody())
    if (failed(verifyInTiles(&op)))
      return failure();
  return success();
}
