// Dropout's masks, bit for bit those of the runtime.

#ifndef GRAFT_LIB_CONVERSION_LOWER_MASKS_H
#define GRAFT_LIB_CONVERSION_LOWER_MASKS_H

#include "Frame.h"

#include "graft/Support/Random.h"

namespace graft::lowering {

/// The i64 key of each part of each token: a head, or a run of its features. The token's loop is
/// `t`, the first of `dims`, and `partOf` gives the part's number in the whole tensor.
mlir::Value getMaskKeys(Frame &frame, mlir::Value rows, int64_t site, llvm::ArrayRef<int64_t> shape,
                        llvm::StringRef dims, Formula partOf);

/// What dropout multiplies element `index` of a part by.
Scalar getMaskFactor(DropoutRate rate, const Scalar &key, const Scalar &index);

} // namespace graft::lowering

#endif // GRAFT_LIB_CONVERSION_LOWER_MASKS_H
