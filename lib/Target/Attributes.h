// The attributes that an instruction's kernel is given.

#ifndef GRAFT_LIB_TARGET_ATTRIBUTES_H
#define GRAFT_LIB_TARGET_ATTRIBUTES_H

#include "Json.h"

#include "mlir/IR/Operation.h"

namespace graft {

/// A number, or else `"nan"`, `"inf"` or `"-inf"`.
Json describeReal(double value);

/// The length of each operand list but that of the rows. Empty unless the op has several operands
/// that are optional or variadic.
llvm::SmallVector<int32_t> getOperandCounts(mlir::Operation *op);

inline bool hasSeveral(llvm::ArrayRef<int32_t> counts) {
  return llvm::any_of(counts, [](int32_t count) { return count > 1; });
}

/// Nothing, after an error, if one of them is of a kind that programs do not have.
std::optional<JsonObject> describeAttributes(mlir::Operation *op);

} // namespace graft

#endif // GRAFT_LIB_TARGET_ATTRIBUTES_H
