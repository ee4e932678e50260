// Collectives among any group of processes, made of calls to one function: `@graft_all_to_all_T`.
// docs/guide/lowering.md documents it.

#ifndef GRAFT_LIB_CONVERSION_LOWER_EXCHANGE_H
#define GRAFT_LIB_CONVERSION_LOWER_EXCHANGE_H

#include "graft/Dialect/Ops.h"

namespace graft::lowering {

/// The element type follows it: `f32` or `i8`.
inline constexpr llvm::StringLiteral kExchangePrefix = "graft_all_to_all_";

/// The processes that take part in a collective together.
struct ProcessGroups {
  /// For each process, the number of its group.
  llvm::SmallVector<int32_t> numbers;
  /// The processes in each group that takes part.
  int64_t size;
};

/// A collective that splits and joins along dim 0. The tensors hold floats or bytes, and have at
/// most one dynamic dim. Sums are in fp32 and in the order of the ranks, as on the runtime's CPU
/// back end. It declares the function that it calls.
mlir::Value buildByExchange(mlir::ImplicitLocOpBuilder &builder, Collective kind,
                            const ProcessGroups &groups, mlir::Value input,
                            mlir::RankedTensorType resultType);

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_EXCHANGE_H
