// Questions about tensor types, which follow the dialect's rule for the token dim.

#ifndef GRAFT_DIALECT_SHAPES_H
#define GRAFT_DIALECT_SHAPES_H

#include "graft/Support/Extent.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Value.h"

#include <optional>

namespace graft {

using Shape = llvm::SmallVector<int64_t, 4>;

/// Whether this is a ranked tensor within the limits of `Layout.h`, with no empty dim, in which
/// only dim 0 may be dynamic, and whose encoding, if any, is a sharding or an extent that fits it.
bool hasValidShape(mlir::Type type);
bool hasTokenDim(mlir::Type type);
bool isFloatTensor(mlir::Type type);

/// `value` must be a ranked tensor.
inline mlir::RankedTensorType tensorTypeOf(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}
inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) { return tensorTypeOf(value).getShape(); }
inline mlir::Type elementTypeOf(mlir::Value value) { return tensorTypeOf(value).getElementType(); }

/// That of a type's token dim, with the shares that its sharding makes.
Extent extentOf(mlir::Type type);
inline Extent extentOf(mlir::Value value) { return extentOf(value.getType()); }
/// Keeps the sharding. A type without a token dim stays as it is.
mlir::Type withExtent(mlir::Type type, const Extent &extent);
inline mlir::Type withExtent(mlir::Type type, ExtentKind kind) {
  return withExtent(type, Extent{kind});
}

/// The product of the dims other than the token dim.
int64_t countStaticElements(llvm::ArrayRef<int64_t> shape);

/// NumPy's rule, under which the token dim goes only with itself or with 1.
std::optional<Shape> broadcastShapes(llvm::ArrayRef<int64_t> lhs, llvm::ArrayRef<int64_t> rhs);

/// The size of a tensor's buffer, aligned as buffers are.
int64_t getBufferBytes(mlir::RankedTensorType type, int64_t tokenCapacity);

} // namespace graft

#endif // GRAFT_DIALECT_SHAPES_H
