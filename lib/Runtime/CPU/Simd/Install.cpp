#include "Simd/Vector.h"

namespace graft::runtime::cpu::GRAFT_ISA {

void install(Simd &table) {
  table.name = GRAFT_ISA_NAME;
  installAttention(table);
  installConversions(table);
  installElementwise(table);
  installPanels(table);
  installMatmul(table);
  installQuantization(table);
  installRows(table);
}

} // namespace graft::runtime::cpu::GRAFT_ISA
