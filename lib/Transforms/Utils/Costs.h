// Estimates that let passes compare choices.

#ifndef GRAFT_LIB_TRANSFORMS_UTILS_COSTS_H
#define GRAFT_LIB_TRANSFORMS_UTILS_COSTS_H

#include "mlir/IR/Operation.h"

namespace graft {

/// The length of a row, and of a micro-batch, that estimates assume.
inline constexpr double kTypicalTokens = 1024;

/// The floating-point operations of an op's matrix products, for each token. Zero for other ops.
double countFlopsPerToken(mlir::Operation *op);

/// The elements for each token. A static tensor's are spread over a typical micro-batch.
double countElementsPerToken(mlir::Value value);

/// Whether a matrix with these sides is as narrow as an adapter's.
constexpr bool isSkinny(int64_t narrow, int64_t wide) { return 4 * narrow <= wide; }

} // namespace graft

#endif // GRAFT_LIB_TRANSFORMS_UTILS_COSTS_H
