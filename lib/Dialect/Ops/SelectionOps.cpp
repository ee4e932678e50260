// The rules of the ops in SelectionOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

static LogicalResult verifySelection(Operation *op, Value all, Value labels, Value selected) {
  if (extentOf(all) != Extent() || extentOf(labels) != Extent() ||
      extentOf(selected) != Extent{ExtentKind::Selected})
    return op->emitOpError() << "goes between the extents tokens and selected, by all labels";
  return success();
}

LogicalResult SelectTokensOp::verify() {
  return verifySelection(*this, getInput(), getLabels(), getResult());
}

LogicalResult SpreadTokensOp::verify() {
  return verifySelection(*this, getResult(), getLabels(), getInput());
}

LogicalResult SelectTokensOp::differentiate(Adjoints &adjoints) {
  emit<SpreadTokensOp>(adjoints, getInput(), adjoints.lookup(getResult()), getLabels());
  return success();
}

LogicalResult SpreadTokensOp::differentiate(Adjoints &adjoints) {
  emit<SelectTokensOp>(adjoints, getInput(), adjoints.lookup(getResult()), getLabels());
  return success();
}

/// A token's place among the selected ones depends on all labels before it.
static void describeSelection(ShardingRule &rule) {
  describeMap(rule, {0});
  rule.mixesTokens = true;
}

void SelectTokensOp::describeSharding(ShardingRule &rule) { describeSelection(rule); }
void SpreadTokensOp::describeSharding(ShardingRule &rule) { describeSelection(rule); }
