// AVX-512's matmul of pairs.

#ifndef GRAFT_LIB_RUNTIME_CPU_VECTORPAIRS_FACTORS_H
#define GRAFT_LIB_RUNTIME_CPU_VECTORPAIRS_FACTORS_H

#include "Pairs/Halves.h"

namespace graft::runtime::cpu::GRAFT_ISA {

struct PairFactors {
  static Floats addProduct(Floats sums, Floats lhs, Floats rhs) {
    return _mm512_dpbf16_ps(sums, __builtin_bit_cast(__m512bh, lhs),
                            __builtin_bit_cast(__m512bh, rhs));
  }
};

} // namespace graft::runtime::cpu::GRAFT_ISA

#endif // GRAFT_LIB_RUNTIME_CPU_VECTORPAIRS_FACTORS_H
