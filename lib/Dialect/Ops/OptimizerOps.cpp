// The rules of the ops in OptimizerOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

LogicalResult GlobalNormOp::verify() {
  if (getInputs().empty())
    return emitOpError() << "needs at least one input";
  return success();
}
