// What an x86 processor offers. Other builds do not define these.

#ifndef GRAFT_LIB_RUNTIME_CPU_X86FEATURES_H
#define GRAFT_LIB_RUNTIME_CPU_X86FEATURES_H

namespace graft::runtime::cpu {

/// Each with the extensions that its loops are compiled for.
bool hasAvx2();
bool hasAvx512();

/// Whether this process may use AMX's bf16 matmuls. Linux keeps the unit's registers only for a
/// process that has asked for them, which this does.
bool enableAmx();

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_X86FEATURES_H
