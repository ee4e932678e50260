// A function for each instruction. It reads the operands, reserves workspace, and returns what to
// run. The dialect's ODS files give the mathematics.

#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_H

#include "KernelBuilder.h"

namespace graft::runtime::cuda {

#define GRAFT_KERNEL(Op, name) Launch build##Op(KernelBuilder &builder);
#include "Operands/Generated/Kernels.inc"
#undef GRAFT_KERNEL

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_H
