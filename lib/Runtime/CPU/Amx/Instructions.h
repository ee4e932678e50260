// The matrix unit's instructions. test/Runtime/CPU/StandIns has a twin of this file.
//
// GCC's intrinsics for them take only literal numbers, and do not tell the compiler that they touch
// memory.

#ifndef GRAFT_LIB_RUNTIME_CPU_AMX_INSTRUCTIONS_H
#define GRAFT_LIB_RUNTIME_CPU_AMX_INSTRUCTIONS_H

#include "Pairs/Halves.h"

namespace graft::runtime::cpu::GRAFT_ISA {

template <typename Configuration> void configureRegisters(const Configuration &configuration) {
  asm volatile("ldtilecfg %0" ::"m"(configuration));
}

inline void releaseRegisters() { asm volatile("tilerelease"); }

/// The address sanitizer cannot see into assembly, so this reads both ends of each row for it.
inline void showToSanitizer([[maybe_unused]] const void *start, [[maybe_unused]] int64_t stride) {
#ifdef __has_feature
#if __has_feature(address_sanitizer)
  for (int64_t row = 0; row < kRegisterSide; ++row) {
    const volatile char *bytes = static_cast<const char *>(start) + row * stride;
    [[maybe_unused]] const char first = bytes[0], last = bytes[kRegisterRowBytes - 1];
  }
#endif
#endif
}

template <int Register> void clearRegister() { asm volatile("tilezero %%tmm%c0" ::"i"(Register)); }

template <int Register> void loadRegister(const void *source, int64_t strideBytes) {
  showToSanitizer(source, strideBytes);
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(source), "r"(strideBytes), "i"(Register)
               : "memory");
}

/// For memory that should not push other data out of the first-level cache.
template <int Register> void streamRegister(const void *source, int64_t strideBytes) {
  showToSanitizer(source, strideBytes);
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" ::"r"(source), "r"(strideBytes), "i"(Register)
               : "memory");
}

template <int Register> void storeRegister(void *target, int64_t strideBytes) {
  showToSanitizer(target, strideBytes);
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(target), "r"(strideBytes), "i"(Register)
               : "memory");
}

template <int Sums, int Lhs, int Rhs> void addRegisterMatmul() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Sums), "i"(Lhs), "i"(Rhs));
}

} // namespace graft::runtime::cpu::GRAFT_ISA

#endif // GRAFT_LIB_RUNTIME_CPU_AMX_INSTRUCTIONS_H
