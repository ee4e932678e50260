#include "SlotAttributes.h"

#include "graft/Dialect/Ranks.h"
#include "graft/Dialect/Sharding.h"

using namespace mlir;

namespace graft::lowering {

static void describePacking(RankedTensorType type, NamedAttrList &attributes) {
  auto packed = dyn_cast<QuantizedType>(type.getElementType());
  if (!packed)
    return;
  Builder builder(type.getContext());
  attributes.set("graft.shape", builder.getDenseI64ArrayAttr(type.getShape()));
  attributes.set("graft.format",
                 builder.getStringAttr(stringifyQuantizedFormat(packed.getFormat())));
  attributes.set("graft.block", builder.getI64IntegerAttr(packed.getBlock()));
  attributes.set("graft.nested", builder.getI64IntegerAttr(packed.getNested()));
}

static void describePart(ParameterOp parameter, NamedAttrList &attributes) {
  Builder builder(parameter);
  if (parameter.getGathered())
    attributes.set("graft.gathered_shape",
                   builder.getDenseI64ArrayAttr(parameter.getGatheredType().getShape()));
  const ShardingAttr split = shardingOf(parameter.getWholeType());
  if (!splitsDim(split))
    return;
  const int64_t rank = getPosition(parameter->getParentOfType<ModuleOp>())[Axis::Tensor];
  SmallVector<int64_t> bounds;
  for (const Interval &interval : getParts(split)[rank].getIntervals())
    bounds.append({interval.begin, interval.end});
  attributes.set("graft.split_dim", builder.getI64IntegerAttr(split.getDim()));
  attributes.set("graft.intervals", builder.getDenseI64ArrayAttr(bounds));
}

DictionaryAttr describeSlot(Operation *declaration) {
  NamedAttrList attributes;
  attributes.set("graft.slot", SymbolTable::getSymbolName(declaration));
  if (auto parameter = dyn_cast<ParameterOp>(declaration)) {
    if (parameter.getKeysAttr())
      attributes.set("graft.keys", parameter.getKeysAttr());
    if (parameter.getTransposed())
      attributes.set("graft.transposed", parameter.getTransposedAttr());
    describePacking(parameter.getGatheredType(), attributes);
    describePart(parameter, attributes);
  }
  return attributes.getDictionary(declaration->getContext());
}

} // namespace graft::lowering
