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
static RankedTensorType encode(Type tensor, const Extent &extent, ShardingAttr sharding) {
  Attribute encoding = sharding;
  if (hasTokenDim(tensor) && (extent.kind != ExtentKind::Tokens || extent.tile != 0))
    encoding = ExtentAttr::get(tensor.getContext(), extent.kind, extent.tile, extent.factor,
                               extent.maxFactor, extent.site, sharding);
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
    extent = {.kind = named.getKind(),
              .tile = named.getTile(),
              .factor = named.getFactor(),
              .maxFactor = named.getMaxFactor(),
              .site = named.getSite()};
  if (ShardingAttr sharding = shardingOf(type); splitsTokens(sharding))
    extent.shares = sharding.getTokenShares();
  return extent;
}

RankedTensorType graft::withSharding(Type tensor, ShardingAttr sharding) {
  return encode(tensor, extentOf(tensor), sharding);
}

Type graft::withExtent(Type type, const Extent &extent) {
  return hasTokenDim(type) ? encode(type, extent, shardingOf(type)) : type;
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
  if (takesRows && first && !first->hasRows())
    return op->emitOpError() << "needs to know where sequences start, so it cannot work on "
                             << first->str();
  return success();
}

/// What follows the name of a kind that has several rows for each token.
static ParseResult parseFactors(AsmParser &parser, Extent &extent) {
  if (extent.hasFactor() &&
      (parser.parseKeyword("x") || parseInRange(parser, extent.factor, 1, kMaxExtentFactor)))
    return failure();
  return failure(extent.kind == ExtentKind::Received &&
                 (parser.parseKeyword("max") ||
                  parseInRange(parser, extent.maxFactor, extent.factor, kMaxExtentFactor) ||
                  parser.parseKeyword("site") ||
                  parseInRange(parser, extent.site, 0, kMaxExtentFactor)));
}

Attribute ExtentAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  Extent extent;
  ShardingAttr sharding;
  if (parser.parseLess() || parseOneOf(parser, kExtentKinds, extent.kind) ||
      parseFactors(parser, extent) ||
      (succeeded(parser.parseOptionalKeyword("tile")) &&
       parseInRange(parser, extent.tile, 1, std::numeric_limits<int64_t>::max())) ||
      (succeeded(parser.parseOptionalComma()) && parser.parseAttribute(sharding)) ||
      parser.parseGreater())
    return nullptr;
  if (extent == Extent()) {
    parser.emitError(loc) << "a type with all tokens names no extent";
    return nullptr;
  }
  return get(parser.getContext(), extent.kind, extent.tile, extent.factor, extent.maxFactor,
             extent.site, sharding);
}

void ExtentAttr::print(AsmPrinter &printer) const {
  printer << "<" << nameOf(getKind());
  if (Extent{getKind()}.hasFactor())
    printer << " x " << getFactor();
  if (getKind() == ExtentKind::Received)
    printer << " max " << getMaxFactor() << " site " << getSite();
  if (getTile() != 0)
    printer << " tile " << getTile();
  if (getSharding()) {
    printer << ", ";
    printer.printAttribute(getSharding());
  }
  printer << ">";
}
