// One thread block's tile of a product, for kernels that find their factors on the device.
//
// The block walks along the depth, with the next two steps on their way to shared memory. A factor
// is converted as it goes there, so a quantized one needs no workspace. Each warp owns a part of
// the tile, and skips what lies outside the product.

#ifndef GRAFT_LIB_RUNTIME_CUDA_MATMUL_TILEMATMUL_H
#define GRAFT_LIB_RUNTIME_CUDA_MATMUL_TILEMATMUL_H

#include "CUDA/Threads.h"
#include "CUDA/WarpMatrix.h"
#include "SharedTile.h"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

namespace graft::runtime::cuda::tiled {

inline constexpr int kTileSide = 128;
inline constexpr int kWarpRows = 32, kWarpColumns = 64;
inline constexpr int kWarpsAcross = kTileSide / kWarpColumns;
static_assert(kTileSide / kWarpRows * kWarpsAcross * kWarpSize == kBlockThreads);

inline constexpr int kStageCount = 3;
/// What one factor takes of a stage.
inline constexpr int kSliceBytes = 8 << 10;

inline LaunchShape overTiles(int64_t tiles) {
  LaunchShape shape = overItems(tiles * kBlockThreads);
  shape.sharedBytes = size_t{kStageCount} * 2 * kSliceBytes;
  return shape;
}

/// A float matrix as a factor's source.
struct DenseSource {
  Array array;
  /// Null unless it is bf16 in whole chunks, which are copied as they are.
  const __nv_bfloat16 *chunks;

  explicit DenseSource(const Tensor &tensor)
      : array(tensor),
        chunks(tensor.type.element == ElementType::BF16 && tensor.type.shape.back() % kChunk == 0
                   ? tensor.as<__nv_bfloat16>()
                   : nullptr) {}

  __device__ __forceinline__ Pack loadPack(int64_t first, int count) const {
    return array.loadPack(first, count);
  }
};

/// The part of a row-major matrix that a tile needs: all of the depth, for `width` of the tile's
/// rows or columns. The matrix's rows are the depth if it `IsDepthMajor`.
template <typename Source, bool IsDepthMajor> struct Factor {
  const Source &source;
  int64_t start, stride;
  int width;

  /// The part from `first` on, of a `fullWidth` by `depth` matrix that starts at `matrixStart`.
  __device__ Factor(const Source &source, int64_t matrixStart, int64_t fullWidth, int64_t depth,
                    int64_t first)
      : source(source), start(matrixStart + first * (IsDepthMajor ? 1 : depth)),
        stride(IsDepthMajor ? fullWidth : depth),
        width(static_cast<int>(min(fullWidth - first, int64_t{kTileSide}))) {}

  /// Calls `body(row, column, first, count)` for this thread's packs of the step at `firstDepth`,
  /// of which `depthLeft` exists. `count` is 0 outside the matrix.
  template <int StepDepth, typename Body>
  __device__ __forceinline__ void forEachPack(int64_t firstDepth, int depthLeft,
                                              const Body &body) const {
    constexpr int kRowPacks = (IsDepthMajor ? kTileSide : StepDepth) / kPackElements;
    const int rows = IsDepthMajor ? depthLeft : width;
    const int columns = IsDepthMajor ? width : depthLeft;
    const int64_t stepStart = start + firstDepth * (IsDepthMajor ? stride : 1);
    repeat<kTileSide * StepDepth / kPackElements / kBlockThreads>([&](int pass) {
      const int pack = pass * kBlockThreads + static_cast<int>(threadIdx.x);
      const int row = pack / kRowPacks;
      const int column = pack % kRowPacks * kPackElements;
      const bool exists = row < rows && column < columns;
      body(row, column, exists ? stepStart + row * stride + column : 0,
           exists ? packCount(column, columns) : 0);
    });
  }

  /// With zeros past `count`.
  __device__ __forceinline__ Pack loadPack(int64_t first, int count) const {
    if (count == 0)
      return {};
    const Pack pack = source.loadPack(first, count);
    return makePack([&](int index) { return index < count ? pack.values[index] : 0.0F; });
  }
};

using WarpSums = WarpMatrix<kWarpRows, kWarpColumns>;

__device__ inline int firstWarpRow() { return warp() / kWarpsAcross * kWarpRows; }
__device__ inline int firstWarpColumn() { return warp() % kWarpsAcross * kWarpColumns; }

/// For bf16 activations.
struct TensorCoreMatmuls {
  using Element = __nv_bfloat16;
  static constexpr int kStepDepth = kSliceBytes / kTileSide / sizeof(Element);

  template <bool IsDepthMajor>
  using Slice = std::conditional_t<IsDepthMajor, SharedTile<kStepDepth, kTileSide, true>,
                                   SharedTile<kTileSide, kStepDepth, false>>;

  template <typename Source, bool IsDepthMajor>
  __device__ __forceinline__ void fill(Element *slice, const Factor<Source, IsDepthMajor> &factor,
                                       int64_t firstDepth, int depthLeft) const {
    factor.template forEachPack<kStepDepth>(
        firstDepth, depthLeft, [&](int row, int column, int64_t first, int count) {
          Element *chunk = Slice<IsDepthMajor>{slice}.chunkAt(row, column / kChunk);
          if constexpr (std::is_same_v<Source, DenseSource>) {
            if (factor.source.chunks != nullptr) {
              copyChunkOrZeros(chunk, factor.source.chunks + first, count != 0);
              return;
            }
          }
          const Pack pack = factor.loadPack(first, count);
          *reinterpret_cast<uint4 *>(chunk) = {
              roundPair(&pack.values[0]), roundPair(&pack.values[2]), roundPair(&pack.values[4]),
              roundPair(&pack.values[6])};
        });
  }

  /// `columns` counts from the warp's first.
  template <bool IsLhsDepthMajor, bool IsRhsDepthMajor>
  __device__ __forceinline__ static void add(WarpSums &sums, Element *lhs, Element *rhs,
                                             int columns) {
    constexpr int kBands = kWarpRows / kSquare;
    repeat<kStepDepth / kSquare>([&](int step) {
      uint32_t left[kBands][4];
      repeat<kBands>([&](int band) {
        Slice<IsLhsDepthMajor>{lhs}.loadSquare(left[band], firstWarpRow() / kSquare + band, step);
      });
      repeat<kWarpColumns / kSquare>([&](int strip) {
        if (strip * kSquare >= columns)
          return;
        uint32_t right[4];
        Slice<IsRhsDepthMajor>{rhs}.loadSquare(right, firstWarpColumn() / kSquare + strip, step);
        repeat<2>([&](int half) {
          const uint32_t pairs[] = {right[half], right[2 + half]};
          const int j = 4 * strip + 2 * half;
          repeat<kBands>([&](int band) {
            const int i = 2 * band;
            multiplyAdd(&sums.at[i][j], &sums.at[i + 1][j], left[band], pairs);
          });
        });
      });
    });
  }
};

/// For fp32 and f16 activations. Slices are depth-major, however their factor lies.
struct FloatMatmuls {
  using Element = float;
  static constexpr int kStepDepth = kSliceBytes / kTileSide / sizeof(Element);

  /// A weight is rounded to the activations' type.
  bool roundsToHalf;

  template <typename Source, bool IsDepthMajor>
  __device__ __forceinline__ void fill(float *slice, const Factor<Source, IsDepthMajor> &factor,
                                       int64_t firstDepth, int depthLeft) const {
    factor.template forEachPack<kStepDepth>(
        firstDepth, depthLeft, [&](int row, int column, int64_t first, int count) {
          const Pack pack = factor.loadPack(first, count);
          repeat<kPackElements>([&](int index) {
            const float value = pack.values[index];
            const int along = column + index;
            slice[IsDepthMajor ? row * kTileSide + along : along * kTileSide + row] =
                roundsToHalf ? __half2float(__float2half_rn(value)) : value;
          });
        });
  }

  template <bool, bool>
  __device__ __forceinline__ static void add(WarpSums &sums, const float *lhs, const float *rhs,
                                             int) {
    const float *left = lhs + firstWarpRow() + rowOf(0);
    const float *right = rhs + firstWarpColumn() + columnOf(0);
#pragma unroll 2
    for (int depth = 0; depth < kStepDepth; ++depth, left += kTileSide, right += kTileSide)
      sums.forEach([&](float &sum, int i, int j) {
        const int row = i * 8, column = j / 2 * 8 + j % 2;
        sum += left[row] * right[column];
      });
  }
};

/// Hands a warp's sums to `finish` in packs, eight rows at a time through shared memory.
template <typename Finish>
__device__ __forceinline__ void finishInPacks(const WarpSums &sums, int rows, int columns,
                                              const Finish &finish) {
  constexpr int kBandRows = 8, kRowPacks = kWarpColumns / kPackElements;
  // Neighbouring rows start in different banks.
  constexpr int kStride = kWarpColumns + 8;
  const int bandStart = warp() * kBandRows * kStride;
  float *band = sharedMemory<float>() + bandStart;
  repeat<WarpSums::kLaneRows>([&](int i) {
    const int firstRow = firstWarpRow() + i * kBandRows;
    if (firstRow >= rows)
      return;
    repeat<WarpSums::kLaneColumns>(
        [&](int j) { band[rowOf(0) * kStride + columnOf(j)] = sums.at[i][j]; });
    __syncwarp();
#pragma unroll 1
    for (int pack = lane(); pack < kBandRows * kRowPacks; pack += kWarpSize) {
      const int row = pack / kRowPacks, column = pack % kRowPacks * kPackElements;
      if (firstRow + row < rows && firstWarpColumn() + column < columns)
        finish(firstRow + row, firstWarpColumn() + column,
               packCount(firstWarpColumn() + column, columns),
               makePack([&](int index) { return band[row * kStride + column + index]; }));
    }
    __syncwarp();
  });
}

/// Calls `finish(row, column, count, sums)` for each pack of the tile, which has `lhs.width` rows
/// and `rhs.width` columns. All threads of a block of `overTiles` must come here.
template <typename Matmuls, typename Lhs, bool IsLhsDepthMajor, typename Rhs, bool IsRhsDepthMajor,
          typename Finish>
__device__ __forceinline__ void
multiplyTile(const Matmuls &matmuls, const Factor<Lhs, IsLhsDepthMajor> &lhs,
             const Factor<Rhs, IsRhsDepthMajor> &rhs, int64_t depth, const Finish &finish) {
  using Element = typename Matmuls::Element;
  constexpr int kStepDepth = Matmuls::kStepDepth;
  const auto sliceOf = [](int step, int factor) {
    const int offset = (step % kStageCount * 2 + factor) * kTileSide * kStepDepth;
    return sharedMemory<Element>() + offset;
  };
  const bool hasWork = firstWarpRow() < lhs.width && firstWarpColumn() < rhs.width;
  const auto steps = static_cast<int>(ceilDiv(depth, kStepDepth));

  WarpSums sums{};
#pragma unroll 1
  for (int step = 1 - kStageCount; step < steps; ++step) {
    if (step >= 0) {
      __pipeline_wait_prior(kStageCount - 2);
      // This also frees the stage that is filled next.
      __syncthreads();
    }
    if (const int next = step + kStageCount - 1; next < steps) {
      const int64_t firstDepth = int64_t{next} * kStepDepth;
      const auto depthLeft = static_cast<int>(min(depth - firstDepth, int64_t{kStepDepth}));
      matmuls.fill(sliceOf(next, 0), lhs, firstDepth, depthLeft);
      matmuls.fill(sliceOf(next, 1), rhs, firstDepth, depthLeft);
    }
    __pipeline_commit();
    if (step >= 0 && hasWork)
      Matmuls::template add<IsLhsDepthMajor, IsRhsDepthMajor>(
          sums, sliceOf(step, 0), sliceOf(step, 1), rhs.width - firstWarpColumn());
  }
  // The sums leave through the stages' memory.
  __syncthreads();
  if (hasWork)
    finishInPacks(sums, lhs.width, rhs.width, finish);
}

/// Calls `body` with the matmuls for activations of that type.
template <typename Body> void chooseMatmuls(ElementType type, const Body &body) {
  if (type == ElementType::BF16)
    body(TensorCoreMatmuls{});
  else
    body(FloatMatmuls{.roundsToHalf = type == ElementType::F16});
}

} // namespace graft::runtime::cuda::tiled

#endif // GRAFT_LIB_RUNTIME_CUDA_MATMUL_TILEMATMUL_H
