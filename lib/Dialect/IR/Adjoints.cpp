#include "graft/Dialect/Adjoints.h"

#include "graft/Dialect/Builders.h"

using namespace mlir;
using namespace graft;

RankedTensorType Adjoints::getGradientType(Value value) {
  RankedTensorType type = tensorTypeOf(value);
  return hasTokenDim(type) ? type : type.clone(Float32Type::get(value.getContext()));
}

void Adjoints::add(Value value, Value gradient) {
  if (!wants(value))
    return;
  RankedTensorType type = getGradientType(value);
  if (shapeOf(gradient) != type.getShape())
    gradient = SumOp::create(builder, type, gradient);
  gradient = buildCast(builder, gradient, type.getElementType());

  Value &total = gradients[value];
  total = total ? AddOp::create(builder, type, total, gradient) : gradient;
}
