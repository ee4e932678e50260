#include "BlockNumbers.h"

#include "Utils/Blocks.h"
#include "Utils/StepModule.h"

using namespace mlir;
using namespace graft;
using func::FuncOp;

BlockNumbers::BlockNumbers(ModuleOp module) {
  int64_t block = 0;
  for (FuncOp function : module.getOps<FuncOp>()) {
    StringRef name = parseVirtualStageName(function.getName()).function;
    if (name != kForward && name != kEvaluate)
      continue;
    Blocks blocks = findBlocks(function);
    for (Operation &op : function.front()) {
      ofOp[&op] = block;
      for (Value operand : op.getOperands())
        if (auto read = operand.getDefiningOp<ReadOp>(); read && name == kForward)
          ofSlot[read.getSlotAttr()] = block;
      for (Value result : op.getResults())
        block += blocks.inputs.contains(result) || result == blocks.headInput ? 1 : 0;
    }
  }
}

int64_t BlockNumbers::lookUp(OpOperand &use) const {
  if (auto known = ofOp.find(use.getOwner()); known != ofOp.end())
    return known->second;
  return ofSlot.lookup(use.get().getDefiningOp<ReadOp>().getSlotAttr());
}
