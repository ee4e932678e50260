// Packed weights, as the bytes of the runtime's buffers.

#ifndef GRAFT_LIB_CONVERSION_LOWER_WEIGHTS_H
#define GRAFT_LIB_CONVERSION_LOWER_WEIGHTS_H

#include "Loops.h"

namespace graft::lowering {

/// `tensor<Nxi8>` for a quantized tensor. Null unless its shape is static.
mlir::Type getPackedType(mlir::RankedTensorType type);

/// An op's operand, decoded if it is quantized, and rounded to `element`.
mlir::Value readWeight(Loops &loops, mlir::Value weight, mlir::Type element);

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_WEIGHTS_H
