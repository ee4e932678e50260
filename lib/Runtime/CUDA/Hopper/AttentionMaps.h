// Attention's tensors and tiles, as bulk copies take them.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_ATTENTIONMAPS_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_ATTENTIONMAPS_H

#include "CUDA/Attention/AttentionRows.h"
#include "Hopper/Tiles.h"

namespace graft::runtime::cuda::hopper {

/// An absent tensor gives a map that must not be used.
template <int BoxRows>
RowMap<BoxRows> mapHeads(const attention::Problem &problem, const attention::Heads &heads,
                         const Rows &rows) {
  if (heads.data == nullptr)
    return {};
  return mapRows<BoxRows>({heads.data, rows.tokens(), problem.headSize, heads.count});
}

/// From the tile's first token to the end of its row.
__device__ inline RowRange rowsOf(const attention::Tile &tile, int head) {
  const auto start = static_cast<int>(tile.rowStart);
  return {start + tile.first, start + tile.rowLength, head};
}

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_ATTENTIONMAPS_H
