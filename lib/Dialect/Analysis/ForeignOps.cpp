#include "graft/Dialect/ForeignOps.h"

#include "graft/Dialect/Ops.h"
#include "graft/Dialect/ShardingRule.h"

using namespace mlir;
using namespace graft;

/// Passes reorder, repeat and drop ops, and give each one instruction.
static LogicalResult verifyIsPlainFunction(Operation *op) {
  if (op->getNumRegions() != 0)
    return op->emitOpError() << "has a region, which an op of another dialect must not";
  if (!isPure(op) || isa<SlotWriterOpInterface>(op) || op->getNumResults() == 0)
    return op->emitOpError() << "must be Pure, and have a result";
  if (op->hasTrait<NoInstruction>())
    return op->emitOpError() << "has Graft_NoInstruction, which is only for Graft's own ops";
  auto stopAtSymbol = [](SymbolRefAttr) { return WalkResult::interrupt(); };
  if (op->getAttrDictionary().walk(stopAtSymbol).wasInterrupted())
    return op->emitOpError() << "refers to a symbol; take the result of a graft.read instead";
  return success();
}

static bool isPlainTensor(Type type) {
  if (!hasValidShape(type))
    return false;
  Type element = cast<RankedTensorType>(type).getElementType();
  return element.isF32() || element.isBF16() || element.isF16() || element.isSignlessInteger(32);
}

static bool isPackedWeight(Type type) {
  return hasValidShape(type) && !hasTokenDim(type) &&
         isa<QuantizedType>(cast<RankedTensorType>(type).getElementType());
}

static LogicalResult verifyForeignTypes(Operation *op) {
  auto refuse = [&](StringRef verb, Type type) -> LogicalResult {
    return op->emitOpError() << verb << " " << type << ", but a step's tensors hold f32, bf16, f16 "
                             << "or i32, and only their dim 0 may be dynamic";
  };
  for (Type type : op->getOperandTypes())
    if (!isPlainTensor(type) && !isPackedWeight(type) && !isa<RowsType>(type))
      return refuse("takes", type);
  for (Type type : op->getResultTypes())
    if (!isPlainTensor(type))
      return refuse("gives", type);
  return verifySameExtent(op);
}

/// Tokens are pruned and dealt out to ranks unless an op objects, so silence would be unsafe.
static LogicalResult verifyUseOfTokens(Operation *op) {
  const bool isTokenwise = op->hasTrait<Tokenwise>();
  if (isa<TokenMixerOpInterface>(op)) {
    if (isTokenwise || llvm::none_of(op->getOperandTypes(), llvm::IsaPred<RowsType>))
      return op->emitOpError() << "mixes tokens, so it must take a !graft.rows, and must not have "
                               << "the trait Graft_Tokenwise";
    return success();
  }
  if (!isTokenwise && (llvm::any_of(op->getOperandTypes(), hasTokenDim) ||
                       llvm::any_of(op->getResultTypes(), hasTokenDim)))
    return op->emitOpError() << "does not say how it treats tokens: it needs the trait "
                             << "Graft_Tokenwise, or TokenMixerOpInterface";
  return success();
}

LogicalResult graft::verifyForeignOp(Operation *op) {
  if (failed(verifyIsPlainFunction(op)) || failed(verifyForeignTypes(op)) ||
      failed(verifyUseOfTokens(op)))
    return failure();
  auto shardable = dyn_cast<ShardableOpInterface>(op);
  return shardable ? ShardingRule(shardable).verify() : success();
}
