// The dialect with its types and attributes.

#ifndef GRAFT_DIALECT_DIALECT_H
#define GRAFT_DIALECT_DIALECT_H

#include "graft/Dialect/IndexSet.h"
#include "graft/Support/Extent.h"
#include "graft/Support/Mesh.h"
#include "graft/Support/Objective.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/Operation.h"

namespace graft {
// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks it up by this name.
llvm::hash_code hash_value(const Mesh &mesh);
} // namespace graft

#include "graft/Dialect/Dialect.h.inc"
#include "graft/Dialect/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "graft/Dialect/Attributes.h.inc"

#define GET_TYPEDEF_CLASSES
#include "graft/Dialect/Types.h.inc"

#endif // GRAFT_DIALECT_DIALECT_H
