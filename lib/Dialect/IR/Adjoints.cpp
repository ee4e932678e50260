#include "graft/Dialect/Adjoints.h"

#include "graft/Dialect/Builders.h"
#include "graft/Dialect/ForeignOps.h"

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
  answered.insert(value);
  if (!gradient || !isFloatTensor(gradient.getType()) ||
      broadcastShapes(shapeOf(gradient), type.getShape()) != Shape(shapeOf(gradient))) {
    llvm::raw_string_ostream text(mistake = "gives ");
    (gradient ? text << gradient.getType() : text << "a null value")
        << " as the gradient of " << type;
    return;
  }
  if (shapeOf(gradient) != type.getShape())
    gradient = SumOp::create(builder, type, gradient);
  gradient = buildCast(builder, gradient, type.getElementType());

  Value &total = gradients[value];
  total = total ? AddOp::create(builder, type, total, gradient) : gradient;
}

LogicalResult Adjoints::differentiate(DifferentiableOpInterface op) {
  answered.clear();
  // Graft's own rules say why they fail.
  if (failed(op.differentiate(*this)))
    return isForeign(op) ? op.emitOpError() << "has a derivative rule that failed" : failure();
  if (!mistake.empty())
    return op.emitOpError() << "has a derivative rule that " << mistake;
  for (OpOperand &operand : op->getOpOperands())
    if (isForeign(op) && wants(operand.get()) && !answered.contains(operand.get()))
      return op.emitOpError() << "has a derivative rule that forgets operand "
                              << operand.getOperandNumber() << "; call add or addZero for it";
  return success();
}
