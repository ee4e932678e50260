// The two tensor-core instructions in use, and a copy that feeds them. CUDA's own interface, WMMA,
// hides which lane holds which element, and a softmax in registers needs to know.
//
// Both work on 8 x 8 matrices, of which lane l holds a pair: row l / 4, columns 2 * (l % 4) and the
// next. A pair of bf16 is one register, with the first in the low half. All lanes must take part.

#ifndef GRAFT_LIB_RUNTIME_CUDA_TENSORCORE_H
#define GRAFT_LIB_RUNTIME_CUDA_TENSORCORE_H

#include "Device.h"

#ifndef __CUDACC__
#include "Emulation/TensorCore.h"
#else

namespace graft::runtime::cuda {

/// Reads four matrices from shared memory. Lane l gives the address, aligned to 16 bytes, of row
/// l % 8 of matrix l / 8.
template <bool Transposed>
__device__ inline void loadMatrices(uint32_t (&pairs)[4], const __nv_bfloat16 *row) {
  auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (Transposed)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address)
                 : "memory");
}

/// `__pipeline_memcpy_async` of 16 bytes, but with zeros and no read unless `exists`. That function
/// would take a branch for it.
__device__ inline void copyChunkOrZeros(void *shared, const void *source, bool exists) {
  auto address = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(source),
               "r"(exists ? 16 : 0)
               : "memory");
}

/// sums += lhs · rhsᵀ. The 16 x 8 sums are the pairs `upper` and `lower`. `lhs` is 16 x 16: upper
/// left, lower left, upper right, lower right. `rhs` is 8 x 16: left, right.
__device__ inline void multiplyAdd(float *upper, float *lower, const uint32_t *lhs,
                                   const uint32_t *rhs) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
               : "r"(lhs[0]), "r"(lhs[1]), "r"(lhs[2]), "r"(lhs[3]), "r"(rhs[0]), "r"(rhs[1]));
}

} // namespace graft::runtime::cuda

#endif // __CUDACC__
#endif // GRAFT_LIB_RUNTIME_CUDA_TENSORCORE_H
