// The dialect, and the rules that Graft's passes ask its ops for.

#include "OwnOps.h"

#include "graft/Dialect/Adjoints.h"
#include "graft/Dialect/ShardingRule.h"

#include "mlir/IR/OpImplementation.h"

#include "OwnDialect.cpp.inc"

#define GET_OP_CLASSES
#include "OwnOps.cpp.inc"

using namespace own;

void OwnDialect::initialize() { addOperations<SwigluOp, SwigluGradOp>(); }

mlir::LogicalResult SwigluOp::differentiate(graft::Adjoints &adjoints) {
  auto both = SwigluGradOp::create(adjoints.getBuilder(), getGate().getType(), getUp().getType(),
                                   adjoints.lookup(getResult()), getGate(), getUp(), getBetaAttr());
  adjoints.add(getGate(), both.getGateGradient());
  adjoints.add(getUp(), both.getUpGradient());
  return mlir::success();
}

// A rule numbers an op's tensors: the operands, and then the results.

void SwigluOp::describeSharding(graft::ShardingRule &rule) {
  // Ranks may divide the features. Asking for that splits the linears on both sides too.
  rule.addFactor({{0, 1}, {1, 1}, {2, 1}}).preferredGranularity = 64;
  // It is linear in `up`, which may therefore be a partial sum.
  rule.multiplicands = {1};
}

void SwigluGradOp::describeSharding(graft::ShardingRule &rule) {
  rule.addBroadcastFactors();
  rule.multiplicands = {0};
}
