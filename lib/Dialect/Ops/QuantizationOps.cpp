// The rules of the ops in QuantizationOps.td.

#include "OpRules.h"

#include "graft/Support/Formats.h"

using namespace mlir;
using namespace graft;

LogicalResult QuantizeOp::verify() {
  auto element = cast<QuantizedType>(elementTypeOf(getResult()));
  if (element.getNested() != 0 || element.getBlock() % kCodesPerWord != 0)
    return emitOpError() << "needs a block that is a multiple of " << kCodesPerWord
                         << ", and no nested scales";
  return success();
}

/// A part would have other blocks than the whole, and so other scales.
void QuantizeOp::describeSharding(ShardingRule &) {}

void DequantizeOp::describeSharding(ShardingRule &rule) {
  // Only a parameter can be had in parts, since it is cut as it is loaded.
  if (!getInput().getDefiningOp<QuantizeOp>())
    rule.addBroadcastFactors();
}
