// The dialect of TestOps.td, and a pass that matches Graft's ops.

#include "graft/Dialect/Adjoints.h"
#include "graft/Dialect/Ops.h"
#include "graft/Dialect/ShardingRule.h"

#include "mlir/IR/OpImplementation.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"

#include "TestDialect.h.inc"
#define GET_OP_CLASSES
#include "TestOps.h.inc"

#include "TestDialect.cpp.inc"
#define GET_OP_CLASSES
#include "TestOps.cpp.inc"

using namespace mlir;

void test::TestDialect::initialize() {
  addOperations<CostlessOp, ImpureOp, SilentOp, MixerOp, RegionOp, FaultyOp, BareOp>();
}

LogicalResult test::FaultyOp::differentiate(graft::Adjoints &adjoints) {
  Value gradient = getMistake() == "shape" ? getWeight() : adjoints.lookup(getResult());
  adjoints.add(getInput(), getMistake() == "null" ? nullptr : gradient);
  if (getMistake() != "forgets")
    adjoints.addZero(getWeight());
  return failure(getMistake() == "fails");
}

void test::FaultyOp::describeSharding(graft::ShardingRule &rule) {
  rule.addFactor({{getMistake() == "tensor" ? 3U : 0U, 1}, {1, getMistake() == "dim"}, {2, 1}});
  rule.multiplicands = {getMistake() == "operand" ? 2U : 0U};
}

namespace {

struct DescribePass : PassWrapper<DescribePass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(DescribePass)

  StringRef getArgument() const override { return "test-describe"; }

  void runOnOperation() override {
    int parameters = 0, states = 0;
    getOperation().walk([&](graft::ParameterOp) { ++parameters; });
    getOperation().walk([&](graft::StateOp) { ++states; });
    llvm::errs() << parameters << " parameters, " << states << " states\n";
  }
};

} // namespace

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "test", "1",
          [](DialectRegistry *registry) { registry->insert<test::TestDialect>(); }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "test", "1", [] { PassRegistration<DescribePass>(); }};
}
