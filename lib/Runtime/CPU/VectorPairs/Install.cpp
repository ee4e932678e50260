#include "Simd/Blocks.h"
#include "VectorPairs/Factors.h"

namespace graft::runtime::cpu::GRAFT_ISA {

void install(PairLoops &table) {
  table.tile = {.wholeDepth = kMaxSlices * kBlockSide,
                .cutDepth = 1600,
                .values = int64_t{1600} * 128,
                .minColumns = 128,
                .maxColumns = 384};
  table.expansionInTokens = 32;
  table.multiply = [](const TileMatmul &product) {
    multiplyRows<PairFactors, kBlockRows>(product, 0);
  };
  installPacking(table);
  installStrip(table);
}

} // namespace graft::runtime::cpu::GRAFT_ISA
