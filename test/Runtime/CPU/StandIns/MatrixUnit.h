// AMX's eight registers, of which each thread has its own. Where the processor would fault, as on
// a register that is not configured, these abort with a message.

#ifndef GRAFT_TEST_RUNTIME_CPU_STANDINS_MATRIXUNIT_H
#define GRAFT_TEST_RUNTIME_CPU_STANDINS_MATRIXUNIT_H

#include <cstdint>

namespace graft::runtime::cpu::emulated {

/// `ldtilecfg`. Only registers of the full size are emulated.
void configureTiles(const void *configuration);
void releaseTiles();

void clearTile(int tile);
void loadTile(int tile, const void *source, int64_t strideBytes);
void storeTile(int tile, void *target, int64_t strideBytes);
/// `tdpbf16ps`
void multiplyTiles(int sums, int lhs, int rhs);

} // namespace graft::runtime::cpu::emulated

#endif // GRAFT_TEST_RUNTIME_CPU_STANDINS_MATRIXUNIT_H
