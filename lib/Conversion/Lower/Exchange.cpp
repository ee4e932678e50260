// The loops are over a group's ranks `r`, and the elements `i` of the part that each gets.

#include "Exchange.h"

#include "Loops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;

namespace graft::lowering {

static func::FuncOp declareExchange(Operation *user, Type element) {
  const std::string name = (kExchangePrefix + (element.isF32() ? "f32" : "i8")).str();
  auto module = user->getParentOfType<ModuleOp>();
  if (auto declared = module.lookupSymbol<func::FuncOp>(name))
    return declared;
  auto builder = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  Type parts = RankedTensorType::get({ShapedType::kDynamic, ShapedType::kDynamic}, element);
  Type groups = RankedTensorType::get({ShapedType::kDynamic}, builder.getI32Type());
  auto function =
      func::FuncOp::create(builder, name, builder.getFunctionType({parts, groups}, parts));
  function.setPrivate();
  return function;
}

/// `[elements]`, or `[?]`.
static Shape getFlatShape(RankedTensorType type) {
  return {type.hasStaticShape() ? type.getNumElements() : ShapedType::kDynamic};
}

namespace {

/// Each collective on flat tensors. A dynamic dim of `parts` is as long as one rank's part.
class Exchanger {
public:
  Exchanger(ImplicitLocOpBuilder &builder, const ProcessGroups &groups, const Scalar &partLength)
      : builder(builder), groups(groups), parts(builder, partLength),
        shape{groups.size, ShapedType::kDynamic} {}

  Value allToAll(Value flat) { return join(exchange(parts.regroup(flat, shape))); }
  Value reduceScatter(Value flat) {
    return parts.sum("i", {exchange(parts.regroup(flat, shape)), "ri"});
  }
  Value allGather(Value part) {
    return join(exchange(parts.map(tensorTypeOf(part).clone(shape), "ri", Input{part, "i"},
                                   [](const Point &at) { return at[0]; })));
  }
  Value allReduce(Value flat) {
    Loops exact(builder, lengthOf(builder, flat));
    Loops padded(builder, parts.countTokens() * groups.size);
    Value terms = exact.place(flat, padded.fill(tensorTypeOf(flat), 0));
    return exact.crop(allGather(reduceScatter(terms)), shapeOf(flat));
  }

private:
  Value join(Value rows) { return parts.regroup(rows, ShapedType::kDynamic); }

  Value exchange(Value rows) {
    const Value operands[] = {
        parts.castShape(rows, {ShapedType::kDynamic, ShapedType::kDynamic}),
        parts.castShape(parts.constant(builder.getI32TensorAttr(groups.numbers)),
                        ShapedType::kDynamic)};
    auto function = declareExchange(rows.getDefiningOp(), elementTypeOf(rows));
    return parts.castShape(func::CallOp::create(builder, function, operands).getResult(0), shape);
  }

  ImplicitLocOpBuilder &builder;
  const ProcessGroups &groups;
  Loops parts;
  Shape shape;
};

} // namespace

static Value exchangeFlat(ImplicitLocOpBuilder &builder, Collective kind,
                          const ProcessGroups &groups, Value flat) {
  const Scalar length = lengthOf(builder, flat);
  if (kind == Collective::AllGather)
    return Exchanger(builder, groups, length).allGather(flat);
  Exchanger exchanger(builder, groups, divideRoundingUp(length, groups.size));
  if (kind == Collective::ReduceScatter)
    return exchanger.reduceScatter(flat);
  return kind == Collective::AllReduce ? exchanger.allReduce(flat) : exchanger.allToAll(flat);
}

Value buildByExchange(ImplicitLocOpBuilder &builder, Collective kind, const ProcessGroups &groups,
                      Value input, RankedTensorType resultType) {
  Value flat;
  Loops elements(builder, [&] { return lengthOf(builder, flat); });
  flat = elements.regroup(input, getFlatShape(tensorTypeOf(input)));
  flat = elements.castShape(flat, ShapedType::kDynamic);
  // Upstream's lowering of `mpi` knows no narrower float.
  if (isa<FloatType>(elementTypeOf(flat)))
    flat = elements.convert(flat, builder.getF32Type());

  flat = exchangeFlat(builder, kind, groups, flat);
  int64_t fixed = 1;
  for (int64_t extent : resultType.getShape())
    fixed *= ShapedType::isDynamic(extent) ? 1 : extent;
  Loops result(builder, [&] { return lengthOf(builder, flat) / fixed; });
  Value shaped =
      result.regroup(result.castShape(flat, getFlatShape(resultType)), resultType.getShape());
  return result.convert(shaped, resultType.getElementType());
}

} // namespace graft::lowering
