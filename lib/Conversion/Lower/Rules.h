// How each op is lowered. A rule sees operands that are lowered already.

#ifndef GRAFT_LIB_CONVERSION_LOWER_RULES_H
#define GRAFT_LIB_CONVERSION_LOWER_RULES_H

#include "Frame.h"
#include "Types.h"

#include "graft/Dialect/Ops.h"

namespace graft::lowering {

using Results = llvm::SmallVector<mlir::Value, 2>;

class Rules {
public:
  using Rule = std::function<Results(Frame &, mlir::Operation *)>;

  /// `lower` takes the op's `Loops`, or the `Frame` if it needs more. It returns a value, `Results`
  /// or nothing.
  template <typename Result, typename Scope, typename Op> void add(Result (*lower)(Scope &, Op)) {
    rules[Op::getOperationName()] = [lower](Frame &frame, mlir::Operation *op) {
      if constexpr (std::is_same_v<Scope, Loops>) {
        return Results{lower(frame.getLoops(), llvm::cast<Op>(op))};
      } else if constexpr (std::is_void_v<Result>) {
        lower(frame, llvm::cast<Op>(op));
        return Results();
      } else {
        return Results{lower(frame, llvm::cast<Op>(op))};
      }
    };
  }

  /// Empty if there is none.
  Rule find(mlir::Operation *op) const { return rules.lookup(op->getName().getStringRef()); }

private:
  llvm::StringMap<Rule> rules;
};

void addAttentionRules(Rules &rules);
void addDropoutRules(Rules &rules);
void addElementwiseRules(Rules &rules);
void addExpertRules(Rules &rules);
void addLossRules(Rules &rules);
void addNormRules(Rules &rules);
void addMatmulRules(Rules &rules);
void addMemoryRules(Rules &rules);
void addMeshRules(Rules &rules);
void addOptimizerRules(Rules &rules);
void addRecurrentRules(Rules &rules);
void addRotaryRules(Rules &rules);
void addSelectionRules(Rules &rules);
void addShapeRules(Rules &rules);
void addStateRules(Rules &rules);

inline bool isGraftOp(mlir::Operation *op) {
  return llvm::isa_and_present<GraftDialect>(op->getDialect());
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

/// `load(index)` for an index below `count`, and 0 for one that is negative or another rank's.
inline Scalar loadIfHeld(const Scalar &index, int64_t count,
                         llvm::function_ref<Scalar(const Scalar &)> load) {
  const Scalar isAbove = 0 <= index;
  const Scalar isHeld = both(isAbove, index < count);
  return select(isHeld, load(select(isHeld, index, 0)), 0);
}

/// The logsumexp along the last dim is the sum of these, which would lose digits of a small loss.
struct LogSumExp {
  mlir::Value largest;
  mlir::Value logTotal;
};
LogSumExp getLogSumExp(Loops &loops, mlir::Value scores);

/// The result of a `grouped_weight_grad`.
mlir::Value sumGroupedProducts(Loops &loops, mlir::Value lhs, mlir::Value rhs, mlir::Value offsets);

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_RULES_H
