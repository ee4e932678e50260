// Takes a function's values to elements.
//
// What depends on the token ids is imported in order, and its operands say which of its dims run
// along the sequence. The rest cannot say, since a mask of fixed size looks like any matrix. It is
// imported where it is used, for the roles that its dims have there.

#ifndef GRAFT_LIB_CONVERSION_IMPORT_IMPORTER_H
#define GRAFT_LIB_CONVERSION_IMPORT_IMPORTER_H

#include "Graph.h"

namespace graft::importing {

/// Which of a tensor's entries along one dim a nest of loops reads.
struct Index {
  /// `indices` go by this loop's counter. Without one, it is always their first.
  Label loop = kNone;
  Progression indices;
  /// They go by each token's id instead.
  bool isTokenId = false;
};

using Evaluate = llvm::function_ref<Element(mlir::Value)>;

class Importer {
public:
  /// `tokens` is an argument, whose last dim runs along the sequence.
  Importer(Graph &graph, mlir::BlockArgument tokens);

  /// Imports all that `result` needs. Throws `Refusal`.
  Element run(mlir::Value result);

  bool dependsOnTokens(mlir::Value value) const { return dependents.contains(value); }
  /// `roles` matter only if `value` does not depend on the tokens.
  Element get(mlir::Value value, Roles roles = {});
  /// `tensor` as the loops of `space` see it, with an index for each of its dims.
  Element gather(mlir::Value tensor, llvm::ArrayRef<Index> indices, const Space &space);
  /// An op with a scalar result, inside the loops of `space` or outside of any.
  Element importScalar(mlir::Operation *op, Evaluate evaluate, const Space &space);
  /// The roles of the two loops along which `op` meets tokens.
  Roles orient(mlir::Operation *op, Label first, Label second);

  Graph &graph;

private:
  Element import(mlir::Value value, Roles roles);
  Element importWithRoles(mlir::Value value, Roles roles);
  Element importConstant(mlir::Attribute value, Roles roles);

  llvm::DenseSet<mlir::Value> dependents;
  llvm::DenseMap<std::tuple<mlir::Value, int64_t, int64_t>, Element> imported;
  int depth = 0;
  /// Only the softmax tells the queries from the keys. If it disagrees with the guess, the import
  /// goes back to the last product of two tokens, and swaps them.
  mlir::Operation *lastScores = nullptr;
  llvm::DenseSet<mlir::Operation *> swapped;
};

/// Gives the sequence a loop of its own in the products of the function that takes `tokens`.
void splitJoinedLoops(mlir::BlockArgument tokens);

/// What `op` reshapes, before any other reshapes, which may undo each other. Null for other ops.
mlir::Value getReshaped(mlir::Operation *op);

/// The values that an op's results are computed from. Those that only give a size are left out.
llvm::SmallVector<mlir::Value> listSources(mlir::Operation *op);

/// A result of a structured op of `linalg`.
Element importLoopNest(Importer &importer, mlir::OpResult result, Roles roles);

/// Any other op on tensors. Nothing if it cannot pass `roles` on to its operands.
std::optional<Element> importTensorOp(Importer &importer, mlir::Operation *op, Roles roles);

/// Runs `import` at the op's location, and blames the op for a refusal that has none yet.
template <typename Import> auto atOp(Graph &graph, mlir::Operation *op, Import import) {
  const mlir::Location outer = graph.builder.getLoc();
  graph.builder.setLoc(op->getLoc());
  try {
    auto result = import();
    graph.builder.setLoc(outer);
    return result;
  } catch (Refusal &refusal) {
    graph.builder.setLoc(outer);
    refusal.op = refusal.op ? refusal.op : op;
    throw;
  }
}

} // namespace graft::importing

#endif // GRAFT_LIB_CONVERSION_IMPORT_IMPORTER_H
