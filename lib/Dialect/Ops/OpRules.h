// What the families of ops share. Each family's file has its ops' verifiers, folds, derivatives,
// sharding rules and costs.

#ifndef GRAFT_LIB_DIALECT_OPS_OPRULES_H
#define GRAFT_LIB_DIALECT_OPS_OPRULES_H

#include "graft/Dialect/Adjoints.h"
#include "graft/Dialect/Builders.h"
#include "graft/Dialect/ShardingRule.h"

namespace graft {

inline int64_t featuresOf(mlir::Value value) { return shapeOf(value).back(); }

inline double countElements(mlir::Value value) {
  return static_cast<double>(countStaticElements(shapeOf(value)));
}

/// Of multiplying each token by each of these matrices.
Cost countMatmuls(mlir::ValueRange matrices);
/// Of lhsᵀ · rhs, summed over the tokens.
Cost countWeightGrad(mlir::Value lhs, mlir::Value rhs);

// Verifiers check what ODS cannot state.

/// An absent `value` passes.
mlir::LogicalResult verifyShape(mlir::Operation *op, llvm::StringRef name, mlir::Value value,
                                llvm::ArrayRef<int64_t> expected);
mlir::LogicalResult verifyStaticDim(mlir::Operation *op, mlir::Value value, int64_t dim);

/// `wrt` must pick from `candidates` in order, and `gradients` must have the types of the picks,
/// or with an `element` their shapes and that element type.
mlir::LogicalResult verifyGradients(mlir::Operation *op, mlir::ArrayAttr wrt,
                                    mlir::ValueRange gradients,
                                    llvm::ArrayRef<NamedValue> candidates, mlir::Type element = {});

/// `slot` must be an f32 state of this shape.
mlir::LogicalResult verifyAccumulation(mlir::Operation *op, mlir::FlatSymbolRefAttr slot,
                                       llvm::ArrayRef<int64_t> shape,
                                       mlir::SymbolTableCollection &symbolTable);

template <typename Op> mlir::LogicalResult verifyTablePart(Op op, mlir::Value table) {
  int64_t rows = shapeOf(table).front();
  int64_t entries = op.getEntries().value_or(rows);
  if (op.getFirstIndex().value_or(0) > entries - rows)
    return op.emitOpError() << "has " << rows << " rows from " << op.getFirstIndex().value_or(0)
                            << " of a table of only " << entries << " entries";
  return mlir::success();
}

// A fold keeps every value exactly, but for the sign of a zero.

/// `source`, unless `op` also converts or broadcasts it.
inline mlir::OpFoldResult foldTo(mlir::Operation *op, mlir::Value source) {
  return source.getType() == op->getResult(0).getType() ? source : nullptr;
}

// A derivative rule is called only if some operand is wanted and some result has a gradient, and it
// builds nothing for the operands that are not wanted.

/// Builds an `Op` of the gradient's type, and adds it to the gradient of `operand` if that is
/// wanted.
template <typename Op, typename... Arguments>
void emit(Adjoints &adjoints, mlir::Value operand, Arguments... arguments) {
  if (adjoints.wants(operand))
    adjoints.add(operand, Op::create(adjoints.getBuilder(), Adjoints::getGradientType(operand),
                                     arguments...));
}

/// As `emit`, for an `operand` that may have been broadcast to the shape of `gradient`.
template <typename Op>
void emitBroadcast(Adjoints &adjoints, mlir::Value operand, mlir::Value gradient,
                   mlir::Value other) {
  if (!adjoints.wants(operand))
    return;
  mlir::Type type =
      tensorTypeOf(gradient).clone(Adjoints::getGradientType(operand).getElementType());
  adjoints.add(operand, Op::create(adjoints.getBuilder(), type, gradient, other));
}

/// The `wrt` of a gradient op, and the operands that it names.
struct Wanted {
  mlir::ArrayAttr names;
  llvm::SmallVector<mlir::Value> operands;
};
Wanted findWanted(Adjoints &adjoints, llvm::ArrayRef<NamedValue> candidates);

mlir::LogicalResult requireNoGradient(mlir::Operation *op, Adjoints &adjoints,
                                      mlir::ValueRange sideResults);

// A sharding rule numbers an op's tensors: the operands, and then the results.

/// A quantization block, and a whole number of vectors on any machine.
inline constexpr int64_t kFeatureGranularity = 64;

/// The first index that `rank` holds of `value`, if that is split along `dim`.
std::optional<int64_t> findFirstIndex(mlir::Value value, int64_t dim, int64_t rank);

void addIfPresent(llvm::SmallVectorImpl<unsigned> &tensors, mlir::OperandRange optional);
void addIfPresent(Factor &factor, mlir::OperandRange optional, int64_t dim);

/// For an op that treats each element alone.
void describeMap(ShardingRule &rule, llvm::ArrayRef<unsigned> multiplicands);

/// Adds the factor of a table's rows.
Factor &addVocabulary(ShardingRule &rule, unsigned table);

/// Tells `local` which rows of `table` its rank holds.
template <typename Op> void adaptTable(mlir::Operation *local, mlir::Value table, int64_t rank) {
  if (std::optional<int64_t> first = findFirstIndex(table, 0, rank)) {
    llvm::cast<Op>(local).setFirstIndex(first);
    llvm::cast<Op>(local).setEntries(shapeOf(table).front());
  }
}

} // namespace graft

#endif // GRAFT_LIB_DIALECT_OPS_OPRULES_H
