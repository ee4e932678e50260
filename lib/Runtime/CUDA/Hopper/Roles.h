// A Hopper kernel's block has three warpgroups. One thread of the first loads tiles ahead, and the
// other two groups compute, with nearly all of the registers. They meet at rings of tiles.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_ROLES_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_ROLES_H

#include "Hopper/Warpgroup.h"

namespace graft::runtime::cuda::hopper {

inline constexpr int kGroupWarps = 4;
inline constexpr int kGroupThreads = kGroupWarps * kWarpSize;
inline constexpr int kComputingWarps = 2 * kGroupWarps;
inline constexpr int kThreads = 3 * kGroupThreads;
/// The rows of sums that a warpgroup holds, and that a block does.
inline constexpr int kGroupRows = kGroupWarps * kWarpRows;
inline constexpr int kBlockRows = kComputingWarps * kWarpRows;

/// One of the computing warps.
struct Worker {
  int warp;

  __device__ int group() const { return warp / kGroupWarps; }
  __device__ int firstRow() const { return warp * kWarpRows; }
  __device__ int firstRowOfGroup() const { return group() * kGroupRows; }
};

/// Calls `load()` in one thread, and `compute(worker)` in the computing warps.
template <typename Load, typename Compute>
__device__ __forceinline__ void playRoles(const Load &load, const Compute &compute) {
  // The shuffle tells the compiler that all lanes agree, so it keeps addresses in uniform
  // registers.
  const int index = __shfl_sync(kAllLanes, warp(), 0);
  if (index < kGroupWarps) {
    lowerRegistersTo<40>();
    if (threadIdx.x == 0)
      load();
  } else {
    raiseRegistersTo<232>();
    compute(Worker{index - kGroupWarps});
  }
}

/// A persistent block's loading thread calls it for each tile of a result. It does nothing on a
/// GPU, and lets the host harness show that the conformance cases take every block round its loop.
__device__ inline void noteTile() {
#ifndef __CUDACC__
  emulation::countTile();
#endif
}

/// Where one thread stands in a ring.
template <int Stages> struct Cursor {
  int stage = 0;
  int parity = 0;

  __device__ void advance() {
    if (++stage == Stages) {
      stage = 0;
      parity ^= 1;
    }
  }
};

/// Stages in shared memory that are filled and emptied in turn. If several `Blocks` load for each
/// other, a stage is empty once all of them have released it.
template <typename Stage, int Stages, int Blocks = 1> class Ring {
public:
  struct Barriers {
    Barrier filled[Stages], emptied[Stages];

    __device__ void init() {
      for (int stage = 0; stage < Stages; ++stage) {
        initBarrier(filled[stage], 1);
        initBarrier(emptied[stage], Blocks * kComputingWarps);
      }
    }
  };

  __device__ Ring(Stage (&stages)[Stages], Barriers &barriers)
      : stages(stages), barriers(barriers) {}

  /// Waits for an empty stage, and has `load(stage, barrier)` start to copy `bytes` to it.
  template <typename Load> __device__ void fill(int bytes, const Load &load) {
    awaitPhase(barriers.emptied[next.stage], next.parity ^ 1);
    arriveExpecting(barriers.filled[next.stage], bytes);
    load(stages[next.stage], barriers.filled[next.stage]);
    next.advance();
  }

  /// A block must not end while the others can still arrive at its barriers.
  __device__ void drain() {
    for (int stage = 0; stage < Stages; ++stage, next.advance())
      awaitPhase(barriers.emptied[next.stage], next.parity ^ 1);
  }

  /// Waits for the next stage to be filled.
  __device__ const Stage &take() {
    awaitPhase(barriers.filled[next.stage], next.parity);
    const Stage &stage = stages[next.stage];
    next.advance();
    return stage;
  }

  /// Gives back the oldest stage that the warp has taken. All its lanes must be done with that.
  __device__ void release() {
    if constexpr (Blocks == 1) {
      if (lane() == 0)
        arrive(barriers.emptied[oldest.stage]);
    } else if (lane() < Blocks) {
      arriveInBlock(barriers.emptied[oldest.stage], lane());
    }
    oldest.advance();
  }

private:
  Stage *stages;
  Barriers &barriers;
  Cursor<Stages> next, oldest;
};

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_ROLES_H
