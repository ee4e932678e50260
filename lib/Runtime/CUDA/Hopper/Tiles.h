// Tiles of bf16 in shared memory: how they come in, are multiplied, and go out.

#ifndef GRAFT_LIB_RUNTIME_CUDA_HOPPER_TILES_H
#define GRAFT_LIB_RUNTIME_CUDA_HOPPER_TILES_H

#include "Hopper/BulkCopies.h"
#include "Hopper/Roles.h"
#include "Hopper/RowMap.h"

namespace graft::runtime::cuda::hopper {

/// The swizzle permutes the 16-byte chunks of each row, and repeats after eight rows.
inline constexpr int kSwizzleBytes = 1024;
/// What a Hopper block can have.
inline constexpr size_t kMaxSharedBytes = size_t{227} << 10;

template <int Rows, int Columns> struct alignas(kSwizzleBytes) SharedTile {
  static constexpr int kPanels = Columns / kPanelColumns;

  __nv_bfloat16 panels[kPanels][Rows * kPanelColumns];

  template <template <int> typename Map>
  __device__ void load(const Map<Rows> &source, RowRange rows, int firstColumn, Barrier &barrier) {
    repeat<kPanels>([&](int panel) {
      loadBox(panels[panel], source.map, source.cornerOf(rows, firstColumn + panel * kPanelColumns),
              barrier);
    });
  }

  /// Where an element lies in its panel.
  __device__ static int offsetOf(int row, int column) {
    return row * kPanelColumns + (column ^ (row % 8 * kChunkColumns));
  }

  /// The tile from `firstRow` on, as the factor of a matmul's `step`th instruction.
  template <Depth Direction> __device__ Descriptor factor(int step, int firstRow = 0) const {
    constexpr int kPanelSteps = kPanelColumns / kMatmulDepth;
    constexpr Descriptor kSwizzled = Descriptor{1} << 62;
    constexpr Descriptor kStrides = Descriptor{kSwizzleBytes / 16} << 32 | sizeof(panels[0]) / 16
                                                                               << 16;
    const int offset = Direction == Depth::AlongRows ? step / kPanelSteps * Rows * kPanelColumns +
                                                           step % kPanelSteps * kMatmulDepth
                                                     : step * kMatmulDepth * kPanelColumns;
    // In a cluster, the upper bits of an address name the block.
    const uint32_t start = sharedAddress(this) % (1U << 18) / 16;
    return kSwizzled | kStrides | (start + (firstRow * kPanelColumns + offset) / kChunkColumns);
  }
};

template <int Columns> __device__ inline void pin(Sums<Columns> &sums) {
  sums.forEach([](float &sum, int, int) { pin(sum); });
}

/// Waits for all but the last `Left` batches, of which one is that of `sums`.
template <int Left, int Columns> __device__ inline void awaitSums(Sums<Columns> &sums) {
  awaitBatches<Left>();
  pin(sums);
}

/// Waits for all batches, but only once `meanwhile` has been computed.
template <int Columns, int Others>
__device__ inline void awaitSumsAfter(Sums<Others> &meanwhile, Sums<Columns> &sums) {
  pin(meanwhile);
  keepWaitBelow();
  awaitSums<0>(sums);
}

/// Starts sums = lhs · rhsᵀ for the worker's rows of `lhs`, as one batch.
template <int Columns, int Width>
__device__ inline void startDots(Sums<Columns> &sums, Worker worker,
                                 const SharedTile<kBlockRows, Width> &lhs,
                                 const SharedTile<Columns, Width> &rhs) {
  openBatch();
  repeat<Width / kMatmulDepth>([&](int step) {
    startMatmul<Depth::AlongRows>(
        sums, lhs.template factor<Depth::AlongRows>(step, worker.firstRowOfGroup()),
        rhs.template factor<Depth::AlongRows>(step), step > 0);
  });
  closeBatch();
}

/// Sums that were rounded to bf16, to be the left factor of another matmul.
template <int Columns> struct Weights {
  uint32_t steps[Columns / kMatmulDepth][4];

  __device__ void assign(const Sums<Columns> &sums) {
    repeat<Columns / kMatmulDepth>([&](int step) {
      sums.roundSquare(0, step, steps[step]);
      repeat<4>([&](int part) { pin(steps[step][part]); });
    });
  }
};

/// Starts sums += weights · vectors, as one batch.
template <int Count, int Width>
__device__ inline void startWeighted(Sums<Width> &sums, const Weights<Count> &weights,
                                     const SharedTile<Count, Width> &vectors) {
  pin(sums);
  openBatch();
  repeat<Count / kMatmulDepth>([&](int step) {
    startMatmul<Depth::AcrossRows>(sums, weights.steps[step],
                                   vectors.template factor<Depth::AcrossRows>(step), true);
  });
  closeBatch();
}

/// Rounds a warp's sums and sends them to device memory, a panel at a time. Each warp has its own
/// two panels of shared memory for that, and so waits for no other.
class SumWriter {
public:
  using Panel = SharedTile<kWarpRows, kPanelColumns>;
  using Staging = Panel[kComputingWarps][2];

  __device__ SumWriter(Staging &staging, Worker worker)
      : panels(staging[worker.warp]), worker(worker) {}

  /// `rows` are the block's.
  template <int Columns, template <int> typename Map>
  __device__ void write(const Sums<Columns> &sums, const Map<kWarpRows> &result, RowRange rows,
                        int firstColumn = 0) {
    const RowRange own = rows.after(worker.firstRow());
    if (own.first >= own.end)
      return;
    repeat<Columns / kPanelColumns>([&](int panel) {
      __nv_bfloat16 *staged = panels[next].panels[0];
      next ^= 1;
      if (lane() == 0)
        awaitStores<1>();
      __syncwarp();
      repeat<Sums<Columns>::kLaneRows>([&](int i) {
        repeat<kPanelColumns / 8>([&](int pair) {
          *reinterpret_cast<uint32_t *>(staged + Panel::offsetOf(rowOf(i), columnOf(2 * pair))) =
              roundPair(&sums.at[i][panel * kPanelColumns / kQuad + 2 * pair]);
        });
      });
      fenceBulkCopies();
      __syncwarp();
      if (lane() == 0)
        storeBox(staged, result.map, result.cornerOf(own, firstColumn + panel * kPanelColumns));
    });
  }

  /// Shared memory must outlast the stores that read it.
  __device__ static void finish() {
    if (lane() == 0)
      awaitStores<0>();
  }

private:
  Panel *panels;
  Worker worker;
  int next = 0;
};

} // namespace graft::runtime::cuda::hopper

#endif // GRAFT_LIB_RUNTIME_CUDA_HOPPER_TILES_H
