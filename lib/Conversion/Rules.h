// How each pure op is lowered. A rule sees operands that are lowered already.

#ifndef GRAFT_LIB_CONVERSION_RULES_H
#define GRAFT_LIB_CONVERSION_RULES_H

#include "Loops.h"

#include "graft/Dialect/Ops.h"

namespace graft::lowering {

using Results = llvm::SmallVector<mlir::Value, 2>;

class Rules {
public:
  using Rule = std::function<Results(Loops &, mlir::Operation *)>;

  /// `lower` returns a value, or `Results`.
  template <typename Result, typename Op> void add(Result (*lower)(Loops &, Op)) {
    rules[Op::getOperationName()] = [lower](Loops &loops, mlir::Operation *op) {
      return Results{lower(loops, llvm::cast<Op>(op))};
    };
  }

  /// Empty if there is none.
  Rule find(mlir::Operation *op) const { return rules.lookup(op->getName().getStringRef()); }

private:
  llvm::StringMap<Rule> rules;
};

void addAttentionRules(Rules &rules);
void addElementwiseRules(Rules &rules);
void addLossRules(Rules &rules);
void addNormRules(Rules &rules);
void addMatmulRules(Rules &rules);
void addShapeRules(Rules &rules);

/// An operand with one of Graft's own types is a cast of the tensor that stands for it.
inline mlir::Value loweredFormOf(mlir::Value operand) {
  auto cast = operand.getDefiningOp<mlir::UnrealizedConversionCastOp>();
  return cast ? cast.getInputs().front() : operand;
}

/// `cap * tanh(x / cap)`, or `x` for a cap of 0.
inline Scalar softCap(const Scalar &x, double cap) { return cap == 0 ? x : (x / cap).tanh() * cap; }

/// Its slope, from its result.
inline Scalar softCapSlope(const Scalar &capped, double cap) {
  if (cap == 0)
    return 1;
  const Scalar tangent = capped / cap;
  return 1 - tangent * tangent;
}

/// The logsumexp along the last dim is the sum of these, which would lose digits of a small loss.
struct LogSumExp {
  mlir::Value largest;
  mlir::Value logTotal;
};
LogSumExp getLogSumExp(Loops &loops, mlir::Value scores);

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_RULES_H
