// Stands in for the back end's file of this name, and passes its instructions to `MatrixUnit.h`.

#ifndef GRAFT_TEST_RUNTIME_CPU_STANDINS_AMX_INSTRUCTIONS_H
#define GRAFT_TEST_RUNTIME_CPU_STANDINS_AMX_INSTRUCTIONS_H

#include "MatrixUnit.h"

namespace graft::runtime::cpu::amx {

template <typename Configuration> void configureRegisters(const Configuration &configuration) {
  emulated::configureTiles(&configuration);
}

inline void releaseRegisters() { emulated::releaseTiles(); }

template <int Register> void clearRegister() { emulated::clearTile(Register); }

template <int Register> void loadRegister(const void *source, int64_t strideBytes) {
  emulated::loadTile(Register, source, strideBytes);
}

template <int Register> void streamRegister(const void *source, int64_t strideBytes) {
  emulated::loadTile(Register, source, strideBytes);
}

template <int Register> void storeRegister(void *target, int64_t strideBytes) {
  emulated::storeTile(Register, target, strideBytes);
}

template <int Sums, int Lhs, int Rhs> void addRegisterMatmul() {
  static_assert(Sums != Lhs && Sums != Rhs && Lhs != Rhs, "tdpbf16ps takes three registers");
  emulated::multiplyTiles(Sums, Lhs, Rhs);
}

} // namespace graft::runtime::cpu::amx

#endif // GRAFT_TEST_RUNTIME_CPU_STANDINS_AMX_INSTRUCTIONS_H
