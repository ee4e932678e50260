// Shorthands for building ops whose result types follow from their operands.

#ifndef GRAFT_DIALECT_BUILDERS_H
#define GRAFT_DIALECT_BUILDERS_H

#include "graft/Dialect/Ops.h"

namespace graft {

inline mlir::Value buildScalar(mlir::ImplicitLocOpBuilder &builder, double value) {
  auto type = mlir::RankedTensorType::get({}, builder.getF32Type());
  return ConstantOp::create(builder, mlir::DenseElementsAttr::get(type, static_cast<float>(value)));
}

/// `factor * input`, in the input's type.
inline mlir::Value buildScaled(mlir::ImplicitLocOpBuilder &builder, mlir::Value input,
                               double factor) {
  if (factor == 1)
    return input;
  mlir::Value scalar = buildScalar(builder, factor);
  return MulOp::create(builder, input.getType(), input, scalar);
}

/// `input` itself if it has that element type.
inline mlir::Value buildCast(mlir::ImplicitLocOpBuilder &builder, mlir::Value input,
                             mlir::Type element) {
  if (elementTypeOf(input) == element)
    return input;
  return CastOp::create(builder, tensorTypeOf(input).clone(element), input);
}

inline mlir::Value buildRead(mlir::ImplicitLocOpBuilder &builder, SlotOpInterface slot) {
  return ReadOp::create(builder, slot.getType(), mlir::SymbolTable::getSymbolName(slot).getValue());
}

inline mlir::Value buildZeros(mlir::ImplicitLocOpBuilder &builder, mlir::RankedTensorType type) {
  mlir::Value zero = buildScalar(builder, 0);
  return builder.createOrFold<BroadcastOp>(type, zero);
}

/// Starts a collective and waits for it at once. No `stages` means the whole axis.
inline mlir::ResultRange buildCollective(mlir::ImplicitLocOpBuilder &builder, Collective kind,
                                         Axis axis, mlir::ValueRange inputs,
                                         mlir::TypeRange outputs,
                                         mlir::DenseI64ArrayAttr stages = nullptr) {
  mlir::Value transfer =
      StartOp::create(builder, builder.getType<TransferType>(), kind, axis, inputs, stages);
  return WaitOp::create(builder, outputs, transfer).getOutputs();
}

/// The type of a matmul of `input` with a matrix.
inline mlir::RankedTensorType getMatmulType(mlir::Value input, int64_t features) {
  return tensorTypeOf(input).clone({mlir::ShapedType::kDynamic, features});
}

/// `input · weightᵀ`.
inline mlir::Value buildLinear(mlir::ImplicitLocOpBuilder &builder, mlir::Value input,
                               mlir::Value weight) {
  return LinearOp::create(builder, getMatmulType(input, shapeOf(weight)[0]), input, weight,
                          /*bias=*/nullptr, /*addend=*/nullptr, /*module=*/nullptr);
}

} // namespace graft

#endif // GRAFT_DIALECT_BUILDERS_H
