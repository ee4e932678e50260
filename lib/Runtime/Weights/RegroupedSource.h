// Quantized experts as one tensor, and as a tensor for each piece. Both have the same values.

#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_REGROUPEDSOURCE_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_REGROUPEDSOURCE_H

#include "PackedSource.h"

namespace graft::runtime {

/// The type of each of `count` equal pieces of `whole`. Where pieces would end inside a block, or
/// inside the blocks that share a nested scale, they have smaller ones, which repeat their scales.
TensorType getPieceType(const TensorType &whole, int64_t count);

/// It refers to `whole`.
std::unique_ptr<PackedSource> openPiece(PackedSource &whole, int64_t index, int64_t count);

/// Has one of the equal pieces open at a time. Reading throws `InputError` where those differ in a
/// scale that `type` has only once.
std::unique_ptr<PackedSource>
joinPacked(const TensorType &type, int64_t count,
           std::function<std::unique_ptr<PackedSource>(int64_t index)> open);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_REGROUPEDSOURCE_H
