#ifndef GRAFT_DIALECT_ADJOINTS_H
#define GRAFT_DIALECT_ADJOINTS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "llvm/ADT/DenseSet.h"

namespace graft {

class DifferentiableOpInterface;

/// The gradients of the loss so far, as derivative rules see them.
class Adjoints {
public:
  /// `activeValues` are those that depend on a trainable parameter. Both must outlive this.
  Adjoints(mlir::ImplicitLocOpBuilder &builder, const llvm::DenseSet<mlir::Value> &activeValues)
      : builder(builder), activeValues(activeValues) {}

  /// Builds in the backward pass, at the location of the op that is being differentiated.
  mlir::ImplicitLocOpBuilder &getBuilder() const { return builder; }

  /// False for a null value, so an absent operand needs no other check.
  bool wants(mlir::Value value) const { return activeValues.contains(value); }

  /// Null if the loss does not depend on `value`.
  mlir::Value lookup(mlir::Value value) const { return gradients.lookup(value); }

  /// Adds to the gradient of `value`, if that is wanted. `gradient` is first summed over the dims
  /// that `value` was broadcast along, and converted to `getGradientType(value)`.
  void add(mlir::Value value, mlir::Value gradient);

  /// Says that the op gives `value` no gradient, as a choice gives none to its condition.
  void addZero(mlir::Value value) { answered.insert(value); }

  /// Runs the op's rule. That of another dialect's op must `add` or `addZero` each wanted operand.
  mlir::LogicalResult differentiate(DifferentiableOpInterface op);

  /// An activation's own type. A static value's gradient sums over tokens, so it is fp32.
  static mlir::RankedTensorType getGradientType(mlir::Value value);

private:
  mlir::ImplicitLocOpBuilder &builder;
  const llvm::DenseSet<mlir::Value> &activeValues;
  llvm::DenseMap<mlir::Value, mlir::Value> gradients;
  /// What the running rule has done.
  llvm::SmallDenseSet<mlir::Value, 4> answered;
  std::string mistake;
};

} // namespace graft

#endif // GRAFT_DIALECT_ADJOINTS_H
