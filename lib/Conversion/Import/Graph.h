// The graph that is being built, and the ops that give elements a layout in it.

#ifndef GRAFT_LIB_CONVERSION_IMPORT_GRAPH_H
#define GRAFT_LIB_CONVERSION_IMPORT_GRAPH_H

#include "Element.h"
#include "Parameters.h"

namespace graft::importing {

class Graph {
public:
  Graph(GraphBuilder &layers, Parameters &parameters, int64_t vocabulary)
      : layers(layers), builder(layers.at("")), parameters(parameters), vocabulary(vocabulary) {}

  GraphBuilder &layers;
  mlir::ImplicitLocOpBuilder &builder;
  Parameters &parameters;
  const int64_t vocabulary;
  /// The longest sequence for which the graph is right.
  std::optional<int64_t> maxPositions;

  /// `size` is that of a dim along the sequence, and may be dynamic.
  void limitPositions(int64_t size);

  template <typename Op, typename... Arguments>
  mlir::Value create(llvm::ArrayRef<int64_t> shape, Arguments &&...arguments) {
    return builder.createOrFold<Op>(mlir::RankedTensorType::get(shape, builder.getF32Type()),
                                    std::forward<Arguments>(arguments)...);
  }
  mlir::Value reshape(mlir::Value value, llvm::ArrayRef<int64_t> shape);

  /// The same element as a `Computed`.
  Element compute(const Element &element);
  /// A value with these dims, of size 1 where the element does not vary. `order` has all of its
  /// labels, and starts with that of its tokens.
  mlir::Value arrange(const Element &element, llvm::ArrayRef<Label> order);
  /// Also repeats it to the sizes of `space`.
  mlir::Value expand(const Element &element, llvm::ArrayRef<Label> order, const Space &space);

  /// `count` of the indices along `label`.
  Element take(const Element &element, Label label, Progression indices, int64_t count);
  /// The parts, with their sizes along `label`, end to end.
  Element join(llvm::ArrayRef<Element> parts, llvm::ArrayRef<int64_t> sizes, Label label,
               Space space);
  /// Makes `label` the token dim, on which each token has its index's entry of `table`.
  Element lookUp(const Element &table, Label label, mlir::Value indices);
  /// Reads an element that knows of no tokens at their positions, along the dims with roles.
  Element assignRoles(const Element &element, Roles roles);
};

/// A layout for what varies along the labels of `elements` and `more`: that of one of them if it
/// has all, and otherwise with the tokens first and the keys last. They are all `Computed`.
Labels chooseOrder(llvm::ArrayRef<Element> elements, llvm::ArrayRef<Label> more, Roles roles);

inline Element computedIn(mlir::Value value, llvm::ArrayRef<Label> order, Roles roles) {
  const bool hasKeys = roles.key != kNone && llvm::is_contained(order, roles.key);
  return {Computed{value, hasKeys}, Labels(order)};
}

/// An element whose labels are the numbers of `value`'s own dims.
Element computedAs(mlir::Value value);

} // namespace graft::importing

#endif // GRAFT_LIB_CONVERSION_IMPORT_GRAPH_H
