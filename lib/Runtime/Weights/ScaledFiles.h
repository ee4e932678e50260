// Checkpoints that were released in MXFP4 or in block-scaled FP8, where each quantized weight is a
// tensor of codes and one of scales. docs/reference/quantization-formats.md specifies both.

#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_SCALEDFILES_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_SCALEDFILES_H

#include "PackedFiles.h"

namespace graft::runtime {

/// Replaces the two tensors of each such weight by one, with a `packing`. Throws `InputError` if
/// they do not fit each other.
void joinScaledWeights(StoredTensors &tensors);

/// For a `packing` with a `tile`: the scales of its blocks from `firstBlock` on.
void readTileScales(const StoredPacking &packing, int64_t firstBlock, std::span<float> scales);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_SCALEDFILES_H
