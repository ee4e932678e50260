// Sums and extremes over loops. Sums of products become matmuls, or the two halves of attention.

#ifndef GRAFT_LIB_CONVERSION_IMPORT_REDUCTIONS_H
#define GRAFT_LIB_CONVERSION_IMPORT_REDUCTIONS_H

#include "Graph.h"

namespace graft::importing {

/// Thrown where scores are reduced over what was taken for their queries.
struct KeysAreQueries {};

/// Reduces `element` along `loops` by the op of `arith` that is `combiner`.
Element reduceElement(Graph &graph, mlir::Operation *combiner, const Element &element,
                      llvm::ArrayRef<Label> loops, const Space &space);

/// The sum along `loops` of `lhs * rhs`.
Element contractElements(Graph &graph, const Element &lhs, const Element &rhs,
                         llvm::ArrayRef<Label> loops, const Space &space);

Element softmaxElement(Graph &graph, const Element &element, Label label, const Space &space);

} // namespace graft::importing

#endif // GRAFT_LIB_CONVERSION_IMPORT_REDUCTIONS_H
