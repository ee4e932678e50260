// The order of passes. A module's phases are read from what it holds, so that they are right for
// IR that was printed and parsed, edited, or written by hand.

#ifndef GRAFT_TRANSFORMS_PHASES_H
#define GRAFT_TRANSFORMS_PHASES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

#include "graft/Transforms/Phases.h.inc"

namespace graft {

bool hasReached(mlir::ModuleOp module, Phase phase);

/// A bit for each phase.
using PhaseSet = uint32_t;

template <Phase... Members>
inline constexpr PhaseSet kPhases = (0U | ... | (1U << static_cast<uint32_t>(Members)));

/// Requires `module` to have reached all of `needs`, none of `before`, and no phase after the last
/// of `before`. A module without `@forward` is not asked to be differentiated. The error gives an
/// order that works.
mlir::LogicalResult verifyOrder(mlir::ModuleOp module, llvm::StringRef pass, PhaseSet needs,
                                PhaseSet before);

/// A pass that runs only in its place. `Graft_Pass` derives from it, and so may any other pass.
template <PhaseSet Needs, PhaseSet Before>
class PhasedPass : public mlir::OperationPass<mlir::ModuleOp> {
protected:
  using OperationPass::OperationPass;

  virtual mlir::LogicalResult run(mlir::ModuleOp module) = 0;

private:
  void runOnOperation() final {
    mlir::ModuleOp module = getOperation();
    if (failed(verifyOrder(module, getArgument(), Needs, Before)) || failed(run(module)))
      signalPassFailure();
  }
};

} // namespace graft

#endif // GRAFT_TRANSFORMS_PHASES_H
