#ifndef GRAFT_RUNTIME_CPU_BACKEND_H
#define GRAFT_RUNTIME_CPU_BACKEND_H

#include "graft/Runtime/Backend.h"

namespace graft::runtime::cpu {

struct Machine {
  /// Whether bf16 matmuls are faster than fp32 ones here. They run either way.
  bool hasBFloat16;
  /// `amx`, `avx512_bf16`, `avx512`, `avx2` or `baseline`: the CPU's best, unless `GRAFT_SIMD`
  /// names less.
  std::string_view simd;
  /// The cores that this process may use.
  int threads;
};

Machine describeMachine();

/// The ops that have a kernel, sorted.
std::vector<std::string_view> kernelNames();

/// `threads` must be positive.
std::unique_ptr<Backend> createBackend(int threads);

} // namespace graft::runtime::cpu

#endif // GRAFT_RUNTIME_CPU_BACKEND_H
