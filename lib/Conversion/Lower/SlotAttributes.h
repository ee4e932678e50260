// What a lowered function says of an argument or result that stands for a slot.

#ifndef GRAFT_LIB_CONVERSION_LOWER_SLOTATTRIBUTES_H
#define GRAFT_LIB_CONVERSION_LOWER_SLOTATTRIBUTES_H

#include "mlir/IR/BuiltinAttributes.h"

namespace graft::lowering {

/// Its name. For a parameter, also where a checkpoint has it, what packed bytes stand for, and
/// which part of it the rank holds.
mlir::DictionaryAttr describeSlot(mlir::Operation *declaration);

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_SLOTATTRIBUTES_H
