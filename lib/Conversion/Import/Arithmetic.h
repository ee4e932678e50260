// The ops of `arith` and `math`, on elements.

#ifndef GRAFT_LIB_CONVERSION_IMPORT_ARITHMETIC_H
#define GRAFT_LIB_CONVERSION_IMPORT_ARITHMETIC_H

#include "Graph.h"

namespace graft::importing {

/// The result of `op` on `operands`. It stays known, a counter or a mask wherever it can.
Element applyArithmetic(Graph &graph, mlir::Operation *op, llvm::ArrayRef<Element> operands,
                        Roles roles);

Element multiplyElements(Graph &graph, const Element &lhs, const Element &rhs, Roles roles);
Element negateElement(Graph &graph, const Element &input, Roles roles);

} // namespace graft::importing

#endif // GRAFT_LIB_CONVERSION_IMPORT_ARITHMETIC_H
