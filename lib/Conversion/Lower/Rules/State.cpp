#include "Rules.h"

using namespace mlir;

namespace graft::lowering {

static Value lowerRead(Frame &frame, ReadOp op) { return frame.read(op.getSlotAttr()); }

static void lowerWrite(Frame &frame, WriteOp op) { frame.write(op.getSlotAttr(), op.getValue()); }

static void lowerClear(Frame &frame, ClearOp op) {
  frame.write(op.getSlotAttr(), frame.getLoops().fill(frame.typeOf(op.getSlotAttr()), 0));
}

static void addToSlot(Frame &frame, FlatSymbolRefAttr slot, Value term) {
  frame.write(slot, frame.getLoops().elementwise(frame.typeOf(slot), {frame.read(slot), term},
                                                 [](const Point &at) { return at[0] + at[1]; }));
}

static void lowerAccumulate(Frame &frame, AccumulateOp op) {
  addToSlot(frame, op.getSlotAttr(), op.getValue());
}

/// The state is not the matmul's initial value, which bufferization would overwrite. After CSE,
/// `@update` returns one tensor of zeros for many gradients, and they would share its buffer.
static void lowerAccumulateWeightGrad(Frame &frame, AccumulateWeightGradOp op) {
  addToSlot(frame, op.getSlotAttr(),
            frame.getLoops().product("oi", {op.getLhs(), "to"}, {op.getRhs(), "ti"}));
}

static void lowerAccumulateGroupedWeightGrad(Frame &frame, AccumulateGroupedWeightGradOp op) {
  addToSlot(frame, op.getSlotAttr(),
            sumGroupedProducts(frame.getLoops(), op.getLhs(), op.getRhs(), op.getOffsets()));
}

void addStateRules(Rules &rules) {
  rules.add(lowerRead);
  rules.add(lowerWrite);
  rules.add(lowerClear);
  rules.add(lowerAccumulate);
  rules.add(lowerAccumulateWeightGrad);
  rules.add(lowerAccumulateGroupedWeightGrad);
}

} // namespace graft::lowering
