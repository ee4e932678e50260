// Attention's name for the tiles of RowTiles.h.

#ifndef GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONROWS_H
#define GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONROWS_H

#include "AttentionProblem.h"
#include "Operands/RowTiles.h"

namespace graft::runtime::cuda::attention {

using Tile = RowTile;

template <int Size> __device__ inline Tile findTile(const DeviceRows &rows, int64_t slot) {
  return findRowTile<Size>(rows.offsets, rows.count, slot);
}

} // namespace graft::runtime::cuda::attention

#endif // GRAFT_LIB_RUNTIME_CUDA_ATTENTION_ATTENTIONROWS_H
