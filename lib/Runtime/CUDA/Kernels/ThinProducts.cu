// Each thread block computes 32 of the result's wide side, and its warps split the depth. Where
// that gives too few blocks, several split the depth too (split-K), and a second kernel adds their
// fp32 partial sums in order.
//
// Factors go straight from device memory to the tensor cores. Those want a lane to hold scattered
// pairs, but any order of the depth gives the same product if both factors keep to it, and any
// order of a width only permutes the result. So each lane takes a little block of neighbours.

#include "ThinProducts.h"

#include "CUDA/TensorCore.h"
#include "CUDA/WarpMatrix.h"
#include "SkinnyGemmSplit.h"

namespace graft::runtime::cuda {
namespace {

constexpr int kWideWidth = SkinnyGemmSplit::kTileWidth;
/// Of a strip, which is a part of a thin factor.
constexpr int kStripWidth = 16;
constexpr int kMaxStrips = 3;
constexpr int kMaxThinWidth = 64;
constexpr int kWarps = 16;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kSlabDepth = kQuad * kPackElements;
constexpr int kMaxSlabs = 2;
static_assert(kWarps * kMaxSlabs * kSlabDepth == SkinnyGemmSplit::kStepDepth);
static_assert(kThreads == kWideWidth * kStripWidth, "a thread finishes one element of a strip");

struct Strip {
  ThinProduct product;
  int first;
};

struct Strips {
  Strip at[kMaxStrips];
};

/// A lane's part of a slab: a pack of the depth, for each of `Count` neighbours along the width.
template <int Count> struct Fragment {
  uint32_t pairs[Count][kPackElements / 2];

  /// What lies outside the factor is zero.
  template <bool IsWidthMajor>
  __device__ __forceinline__ void load(const ThinFactor &factor, int64_t depth, int64_t firstIndex,
                                       int64_t slabStart) {
    const auto *elements = static_cast<const uint16_t *>(factor.data);
    const int64_t index = firstIndex + int64_t{lane() / kQuad} * Count;
    const int64_t start = slabStart + int64_t{lane() % kQuad} * kPackElements;
    if constexpr (IsWidthMajor) {
      repeat<Count>([&](int own) {
        uint4 pack{};
        if (index + own < factor.width && start < depth)
          pack = *reinterpret_cast<const uint4 *>(elements + (index + own) * depth + start);
        pairs[own][0] = pack.x, pairs[own][1] = pack.y;
        pairs[own][2] = pack.z, pairs[own][3] = pack.w;
      });
    } else {
      Neighbours rows[kPackElements] = {};
      repeat<kPackElements>([&](int row) {
        if (index < factor.width && start + row < depth)
          rows[row] = *reinterpret_cast<const Neighbours *>(elements +
                                                            (start + row) * factor.width + index);
      });
      repeat<Count>([&](int own) {
        repeat<kPackElements / 2>([&](int pair) {
          pairs[own][pair] =
              __byte_perm(rows[2 * pair].words[own / 2], rows[2 * pair + 1].words[own / 2],
                          own % 2 == 0 ? 0x5410 : 0x7632);
        });
      });
    }
  }

private:
  struct alignas(2 * Count) Neighbours {
    uint32_t words[Count / 2];
  };
};

using WideFragment = Fragment<kWideWidth / 8>;
using ThinFragment = Fragment<kStripWidth / 8>;

/// `at[i][n][j]` is for the lane's `i`th wide index, and the thin index 4 * (lane % 4) + 2 * j + n.
struct StripSums {
  float at[kWideWidth / 8][kStripWidth / 8][2];

  __device__ __forceinline__ void add(const WideFragment &wide, const ThinFragment &thin) {
    repeat<2>([&](int half) {
      repeat<2>([&](int band) {
        const int upper = 2 * band;
        const int pair = 2 * half;
        const uint32_t lhs[] = {wide.pairs[upper][pair], wide.pairs[upper + 1][pair],
                                wide.pairs[upper][pair + 1], wide.pairs[upper + 1][pair + 1]};
        repeat<2>(
            [&](int n) { multiplyAdd(at[upper][n], at[upper + 1][n], lhs, &thin.pairs[n][pair]); });
      });
    });
  }
};

struct Shared {
  float parts[kWarps][kWideWidth][kStripWidth];
};

/// The calling thread's element of the block's tile of a strip.
__device__ __forceinline__ int myRow() { return static_cast<int>(threadIdx.x / kStripWidth); }
__device__ __forceinline__ int myColumn() { return static_cast<int>(threadIdx.x % kStripWidth); }

/// Where that element lies in partial sums of `[parts, tiles, kMaxStrips, kThreads]`.
__device__ __forceinline__ unsigned myPartialSum(unsigned part, int strip) {
  return ((part * gridDim.x + blockIdx.x) * kMaxStrips + strip) * kThreads + threadIdx.x;
}

/// Adds up the warps' sums in order, and gives the calling thread's element.
__device__ __forceinline__ float addWarps(const StripSums &sums) {
  Shared &shared = *sharedMemory<Shared>();
  const int firstRow = lane() / kQuad * 4;
  const int firstColumn = lane() % kQuad * 4;
  repeat<kWideWidth / 8>([&](int i) {
    *reinterpret_cast<float4 *>(&shared.parts[warp()][firstRow + i][firstColumn]) = {
        sums.at[i][0][0], sums.at[i][1][0], sums.at[i][0][1], sums.at[i][1][1]};
  });
  __syncthreads();
  float sum = 0;
  repeat<kWarps>([&](int part) { sum += shared.parts[part][myRow()][myColumn()]; });
  // The next strip writes there again.
  __syncthreads();
  return sum;
}

__device__ __forceinline__ void storeResult(float sum, const Strip &strip, int64_t wideWidth) {
  const ThinProduct &product = strip.product;
  const int64_t wideIndex = int64_t{blockIdx.x} * kWideWidth + myRow();
  const int thinIndex = strip.first + myColumn();
  if (wideIndex >= wideWidth || thinIndex >= product.factor.width)
    return;
  const int64_t place = wideIndex * product.wideStride + thinIndex * product.thinStride;
  sum *= product.scale;
  product.result.store(place, product.accumulates ? product.result.load(place) + sum : sum);
}

/// The grid is `[tiles, parts]`. The warps of all parts take slabs of the depth in turn.
template <bool IsWideWidthMajor, bool IsThinWidthMajor, int Count>
__global__ void __launch_bounds__(kThreads, 1)
    multiplyStrips(ThinFactor wide, int64_t depth, Strips strips, float *partialSums) {
  // A warp reads as many at once as its registers hold, to keep enough loads under way.
  constexpr int kSlabs = Count > 1 && !IsThinWidthMajor ? 1 : kMaxSlabs;
  const int64_t firstIndex = int64_t{blockIdx.x} * kWideWidth;
  constexpr unsigned kWarpDepth = kSlabs * kSlabDepth;
  StripSums sums[Count] = {};
  for (int64_t start = (int64_t{blockIdx.y} * kWarps + warp()) * kWarpDepth; start < depth;
       start += int64_t{gridDim.y} * kWarps * kWarpDepth) {
    WideFragment wides[kSlabs];
    repeat<kSlabs>([&](int slab) {
      wides[slab].template load<IsWideWidthMajor>(wide, depth, firstIndex,
                                                  start + int64_t{slab} * kSlabDepth);
    });
    repeat<Count>([&](int index) {
      const Strip &strip = strips.at[index];
      ThinFragment thins[kSlabs];
      repeat<kSlabs>([&](int slab) {
        thins[slab].template load<IsThinWidthMajor>(strip.product.factor, depth, strip.first,
                                                    start + int64_t{slab} * kSlabDepth);
      });
      repeat<kSlabs>([&](int slab) { sums[index].add(wides[slab], thins[slab]); });
    });
  }
  repeat<Count>([&](int index) {
    const float sum = addWarps(sums[index]);
    if (gridDim.y > 1)
      partialSums[myPartialSum(blockIdx.y, index)] = sum;
    else
      storeResult(sum, strips.at[index], wide.width);
  });
}

/// The grid is `[tiles, strips]`.
__global__ void __launch_bounds__(kThreads)
    addParts(const float *partialSums, unsigned parts, Strips strips, int64_t wideWidth) {
  const auto strip = static_cast<int>(blockIdx.y);
  float sum = 0;
  for (unsigned part = 0; part < parts; ++part)
    sum += partialSums[myPartialSum(part, strip)];
  storeResult(sum, strips.at[strip], wideWidth);
}

template <int Count> auto chooseKernel(const ThinFactor &wide, const ThinFactor &thin) {
  if (!wide.isWidthMajor)
    return multiplyStrips<false, false, Count>;
  return thin.isWidthMajor ? multiplyStrips<true, true, Count> : multiplyStrips<true, false, Count>;
}

} // namespace

bool isThin(int64_t thinWidth, int64_t wideRowLength) {
  return thinWidth <= kMaxThinWidth && thinWidth % kPackElements == 0 &&
         wideRowLength % kPackElements == 0;
}

Scratch<float> reserveThinPartialSums(KernelBuilder &builder) {
  return builder.scratch<float>(int64_t{SkinnyGemmSplit::kMaxSplitBlocks} * kMaxStrips * kThreads);
}

void multiplyThin(cudaStream_t stream, const ThinFactor &wide, int64_t depth,
                  std::span<const ThinProduct> products, float *partialSums) {
  const ThinFactor &thin = products.front().factor;
  const std::array kernels = {chooseKernel<1>(wide, thin), chooseKernel<2>(wide, thin),
                              chooseKernel<kMaxStrips>(wide, thin)};
  const SkinnyGemmSplit split = splitSkinnyGemm(wide.width, depth);
  const auto tiles = static_cast<unsigned>(split.tiles);
  const auto parts = static_cast<unsigned>(split.parts);
  Strips strips{};
  unsigned count = 0;
  const auto flush = [&] {
    launch(kernels[count - 1], {dim3(tiles, parts), kThreads, sizeof(Shared)}, stream, wide, depth,
           strips, partialSums);
    if (parts > 1)
      launch(addParts, {dim3(tiles, count), kThreads}, stream, partialSums, parts, strips,
             wide.width);
    count = 0;
  };
  for (const ThinProduct &product : products)
    for (int first = 0; first < product.factor.width; first += kStripWidth) {
      if (count == kMaxStrips)
        flush();
      strips.at[count++] = {product, first};
    }
  flush();
}

} // namespace graft::runtime::cuda
