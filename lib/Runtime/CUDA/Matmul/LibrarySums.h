#ifndef GRAFT_LIB_RUNTIME_CUDA_MATMUL_LIBRARYSUMS_H
#define GRAFT_LIB_RUNTIME_CUDA_MATMUL_LIBRARYSUMS_H

#include "CUDA/KernelBuilder.h"
#include "Operands/Matmuls.h"

namespace graft::runtime::cuda {

/// Any `joint_matmul`, as cuBLASLt's matmuls. The launch needs at least one token.
Launch planLibrarySums(KernelBuilder &builder, const JointMatmulOperands &op);

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_MATMUL_LIBRARYSUMS_H
