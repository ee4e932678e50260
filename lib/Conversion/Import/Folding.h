// Arithmetic that builds no op: on known numbers, on masks, and on positions and token ids.

#ifndef GRAFT_LIB_CONVERSION_IMPORT_FOLDING_H
#define GRAFT_LIB_CONVERSION_IMPORT_FOLDING_H

#include "Graph.h"

namespace graft::importing {

/// Nothing if the result has to be computed in each step.
std::optional<Element> foldArithmetic(const Graph &graph, mlir::Operation *op,
                                      llvm::ArrayRef<Element> operands, Roles roles);

/// What a comparison gives if its left operand is less than the right one, equal or greater.
struct Outcomes {
  mlir::Attribute less, equal, greater;
};
Outcomes findOutcomes(mlir::Operation *comparison);

} // namespace graft::importing

#endif // GRAFT_LIB_CONVERSION_IMPORT_FOLDING_H
