#include "graft/Dialect/Sharding.h"

#include "Keywords.h"

#include "graft/Dialect/Shapes.h"
#include "graft/Support/Layout.h"

#include "mlir/IR/OpImplementation.h"

#include <numeric>

using namespace mlir;
using namespace graft;

ShardingAttr graft::getPartialSharding(MLIRContext *context) {
  return ShardingAttr::get(context, /*partial=*/true, /*tokenShares=*/0, kNoDim, {});
}

ShardingAttr graft::getTokenSharding(MLIRContext *context, int64_t ranks) {
  return ShardingAttr::get(context, /*partial=*/false, ranks, kNoDim, {});
}

ShardingAttr graft::getSplitSharding(MLIRContext *context, int64_t dim, ArrayRef<IndexSet> parts,
                                     bool partial) {
  if (llvm::all_equal(parts))
    return partial ? getPartialSharding(context) : nullptr;
  return ShardingAttr::get(context, partial && !findShared(parts).empty(), /*tokenShares=*/0, dim,
                           Parts(parts));
}

ShardingAttr graft::getShardingOfTerms(MLIRContext *context, ShardingAttr sharding) {
  if (splitsDim(sharding))
    return getSplitSharding(context, sharding.getDim(), getParts(sharding), /*partial=*/true);
  return splitsTokens(sharding) ? sharding : getPartialSharding(context);
}

ArrayRef<IndexSet> graft::getParts(ShardingAttr sharding) {
  return sharding ? sharding.getParts() : ArrayRef<IndexSet>();
}

bool graft::fitsShape(ShardingAttr sharding, ArrayRef<int64_t> shape) {
  if (splitsTokens(sharding))
    return !shape.empty() && ShapedType::isDynamic(shape.front());
  if (!splitsDim(sharding))
    return isPartial(sharding);
  int64_t dim = sharding.getDim();
  return dim < std::ssize(shape) && !ShapedType::isDynamic(shape[dim]) &&
         findCovered(sharding.getParts()) == IndexSet(0, shape[dim]);
}

bool graft::fitsRanks(ShardingAttr sharding, int64_t ranks) {
  if (splitsTokens(sharding))
    return sharding.getTokenShares() == ranks;
  return !splitsDim(sharding) || std::ssize(sharding.getParts()) == ranks;
}

/// A part keeps the whole's codes, so each of its blocks must lie inside one of the whole's. It
/// takes the whole's decoded scales, which no longer group as the nested ones did.
static QuantizedType narrowBlocks(QuantizedType element, ArrayRef<int64_t> shape, int64_t dim,
                                  const IndexSet &part) {
  int64_t stride = countStaticElements(shape.drop_front(dim + 1));
  int64_t block = element.getBlock();
  if (dim > 0)
    block = std::gcd(block, shape[dim] * stride);
  for (Interval interval : part.getIntervals())
    block = std::gcd(block, std::gcd(interval.begin, interval.end) * stride);
  return QuantizedType::get(element.getContext(), element.getFormat(), block, /*nested=*/0);
}

Type graft::getLocalType(Type type, int64_t rank) {
  ShardingAttr sharding = shardingOf(type);
  if (!sharding || splitsTokens(sharding))
    return type;
  RankedTensorType whole = withSharding(type, nullptr);
  if (!splitsDim(sharding))
    return whole;

  const IndexSet &part = sharding.getParts()[rank];
  Shape shape(whole.getShape());
  shape[sharding.getDim()] = part.size();
  Type element = whole.getElementType();
  if (auto quantized = dyn_cast<QuantizedType>(element))
    element = narrowBlocks(quantized, whole.getShape(), sharding.getDim(), part);
  return whole.clone(shape, element);
}

RankedTensorType graft::getDataParallelShard(RankedTensorType type, int64_t ranks) {
  if (auto quantized = dyn_cast<QuantizedType>(type.getElementType())) {
    int64_t bytes = quantized.countBytes(type.getNumElements());
    return RankedTensorType::get({ceilDiv(bytes, ranks)},
                                 IntegerType::get(type.getContext(), 8, IntegerType::Unsigned));
  }
  Shape shape(type.getShape());
  shape.front() = ceilDiv(shape.front(), ranks);
  return type.clone(shape);
}

RankedTensorType graft::getExpertsPart(RankedTensorType type, int64_t ranks) {
  Shape shape(type.getShape());
  shape.front() = ceilDiv(shape.front(), ranks);
  Type element = type.getElementType();
  // All ranks have one type, so no block may straddle two experts.
  if (auto quantized = dyn_cast<QuantizedType>(element))
    element = narrowBlocks(quantized, type.getShape(), /*dim=*/0, IndexSet(0, 1));
  return type.clone(shape, element);
}

/// Whether each rank can cut its part under `to` out of its part under `from`.
static bool holdsParts(ShardingAttr from, ShardingAttr to) {
  if (isPartial(from) || !splitsDim(to) || from.getDim() != to.getDim())
    return false;
  return llvm::all_of_zip(
      getParts(from), getParts(to),
      [](const IndexSet &held, const IndexSet &wanted) { return held.contains(wanted); });
}

std::optional<Collective> graft::findCollective(ShardingAttr from, ShardingAttr to) {
  if (from == to || !from)
    return std::nullopt;
  auto isPlainSplit = [](ShardingAttr it) { return splitsDim(it) && !isPartial(it); };
  if (splitsTokens(from))
    return isPlainSplit(to) ? Collective::AllToAll : Collective::AllGather;
  if (splitsTokens(to))
    return isPlainSplit(from) ? Collective::AllToAll : Collective::ReduceScatter;
  if ((isPartial(to) && !splitsDim(to)) || holdsParts(from, to))
    return std::nullopt;
  return Collective::AllReduce;
}

//===----------------------------------------------------------------------===//
// Assembly form
//===----------------------------------------------------------------------===//

/// Parses `begin:end, ...]`.
static ParseResult parsePart(AsmParser &parser, IndexSet &part) {
  int64_t end = 0;
  auto parseInterval = [&]() -> ParseResult {
    int64_t begin = 0;
    if (parseInRange(parser, begin, end, kMaxStaticElements) || parser.parseColon() ||
        parseInRange(parser, end, begin + 1, kMaxStaticElements))
      return failure();
    part.insert({.begin = begin, .end = end});
    return success();
  };
  return failure(parser.parseCommaSeparatedList(parseInterval) || parser.parseRSquare());
}

Attribute ShardingAttr::parse(AsmParser &parser, Type) {
  if (parser.parseLess() || parser.parseKeyword(stringifyAxis(Axis::Tensor)))
    return nullptr;
  bool partial = succeeded(parser.parseOptionalKeyword("partial"));
  int64_t tokenShares = 0;
  int64_t dim = kNoDim;
  Parts parts;
  if (succeeded(parser.parseOptionalKeyword("dim"))) {
    if (parseInRange(parser, dim, 0, kMaxRank - 1))
      return nullptr;
    while (succeeded(parser.parseOptionalLSquare()))
      if (parsePart(parser, parts.emplace_back()))
        return nullptr;
  } else if (!partial && succeeded(parser.parseOptionalKeyword("tokens"))) {
    if (parser.parseSlash() || parseInRange(parser, tokenShares, 2, kMaxAxisSize))
      return nullptr;
  } else if (!partial && parser.parseKeyword("replicated", ", 'partial', 'tokens' or 'dim'")) {
    return nullptr;
  }
  if (parser.parseGreater())
    return nullptr;
  return get(parser.getContext(), partial, tokenShares, dim, parts);
}

void ShardingAttr::print(AsmPrinter &printer) const {
  printer << "<" << stringifyAxis(Axis::Tensor);
  if (getPartial())
    printer << " partial";
  if (splitsTokens(*this))
    printer << " tokens / " << getTokenShares();
  else if (splitsDim(*this))
    printer << " dim " << getDim();
  else if (!getPartial())
    printer << " replicated";
  for (const IndexSet &part : getParts()) {
    printer << " [";
    llvm::interleaveComma(part.getIntervals(), printer, [&](Interval interval) {
      printer << interval.begin << ":" << interval.end;
    });
    printer << "]";
  }
  printer << ">";
}
