#include "Attributes.h"

#include "graft/Dialect/ForeignOps.h"

#include "mlir/IR/OpDefinition.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace graft;

static constexpr StringLiteral kSegmentSizes = "operandSegmentSizes";

Json graft::describeReal(double value) {
  if (std::isnan(value))
    return "nan";
  if (std::isinf(value))
    return value > 0 ? "inf" : "-inf";
  return value;
}

SmallVector<int32_t> graft::getOperandCounts(Operation *op) {
  SmallVector<int32_t> counts;
  if (!op->hasTrait<OpTrait::AttrSizedOperandSegments>())
    return counts;
  unsigned first = 0;
  for (int32_t count : op->getAttrOfType<DenseI32ArrayAttr>(kSegmentSizes).asArrayRef()) {
    auto types = op->getOperands().slice(first, count).getTypes();
    const auto rows = static_cast<int32_t>(llvm::count_if(types, llvm::IsaPred<RowsType>));
    if (rows == 0 || rows < count)
      counts.push_back(count - rows);
    first += count;
  }
  return counts;
}

static std::optional<Json> describeInteger(IntegerAttr integer) {
  const APInt value = integer.getValue();
  if (integer.getType().isUnsignedInteger())
    return value.tryZExtValue();
  return value.trySExtValue();
}

/// Nothing for a kind of attribute that programs do not have.
static std::optional<Json> describeValue(Attribute attribute) {
  return llvm::TypeSwitch<Attribute, std::optional<Json>>(attribute)
      .Case([](UnitAttr) { return true; })
      .Case([](BoolAttr flag) { return flag.getValue(); })
      .Case([](IntegerAttr integer) { return describeInteger(integer); })
      .Case([](FloatAttr real) { return describeReal(real.getValueAsDouble()); })
      .Case([](StringAttr text) { return text.getValue(); })
      .Case<DenseBoolArrayAttr, DenseI32ArrayAttr, DenseI64ArrayAttr>(
          [](auto list) { return JsonList::of(list.asArrayRef()).inOneLine(); })
      .Case<DenseF32ArrayAttr, DenseF64ArrayAttr>([](auto list) {
        return JsonList::of(llvm::map_range(list.asArrayRef(), describeReal)).inOneLine();
      })
      .Case([](ArrayAttr list) -> std::optional<Json> {
        JsonList values;
        for (Attribute element : list) {
          std::optional<Json> value = describeValue(element);
          if (!value)
            return std::nullopt;
          values.add(std::move(*value));
        }
        return values.inOneLine();
      })
      .Default([](Attribute) { return std::optional<Json>(); });
}

/// Without symbols, which have become operands, and module paths, which no kernel needs.
static NamedAttrList listOwnAttributes(Operation *op) {
  NamedAttrList inherent, kept;
  op->getName().populateInherentAttrs(op, inherent);
  for (NamedAttribute attribute : inherent) {
    const StringAttr name = attribute.getName();
    // An enum is stored as a plain integer, so only the attribute's name tells which enum it is.
    if (name == "function")
      kept.append(name, StringAttr::get(op->getContext(),
                                        stringifyFunction(
                                            cast<FunctionAttr>(attribute.getValue()).getValue())));
    else if (name != "module" && name != "modules" && name != "parameter" &&
             !isa<SymbolRefAttr>(attribute.getValue()))
      kept.append(attribute);
  }
  return kept;
}

/// With the properties that are not stored as attributes.
static NamedAttrList listForeignAttributes(Operation *op) {
  NamedAttrList attributes(dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()));
  for (StringAttr name : op->getName().getAttributeNames())
    if (Attribute value = op->getAttr(name))
      attributes.set(name, value);
  return attributes;
}

std::optional<JsonObject> graft::describeAttributes(Operation *op) {
  JsonObject attributes;
  for (NamedAttribute attribute :
       isForeign(op) ? listForeignAttributes(op) : listOwnAttributes(op)) {
    if (attribute.getName() == kSegmentSizes)
      continue;
    std::optional<Json> value = describeValue(attribute.getValue());
    if (!value) {
      op->emitOpError()
          << "has " << attribute.getName() << " = " << attribute.getValue()
          << ", but a program holds only numbers, booleans, strings and lists of them";
      return std::nullopt;
    }
    attributes.add(attribute.getName(), std::move(*value));
  }
  if (const SmallVector<int32_t> counts = getOperandCounts(op); hasSeveral(counts))
    attributes.add("operand_counts", JsonList::of(counts).inOneLine());
  return attributes;
}
