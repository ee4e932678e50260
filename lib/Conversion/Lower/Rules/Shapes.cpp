#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

static Value lowerConstant(Loops &loops, ConstantOp op) { return loops.constant(op.getValue()); }

static Value lowerReshape(Loops &loops, ReshapeOp op) {
  return loops.reshape(op.getInput(), shapeOf(op));
}

static Value lowerTranspose(Loops &loops, TransposeOp op) {
  const Input input = {op.getInput(), dimsOf(op.getType())};
  std::string dims;
  for (int64_t dim : op.getPermutation())
    dims += input.dims[dim];
  return loops.map(op.getType(), dims, input, [](const Point &at) { return at[0]; });
}

static Value lowerSlice(Loops &loops, SliceOp op) {
  Value part = loops.slice(op.getInput(), op.getDim(), op.getStart(), shapeOf(op)[op.getDim()]);
  return loops.convert(part, elementTypeOf(op));
}

static Value lowerPad(Loops &loops, PadOp op) {
  return loops.insert(op.getInput(), loops.fill(op.getType(), 0), op.getDim(), op.getStart());
}

static Value lowerConcat(Loops &loops, ConcatOp op) {
  Value whole = loops.fill(op.getType(), 0);
  int64_t start = 0;
  for (Value part : op.getInputs()) {
    whole = loops.insert(part, whole, op.getDim(), start);
    start += shapeOf(part)[op.getDim()];
  }
  return whole;
}

static Value lowerBroadcast(Loops &loops, BroadcastOp op) {
  return loops.elementwise(op.getType(), op->getOperands(), [](const Point &at) { return at[0]; });
}

/// Those of the loops over `input` that a reduction to `result` keeps.
static std::string keptDims(Value input, Value result) {
  std::string kept = broadcastTo(result, tensorTypeOf(input)).dims;
  llvm::erase(kept, '0');
  return kept;
}

/// In fp32, and in the shape of `result`.
static Value sumTo(Loops &loops, Value input, Value result) {
  Value sums = loops.sum(keptDims(input, result), {input, dimsOf(input.getType())});
  return loops.reshape(sums, shapeOf(result));
}

static Value lowerSum(Loops &loops, SumOp op) {
  return loops.convert(sumTo(loops, op.getInput(), op), elementTypeOf(op));
}

static Value lowerMean(Loops &loops, MeanOp op) {
  const int64_t count =
      countStaticElements(shapeOf(op.getInput())) / countStaticElements(shapeOf(op));
  return loops.elementwise(op.getType(), sumTo(loops, op.getInput(), op),
                           [&](const Point &at) { return at[0] / count; });
}

static Value lowerMax(Loops &loops, MaxOp op) {
  Value input = op.getInput();
  Value largest = loops.largest(keptDims(input, op), {input, dimsOf(input.getType())});
  return loops.convert(loops.reshape(largest, shapeOf(op)), elementTypeOf(op));
}

void addShapeRules(Rules &rules) {
  rules.add(lowerConstant);
  rules.add(lowerReshape);
  rules.add(lowerTranspose);
  rules.add(lowerSlice);
  rules.add(lowerPad);
  rules.add(lowerConcat);
  rules.add(lowerBroadcast);
  rules.add(lowerSum);
  rules.add(lowerMean);
  rules.add(lowerMax);
}

} // namespace graft::lowering
