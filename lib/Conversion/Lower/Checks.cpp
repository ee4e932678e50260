#include "Checks.h"

#include "graft/Dialect/Ranks.h"
#include "graft/Dialect/Sharding.h"

using namespace mlir;

namespace graft::lowering {

static LogicalResult checkTypes(Operation *op, TypeRange types) {
  const int64_t ranks = getMesh(op)[Axis::Tensor];
  for (Type type : types) {
    if (!lowerType(type))
      return op->emitOpError() << "uses " << type << ", which has no lowering to linalg";
    if (isTokenShare(type) && !fitsRanks(shardingOf(type), ranks))
      return op->emitOpError() << "uses " << type << ", but the mesh has tp = " << ranks;
  }
  return success();
}

static LogicalResult checkForeignOp(Operation *op) {
  auto refuse = [&] { return op->emitOpError() << "has no lowering to linalg, and cannot stay: "; };
  if (isa<func::CallOp>(op))
    return refuse() << "the signatures of functions change";
  if (isa<SlotWriterOpInterface>(op))
    return refuse() << "the slots that it changes become results";
  for (Type type : getAllTypes(op)) {
    // The types inside a region would keep their encodings.
    if (changesElements(type) || (op->getNumRegions() != 0 && lowerType(type) != type))
      return refuse() << "it uses " << type << "; lower it before --graft-lower-to-linalg";
  }
  return checkTypes(op, getAllTypes(op));
}

static LogicalResult checkCommunication(Operation *op) {
  if (auto start = dyn_cast<StartOp>(op);
      start && start.getStages() && start.getKind() != Collective::AllReduce)
    return op->emitOpError() << "has stages, with which only an all_reduce can be lowered";
  if (std::optional<Axis> axis = getCommunicationAxis(op); axis && getMesh(op)[*axis] == 1)
    return op->emitOpError() << "needs other ranks along " << stringifyAxis(*axis)
                             << ", but the mesh has none";
  return success();
}

static LogicalResult checkGraftOp(Operation *op, const Rules &rules) {
  if (!isa<func::FuncOp>(op->getParentOp()))
    return op->emitOpError() << "cannot be lowered inside another op";
  if (isa<SortChoicesOp>(op) && getMesh(op)[Axis::Tensor | Axis::Expert] > 1)
    return op->emitOpError() << "works on experts, which cannot be lowered under tp or ep";
  if (!isa<StartOp>(op) && !rules.find(op))
    return op->emitOpError() << "has no lowering to linalg"
                             << (isa<ReshardOp>(op) ? "; run --graft-localize first" : "");
  SmallVector<Type> types = getAllTypes(op);
  llvm::erase_if(types, llvm::IsaPred<TransferType>);
  if (failed(checkTypes(op, types)) || failed(checkCommunication(op)))
    return failure();

  const bool needsAllTokens = isa<TokenMixerOpInterface>(op) || llvm::any_of(types, [](Type type) {
                                return hasTokenDim(type) && !isTokenShare(type);
                              });
  if (needsAllTokens && llvm::any_of(types, isTokenShare) &&
      !isa<ShardTokensOp, StartOp, WaitOp>(op))
    return op->emitOpError() << "mixes all tokens with a share of them";
  return success();
}

static LogicalResult checkFunction(func::FuncOp function, const Rules &rules) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError() << "must have a body of one block to be lowered";
  if (failed(checkTypes(function, function.getArgumentTypes())))
    return failure();
  auto check = [&](Operation *op) {
    if (isa<func::ReturnOp>(op))
      return WalkResult(checkTypes(op, op->getOperandTypes()));
    return WalkResult(isGraftOp(op) ? checkGraftOp(op, rules) : checkForeignOp(op));
  };
  return failure(function.getBody().walk(check).wasInterrupted());
}

LogicalResult checkRank(ModuleOp rank, const Rules &rules) {
  if (getMesh(rank)[Axis::Context] > 1)
    return emitError(rank.getLoc()) << "context parallelism has no lowering to linalg; use cp=1";
  for (auto slot : rank.getOps<SlotOpInterface>())
    if (failed(checkTypes(slot, slot.getType())))
      return failure();
  for (auto function : rank.getOps<func::FuncOp>())
    if (failed(checkFunction(function, rules)))
      return failure();
  return success();
}

} // namespace graft::lowering
