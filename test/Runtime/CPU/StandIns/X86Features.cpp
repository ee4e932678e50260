// A processor with every instruction set that is emulated, among which `GRAFT_SIMD` chooses.

#include "X86Features.h"

namespace graft::runtime::cpu {

// The AVX2 loops are the real ones, which this machine may be unable to run.
bool hasAvx2() { return false; }
bool hasAvx512() { return true; }
bool enableAmx() { return true; }

} // namespace graft::runtime::cpu
