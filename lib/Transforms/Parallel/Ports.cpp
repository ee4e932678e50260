#include "Ports.h"

#include "graft/Dialect/Builders.h"
#include "graft/Dialect/Sharding.h"

using namespace mlir;
using namespace graft;

bool graft::isPackable(Value value) {
  return isFloatTensor(value.getType()) && hasTokenDim(value.getType()) &&
         extentOf(value.getType()).kind == ExtentKind::Tokens;
}

static Value buildResharded(ImplicitLocOpBuilder &builder, Value value, ShardingAttr sharding) {
  if (shardingOf(value) == sharding)
    return value;
  return ReshardOp::create(builder, withSharding(value.getType(), sharding), value);
}

/// The type of the part of `packed` that `value` takes.
static RankedTensorType getPieceType(RankedTensorType packed, Value value) {
  return packed.clone({ShapedType::kDynamic, countStaticElements(shapeOf(value))});
}

/// Values of any sharding can be split by tokens, and then no two ranks send the same.
RankedTensorType Ports::getPackedType(ArrayRef<Value> values) const {
  MLIRContext *context = values.front().getContext();
  Type element = elementTypeOf(values.front());
  int64_t width = 0;
  for (Value value : values) {
    width += countStaticElements(shapeOf(value));
    if (elementTypeOf(value) != element)
      element = Float32Type::get(context);
  }
  return withSharding(RankedTensorType::get({ShapedType::kDynamic, width}, element),
                      tensorRanks > 1 ? getTokenSharding(context, tensorRanks) : nullptr);
}

void Ports::receive(ImplicitLocOpBuilder &builder, ArrayRef<Value> values) {
  Block *body = builder.getBlock();
  if (values.size() == 1)
    copies.map(values[0], body->addArgument(values[0].getType(), values[0].getLoc()));
  if (values.size() <= 1)
    return;

  const RankedTensorType type = getPackedType(values);
  Value packed = body->addArgument(type, values[0].getLoc());
  int64_t start = 0;
  for (Value value : values) {
    builder.setLoc(value.getLoc());
    Value piece = SliceOp::create(builder, getPieceType(type, value), packed, /*dim=*/1, start);
    pieces[value] = piece;
    start += shapeOf(piece)[1];
    Value shaped = builder.createOrFold<ReshapeOp>(type.clone(shapeOf(value)), piece);
    copies.map(value, buildResharded(builder, buildCast(builder, shaped, elementTypeOf(value)),
                                     shardingOf(value)));
  }
  llvm::append_range(unpacking, llvm::make_pointer_range(*body));
}

Value Ports::send(ImplicitLocOpBuilder &builder, ArrayRef<Value> values) {
  if (values.size() <= 1)
    return values.empty() ? nullptr : copies.lookup(values[0]);

  const RankedTensorType type = getPackedType(values);
  SmallVector<Value> parts;
  for (Value value : values) {
    builder.setLoc(value.getLoc());
    Value part = pieces.lookup(value);
    if (!part)
      part = buildResharded(builder, copies.lookup(value), shardingOf(type));
    part = buildCast(builder, part, type.getElementType());
    const RankedTensorType flat = getPieceType(type, value);
    parts.push_back(part.getType() == flat ? part : ReshapeOp::create(builder, flat, part));
  }
  return ConcatOp::create(builder, type, parts, /*dim=*/1);
}

void Ports::eraseUnusedCopies() {
  while (!unpacking.empty())
    if (Operation *op = unpacking.pop_back_val(); op->use_empty())
      op->erase();
}
