// The inner loops for bf16 matmuls. The sources in Amx/ fill in the table for Intel's matrix unit,
// and those in VectorPairs/ for AVX-512's bf16 instructions. Pairs/ has what they share.
//
// Both multiply pairs: two bf16 values in one 32-bit word, which these loops move as a float.
// A step of a matmul's depth adds the products of both halves, in fp32. Subnormals count as zeros.

#ifndef GRAFT_LIB_RUNTIME_CPU_PAIRLOOPS_H
#define GRAFT_LIB_RUNTIME_CPU_PAIRLOOPS_H

#include "Simd.h"

namespace graft::runtime::cpu {

/// The rows of one of the matrix unit's registers, and the words in each.
inline constexpr int64_t kRegisterSide = 16;
/// A block of sums is two registers by two. This is also the bf16 values in a register's row.
inline constexpr int64_t kBlockSide = 2 * kRegisterSide;

/// `kBlockSide` tokens by as many bf16 values of the depth.
struct StripSlice {
  const std::byte *values;
  int64_t strideBytes;
  /// The values in use. Any more that are read must be zeros.
  int64_t depth;
};

/// result = scale * (sums + bias + addend)
struct Epilogue {
  /// May be null.
  const float *bias;
  float scale;
  /// fp32 or bf16, for both the addend and the result.
  ElementType type;
  /// The addend may be null, or the result itself.
  const std::byte *addend;
  std::byte *result;
  int64_t strideBytes;
};

/// The slices of the deepest tile that any loops ask for.
inline constexpr int64_t kMaxSlices = 66;

/// A strip of at most `kBlockSide` tokens, times panels of pairs.
struct PairStrip {
  int64_t rows, columns;
  const StripSlice *slices;
  int64_t sliceCount;
  /// One for each `kRegisterSide` columns, of `sliceCount` registers.
  const float *panels;
  /// Dense blocks, which carry the sums from one part of the depth to the next.
  float *sums;
  /// Whether an earlier part has left its `sums`.
  bool continues;
  /// Null if another part follows.
  const Epilogue *epilogue;
  /// It sets their pace so as to finish them.
  Fetches *fetches;
};

/// Rows of bf16.
struct HalfBlock {
  const std::byte *start;
  int64_t strideBytes, rows, columns;
};

/// Rows of fp32. `columns` is a multiple of `kColumnGroup`.
struct FloatBlock {
  const float *start;
  int64_t stride, rows, columns;
};

/// A tile of panels must leave room for activations in the second-level cache.
struct TileLimits {
  /// A sum of up to `wholeDepth` steps is one tile, and so has no partial sums to carry. A deeper
  /// one is cut into tiles of at most `cutDepth`.
  int64_t wholeDepth, cutDepth;
  /// A tile is about `values` large, as far as these bounds on its columns allow.
  int64_t values, minColumns, maxColumns;
};

struct PairLoops {
  bool isMatrixUnit;
  TileLimits tile;
  /// The tokens whose matmul takes as long as expanding a weight does.
  int64_t expansionInTokens;
  /// A strip's rows crowd each other out of the cache if they are a multiple of this apart. Zero
  /// if the loops do not count on their staying there.
  int64_t collidingBytes;
  /// A strip's matmul reads each slice up to a multiple of this.
  int64_t depthAtOnce;

  /// The matrix unit's matmuls must run between these two. See `PairScope`.
  void (*acquire)();
  void (*release)();

  /// As `Simd::multiply`, with pairs as factors. `lhsDepthStride` must be 1.
  void (*multiply)(const TileMatmul &product);
  void (*multiplyStrip)(const PairStrip &strip);

  /// Copies a block of at most `kBlockSide` columns to rows of that many, with zeros after each.
  void (*copySlice)(const HalfBlock &block, std::byte *slice);
  /// Pairs the values of every two rows, of at most `kBlockSide`. Each `kRegisterSide` columns fill
  /// a register, with zeros around them. These have rows of `rowStride`, and are `stride` apart.
  void (*interleaveRows)(const HalfBlock &block, float *registers, int64_t rowStride,
                         int64_t stride);
  /// Decodes 4-bit codes, whose blocks and phase are multiples of `kBlockSide`, to bf16.
  void (*expandNibbles)(const StoredBlock &block, std::byte *result, int64_t strideBytes);

  /// These two round to bf16, and write rows of pairs that are `stride` apart. The first pairs
  /// every two rows, and a last odd one with zeros. The second pairs every two columns, and fills
  /// whole vectors with zeros.
  void (*pairRows)(const FloatBlock &block, float *pairs, int64_t stride);
  void (*pairColumns)(const FloatBlock &block, float *pairs, int64_t stride);
};

/// The loops for factors of this type, or null if the CPU has none.
const PairLoops *pairLoopsFor(ElementType type);

/// Sets up this thread's matrix registers, which oneDNN may have left in other shapes. `pairs` may
/// be null.
class PairScope {
public:
  explicit PairScope(const PairLoops *pairs)
      : unit(pairs && pairs->isMatrixUnit ? pairs : nullptr) {
    if (unit)
      unit->acquire();
  }
  PairScope(const PairScope &) = delete;
  PairScope &operator=(const PairScope &) = delete;
  ~PairScope() {
    if (unit)
      unit->release();
  }

private:
  const PairLoops *unit;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_PAIRLOOPS_H
