// Tiles of weights, expanded into the panels that `PairLoops::multiplyStrip` reads.

#ifndef GRAFT_LIB_RUNTIME_CPU_MATMUL_PAIRTILE_H
#define GRAFT_LIB_RUNTIME_CPU_MATMUL_PAIRTILE_H

#include "PairLoops.h"
#include "PanelTile.h"

namespace graft::runtime::cpu {

/// The floats that `packPairs` needs for its `stage`.
int64_t pairStageElements(int64_t maxSteps, int64_t maxColumns);

/// The weights' terms, and `steps`, must start at multiples of `kBlockSide`.
void packPairs(const PairLoops &pairs, const StackedWeights &weights, Span steps, Span columns,
               float *panels, float *stage);

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_MATMUL_PAIRTILE_H
