// How a block of a matmul uses the matrix unit's eight registers.

#ifndef GRAFT_LIB_RUNTIME_CPU_AMX_REGISTERS_H
#define GRAFT_LIB_RUNTIME_CPU_AMX_REGISTERS_H

#include "Amx/Instructions.h"
#include "Pairs/Halves.h"

namespace graft::runtime::cpu::GRAFT_ISA {

/// The first four hold a block's sums, row by row. Two each hold the factors.
inline constexpr int kLhs = 4, kRhs = 6;

void installPairMatmul(PairLoops &table);

/// Calls `body<row, column>()` for each register of sums in a block.
template <int Rows, int Columns, typename Body>
[[gnu::always_inline]] inline void forEachSum(Body body) {
  body.template operator()<0, 0>();
  if constexpr (Columns > 1)
    body.template operator()<0, 1>();
  if constexpr (Rows > 1)
    body.template operator()<1, 0>();
  if constexpr (Rows > 1 && Columns > 1)
    body.template operator()<1, 1>();
}

/// One step of a block's depth, with factors from `loadLhs<row>()` and `loadRhs<column>()`.
/// Registers are not renamed, so each is loaded as late as can be.
template <int Rows, int Columns, typename LoadLhs, typename LoadRhs>
[[gnu::always_inline]] inline void addStep(LoadLhs loadLhs, LoadRhs loadRhs) {
  forEachSum<Rows, Columns>([&]<int Row, int Column>() {
    if constexpr (Column == 0)
      loadLhs.template operator()<Row>();
    if constexpr (Row == 0)
      loadRhs.template operator()<Column>();
    addRegisterMatmul<2 * Row + Column, kLhs + Row, kRhs + Column>();
  });
}

} // namespace graft::runtime::cpu::GRAFT_ISA

#endif // GRAFT_LIB_RUNTIME_CPU_AMX_REGISTERS_H
