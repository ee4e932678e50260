// The pass that inserts the op, and the entry point of `--load-dialect-plugin`.

#include "OwnOps.h"

#include "graft/Transforms/Phases.h"
#include "graft/Transforms/Statistics.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"

using namespace mlir;

namespace {

constexpr graft::Statistic kReplaced{"activations-replaced", "SiLU gates that now have a beta"};

/// It needs no earlier phase, and is refused once the module has gradients.
using BeforeAutodiff = graft::PhasedPass<0, graft::kPhases<graft::Phase::Differentiated>>;

struct SwigluPass : PassWrapper<SwigluPass, BeforeAutodiff> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SwigluPass)

  SwigluPass() = default;
  SwigluPass(const SwigluPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "own-swiglu"; }
  StringRef getDescription() const override { return "Gives each SiLU gate a steepness"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<own::OwnDialect>();
  }

  LogicalResult run(ModuleOp module) override {
    module.walk([&](graft::GatedOp gated) {
      if (gated.getFunction() != graft::Function::Silu)
        return;
      OpBuilder builder(gated);
      gated->replaceAllUsesWith(own::SwigluOp::create(builder, gated.getLoc(), gated.getType(),
                                                      gated.getGate(), gated.getUp(),
                                                      builder.getF64FloatAttr(beta)));
      gated.erase();
      graft::addToStatistic(getArgument(), kReplaced);
    });
    return success();
  }

  Option<double> beta{*this, "beta", llvm::cl::desc("The steepness; 1 is SiLU"), llvm::cl::init(1)};
};

} // namespace

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "own", "1", [](DialectRegistry *registry) {
            registry->insert<own::OwnDialect>();
            PassRegistration<SwigluPass>();
          }};
}
