#include "Amx/Registers.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

/// The operand of `ldtilecfg`, with all eight registers at their full size.
struct alignas(64) Configuration {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t rowBytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

void acquire() {
  static constexpr Configuration kConfiguration;
  configureRegisters(kConfiguration);
}

} // namespace

void install(PairLoops &table) {
  table.isMatrixUnit = true;
  // A strip of this depth stays in the first-level cache.
  constexpr int64_t kDepth = 22 * kBlockSide;
  table.tile = {.wholeDepth = kDepth,
                .cutDepth = kDepth,
                .values = kDepth * 512,
                .minColumns = 512,
                .maxColumns = 512};
  table.expansionInTokens = 96;
  table.collidingBytes = 1024;
  table.depthAtOnce = kBlockSide;
  table.acquire = acquire;
  table.release = releaseRegisters;
  installPacking(table);
  installPairMatmul(table);
  installStrip(table);
}

} // namespace graft::runtime::cpu::GRAFT_ISA
