#include "Types.h"

#include "Weights.h"

#include "graft/Dialect/Sharding.h"

using namespace mlir;

namespace graft::lowering {

Type lowerType(Type type) {
  MLIRContext *context = type.getContext();
  if (isa<RowsType>(type))
    return RankedTensorType::get({ShapedType::kDynamic}, IntegerType::get(context, 32));
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (isa<TransferType>(type) || (shardingOf(type) && !splitsTokens(shardingOf(type))))
    return nullptr;
  if (!tensor)
    return type;
  if (isa<QuantizedType>(tensor.getElementType()))
    return getPackedType(tensor);
  // ZeRO's shard of a packed weight. `arith` takes only signless integers.
  if (tensor.getElementType().isUnsignedInteger(8))
    return tensor.clone(IntegerType::get(context, 8));
  return isa_and_present<ShardingAttr, ExtentAttr>(tensor.getEncoding()) ? tensor.dropEncoding()
                                                                         : tensor;
}

bool changesElements(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return lowerType(type) != type && (!tensor || lowerType(type) != tensor.dropEncoding());
}

SmallVector<Type> getAllTypes(Operation *op) {
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  return types;
}

bool isTokenShare(Type type) { return splitsTokens(shardingOf(type)); }

bool isRouted(Type type) { return extentOf(type).kind == ExtentKind::Routed; }

} // namespace graft::lowering
