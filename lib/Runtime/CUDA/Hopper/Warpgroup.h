// The instructions that four warps give together: `wgmma`, and the trading of registers.
//
// A matmul adds [64, 16] · [16, Columns] to sums of which each warp holds 16 rows. It runs in the
// background, and its registers and shared memory must be left alone until it has been waited for.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_WARPGROUP_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_WARPGROUP_H

#include "Hopper/Barriers.h"
#include "WarpMatrix.h"

namespace graft::runtime::cuda::hopper {

inline constexpr int kWarpRows = 16;
/// Of one instruction.
inline constexpr int kMatmulDepth = 16;

template <int Columns> using Sums = WarpMatrix<kWarpRows, Columns>;

/// Where a factor lies in shared memory, as the PTX manual's "matrix descriptor".
using Descriptor = uint64_t;

/// Which way the depth of a matmul runs through a factor's rows in shared memory.
enum class Depth : uint8_t { AlongRows, AcrossRows };

} // namespace graft::runtime::cuda::hopper

#ifndef __CUDACC__
#include "Emulation/Hopper/Warpgroup.h"
#else

// An instruction names each register of its sums, so these spell out the lists.
// clang-format off
#define GRAFT_TEN(tens) \
  ", %" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4" \
  ", %" #tens "5, %" #tens "6, %" #tens "7, %" #tens "8, %" #tens "9"
#define GRAFT_NAMES_30 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9" GRAFT_TEN(1) GRAFT_TEN(2)
#define GRAFT_NAMES_60 GRAFT_NAMES_30 GRAFT_TEN(3) GRAFT_TEN(4) GRAFT_TEN(5)
#define GRAFT_NAMES_120 GRAFT_NAMES_60 \
  GRAFT_TEN(6) GRAFT_TEN(7) GRAFT_TEN(8) GRAFT_TEN(9) GRAFT_TEN(10) GRAFT_TEN(11)
#define GRAFT_SHAPE_64 "m64n64k16.f32.bf16.bf16 {" GRAFT_NAMES_30 ", %30, %31}, "
#define GRAFT_SHAPE_128 "m64n128k16.f32.bf16.bf16 {" GRAFT_NAMES_60 ", %60, %61, %62, %63}, "
#define GRAFT_SHAPE_256 "m64n256k16.f32.bf16.bf16 {" GRAFT_NAMES_120 \
  ", %120, %121, %122, %123, %124, %125, %126, %127}, "

#define GRAFT_SUMS_8(j) \
  "+f"(sums.at[0][j]), "+f"(sums.at[0][(j) + 1]), "+f"(sums.at[1][j]), "+f"(sums.at[1][(j) + 1])
#define GRAFT_SUMS_32(j) \
  GRAFT_SUMS_8(j), GRAFT_SUMS_8((j) + 2), GRAFT_SUMS_8((j) + 4), GRAFT_SUMS_8((j) + 6)
#define GRAFT_SUMS_64 GRAFT_SUMS_32(0), GRAFT_SUMS_32(8)
#define GRAFT_SUMS_128 GRAFT_SUMS_64, GRAFT_SUMS_32(16), GRAFT_SUMS_32(24)
#define GRAFT_SUMS_256 GRAFT_SUMS_128, \
  GRAFT_SUMS_32(32), GRAFT_SUMS_32(40), GRAFT_SUMS_32(48), GRAFT_SUMS_32(56)

// The inputs are numbered after the sums: `adds`, the factors, and the right one's direction.
#define GRAFT_PRODUCT(columns, addsName, factorNames, directionNames, ...) \
  asm volatile("{\n.reg .pred adds;\nsetp.ne.b32 adds, " addsName ", 0;\n" \
               "wgmma.mma_async.sync.aligned." GRAFT_SHAPE_##columns \
               factorNames ", adds, 1, 1, " directionNames ";\n}" \
               : GRAFT_SUMS_##columns \
               : "r"(static_cast<int>(adds)), __VA_ARGS__, "l"(rhs), "n"(static_cast<int>(Rhs)))
// clang-format on

namespace graft::runtime::cuda::hopper {

/// sums = lhs · rhs, or unless `adds` is false, sums += lhs · rhs.
template <Depth Rhs, int Columns>
__device__ inline void startMatmul(Sums<Columns> &sums, Descriptor lhs, Descriptor rhs, bool adds) {
  if constexpr (Columns == 64)
    GRAFT_PRODUCT(64, "%32", "%33, %34", "0, %35", "l"(lhs));
  else if constexpr (Columns == 128)
    GRAFT_PRODUCT(128, "%64", "%65, %66", "0, %67", "l"(lhs));
  else
    GRAFT_PRODUCT(256, "%128", "%129, %130", "0, %131", "l"(lhs));
}

/// The same with a left factor in registers, laid out as for `multiplyAdd`.
template <Depth Rhs, int Columns>
__device__ inline void startMatmul(Sums<Columns> &sums, const uint32_t (&lhs)[4], Descriptor rhs,
                                   bool adds) {
  static_assert(Columns <= 128);
  if constexpr (Columns == 64)
    GRAFT_PRODUCT(64, "%32", "{%33, %34, %35, %36}, %37", "%38", "r"(lhs[0]), "r"(lhs[1]),
                  "r"(lhs[2]), "r"(lhs[3]));
  else
    GRAFT_PRODUCT(128, "%64", "{%65, %66, %67, %68}, %69", "%70", "r"(lhs[0]), "r"(lhs[1]),
                  "r"(lhs[2]), "r"(lhs[3]));
}

/// These enclose the matmuls that are waited for together.
__device__ inline void openBatch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void closeBatch() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the last `Left` batches.
template <int Left> __device__ inline void awaitBatches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Left) : "memory");
}

/// Keeps the compiler from moving what computes or uses a register past this point.
__device__ inline void pin(float &value) { asm volatile("" : "+f"(value)::"memory"); }
__device__ inline void pin(uint32_t &value) { asm volatile("" : "+r"(value)::"memory"); }

/// ptxas moves `awaitBatches` up to the last branch, above the arithmetic that should overlap the
/// batch. This is a branch that it cannot remove, and that is all but never taken.
__device__ inline void keepWaitBelow() {
  asm volatile("{\n.reg .pred stays;\n.reg .b32 time;\nagain:\nmov.u32 time, %%clock;\n"
               "setp.eq.u32 stays, time, %0;\n@stays bra.uni again;\n}" ::"n"(0)
               : "memory");
}

template <int Count> __device__ inline void lowerRegistersTo() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count> __device__ inline void raiseRegistersTo() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

} // namespace graft::runtime::cuda::hopper

#endif // __CUDACC__
#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_WARPGROUP_H
