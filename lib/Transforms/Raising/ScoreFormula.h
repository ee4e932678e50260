// What the ops between `scores` and their softmax do, in whatever order a model has written them.

#ifndef GRAFT_LIB_TRANSFORMS_RAISING_SCOREFORMULA_H
#define GRAFT_LIB_TRANSFORMS_RAISING_SCOREFORMULA_H

#include "graft/Dialect/Ops.h"

#include "llvm/Support/Error.h"

namespace graft {

/// In the terms of `attention`.
struct ScoreFormula {
  ScoresOp scores;
  double scale = 1;
  double softcap = 0;
  int64_t window = 0;
  /// Its multiple is the bias. Null if there is none.
  ByKeyOp keyTerm = nullptr;
  double keyTermFactor = 0;
};

/// The error completes "attention cannot be raised, since".
llvm::Expected<ScoreFormula> findScoreFormula(mlir::Value softmaxInput);

/// Looks through the ops that leave each query's keys along the last dim.
mlir::Value skipViewsOfScores(mlir::Value value);

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_RAISING_SCOREFORMULA_H
