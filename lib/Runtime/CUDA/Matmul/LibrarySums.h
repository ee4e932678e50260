#ifndef GRAFT_LIB_RUNTIME_CUDA_MATMUL_LIBRARYSUMS_H
#define GRAFT_LIB_RUNTIME_CUDA_MATMUL_LIBRARYSUMS_H

#include "CUDA/KernelBuilder.h"
#include "Operands/Products.h"

namespace graft::runtime::cuda {

/// Any `joint_product`, as cuBLASLt's products. The launch needs at least one token.
Launch planLibrarySums(KernelBuilder &builder, const JointProductOperands &op);

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_MATMUL_LIBRARYSUMS_H
