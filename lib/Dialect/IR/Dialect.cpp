#include "Keywords.h"

#include "graft/Dialect/Copies.h"
#include "graft/Dialect/Objective.h"
#include "graft/Dialect/Ranks.h"
#include "graft/Dialect/Sharding.h"
#include "graft/Support/Formats.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace graft;

#include "graft/Dialect/Dialect.cpp.inc"
#include "graft/Dialect/Enums.cpp.inc"
#include "graft/Dialect/Interfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "graft/Dialect/Attributes.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "graft/Dialect/Types.cpp.inc"

static ParseResult parseAxis(OpAsmParser &parser, IntegerAttr &attribute) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<StringRef> factors;
  do {
    if (parser.parseKeyword(&factors.emplace_back()))
      return failure();
  } while (succeeded(parser.parseOptionalStar()));
  std::string name = llvm::join(factors, "*");
  std::optional<Axis> axis = symbolizeAxis(name);
  if (!axis)
    return parser.emitError(loc) << "'" << name << "' is not an axis of the mesh";
  attribute = parser.getBuilder().getI32IntegerAttr(static_cast<int32_t>(*axis));
  return success();
}

static void printAxis(OpAsmPrinter &printer, StartOp start, IntegerAttr) {
  printer << stringifyAxis(start.getAxis());
}

static ParseResult parseNormalizer(OpAsmParser &parser, IntegerAttr &attribute) {
  Normalizer normalizer{};
  if (parseOneOf(parser, kNormalizers, normalizer))
    return failure();
  attribute = parser.getBuilder().getI32IntegerAttr(static_cast<int32_t>(normalizer));
  return success();
}

static void printNormalizer(OpAsmPrinter &printer, MetricOp metric, IntegerAttr) {
  printer << nameOf(metric.getNormalizer());
}

#define GET_OP_CLASSES
#include "graft/Dialect/Ops.cpp.inc"

namespace {

/// Shardings and extents are long and repeat in many types, so they are printed once, under a name.
struct EncodingAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &name) const override {
    auto sharding = dyn_cast<ShardingAttr>(attribute);
    if (auto extent = dyn_cast<ExtentAttr>(attribute))
      name << (extent.getTile() != 0 ? "tile" : nameOf(extent.getKind()));
    else if (splitsTokens(sharding))
      name << "tokens";
    else if (splitsDim(sharding))
      name << (isPartial(sharding) ? "partial_split" : "split");
    else if (isPartial(sharding))
      name << "partial";
    else
      return AliasResult::NoAlias;
    return AliasResult::FinalAlias;
  }
};

} // namespace

/// It is in this file because the type ids are.
[[gnu::constructor]] static void announceCopyOfDialect() {
  if (graftNoteCopyOfDialect != nullptr)
    graftNoteCopyOfDialect();
}

void GraftDialect::initialize() {
  addInterfaces<EncodingAliases>();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "graft/Dialect/Attributes.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "graft/Dialect/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "graft/Dialect/Ops.cpp.inc"
      >();
}

Operation *GraftDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                             Location loc) {
  auto elements = dyn_cast<DenseElementsAttr>(value);
  if (!elements || elements.getType() != type || !elements.getElementType().isF32())
    return nullptr;
  return ConstantOp::create(builder, loc, elements);
}

LogicalResult GraftDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringAttr name = attribute.getName();
  if (name == OffsetsAttrHelper::getNameStr()) {
    auto offsets = dyn_cast<DenseI64ArrayAttr>(attribute.getValue());
    if (!offsets || offsets.size() != op->getNumResults())
      return op->emitOpError() << "needs an i64 in " << name << " for each result";
    return success();
  }

  if (name == kMeshAttr) {
    if (!isa<ModuleOp>(op) || !isa<MeshAttr>(attribute.getValue()))
      return op->emitOpError() << "has " << name << ", which must be a #graft.mesh on a module";
    return success();
  }
  if (name == kObjectiveAttr) {
    if (!isa<ModuleOp>(op) || !isa<ObjectiveAttr>(attribute.getValue()))
      return op->emitOpError() << "has " << name
                               << ", which must be a #graft.objective on a module";
    return success();
  }
  if (name == kShardingAttr) {
    if (!isa<ShardingAttr>(attribute.getValue()))
      return op->emitOpError() << "needs " << name << " to be a #graft.sharding";
    return success();
  }

  const StringRef integers[] = {VocabularyAttrHelper::getNameStr(),
                                MaxPositionsAttrHelper::getNameStr(),
                                TokenCapacityAttrHelper::getNameStr(),
                                StateBytesAttrHelper::getNameStr(),
                                ActivationBytesAttrHelper::getNameStr(),
                                OffsetAttrHelper::getNameStr(),
                                OffloadedWeightBytesAttrHelper::getNameStr(),
                                OffloadedActivationBytesAttrHelper::getNameStr()};
  auto isIndexAlong = [&](const MeshAxis &axis) { return name == StringRef(axis.indexAttribute); };
  if (!llvm::is_contained(integers, name.getValue()) && llvm::none_of(kMeshAxes, isIndexAlong))
    return op->emitOpError() << "has the unknown attribute " << name;
  auto integer = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!integer || !integer.getType().isSignlessInteger(64) || integer.getInt() < 0)
    return op->emitOpError() << "needs " << name << " to be an i64 that is not negative";
  return success();
}

LogicalResult QuantizedType::verify(function_ref<InFlightDiagnostic()> emitError, QuantizedFormat,
                                    int64_t block, int64_t nested) {
  if (block < 1 || block > 4096 || !llvm::isPowerOf2_64(block))
    return emitError() << "the block must be a power of two up to 4096, not " << block;
  if (nested != 0 && nested != 256)
    return emitError() << "nested blocks have 256 scales, not " << nested;
  return success();
}

int64_t QuantizedType::countBytes(int64_t elements) const {
  const Format &format = *findFormat(stringifyQuantizedFormat(getFormat()));
  return PackedLayout(format, elements, getBlock(), getNested()).bytes;
}
