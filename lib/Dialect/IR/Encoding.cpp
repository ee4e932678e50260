// A tensor type's encoding: nothing, a sharding, or an extent that may hold a sharding.

#include "Keywords.h"

#include "graft/Dialect/Ops.h"
#include "graft/Dialect/Sharding.h"

using namespace mlir;
using namespace graft;

static ExtentAttr findExtentAttr(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? dyn_cast_or_null<ExtentAttr>(tensor.getEncoding()) : nullptr;
}

/// Each type has one spelling, so that equal types compare equal.
static RankedTensorType encode(Type tensor, ExtentKind kind, int64_t tile, ShardingAttr sharding) {
  Attribute encoding = sharding;
  if (hasTokenDim(tensor) && (kind != ExtentKind::Tokens || tile != 0))
    encoding = ExtentAttr::get(tensor.getContext(), kind, tile, sharding);
  return cast<RankedTensorType>(tensor).cloneWithEncoding(encoding);
}

ShardingAttr graft::shardingOf(Type type) {
  if (ExtentAttr extent = findExtentAttr(type))
    return extent.getSharding();
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? dyn_cast_or_null<ShardingAttr>(tensor.getEncoding()) : nullptr;
}

Extent graft::extentOf(Type type) {
  Extent extent;
  if (ExtentAttr named = findExtentAttr(type))
    extent = {.kind = named.getKind(), .tile = named.getTile()};
  if (ShardingAttr sharding = shardingOf(type); splitsTokens(sharding))
    extent.shares = sharding.getTokenShares();
  return extent;
}

RankedTensorType graft::withSharding(Type tensor, ShardingAttr sharding) {
  Extent extent = extentOf(tensor);
  return encode(tensor, extent.kind, extent.tile, sharding);
}

Type graft::withExtent(Type type, ExtentKind kind, int64_t tile) {
  return hasTokenDim(type) ? encode(type, kind, tile, shardingOf(type)) : type;
}

LogicalResult graft::verifySameExtent(Operation *op) {
  std::optional<Extent> first;
  bool takesRows = false;
  for (TypeRange types : {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types) {
      takesRows |= isa<RowsType>(type);
      if (!hasTokenDim(type))
        continue;
      Extent extent = extentOf(type);
      extent.shares = 1;
      if (first && extent != *first)
        return op->emitOpError() << "mixes the extents " << first->str() << " and " << extent.str();
      first = extent;
    }
  if (takesRows && first && first->kind != ExtentKind::Tokens)
    return op->emitOpError() << "needs to know where sequences start, so it cannot work on "
                             << first->str();
  return success();
}

Attribute ExtentAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  ExtentKind kind{};
  int64_t tile = 0;
  ShardingAttr sharding;
  if (parser.parseLess() || parseOneOf(parser, kExtentKinds, kind) ||
      (succeeded(parser.parseOptionalKeyword("tile")) &&
       parseInRange(parser, tile, 1, std::numeric_limits<int64_t>::max())) ||
      (succeeded(parser.parseOptionalComma()) && parser.parseAttribute(sharding)) ||
      parser.parseGreater())
    return nullptr;
  if (kind == ExtentKind::Tokens && tile == 0) {
    parser.emitError(loc) << "a type with all tokens names no extent";
    return nullptr;
  }
  return get(parser.getContext(), kind, tile, sharding);
}

void ExtentAttr::print(AsmPrinter &printer) const {
  printer << "<" << nameOf(getKind());
  if (getTile() != 0)
    printer << " tile " << getTile();
  if (getSharding()) {
    printer << ", ";
    printer.printAttribute(getSharding());
  }
  printer << ">";
}
