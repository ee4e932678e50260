// The inner loops of the kernels. The sources in Simd/ are compiled once for each instruction set,
// and fill in a table each.
//
// All of them run on one thread, on fp32 values of any alignment, and propagate NaN. An output may
// be the very same memory as an input, except in `transpose` and the factors of `multiply`.

#ifndef GRAFT_LIB_RUNTIME_CPU_SIMD_H
#define GRAFT_LIB_RUNTIME_CPU_SIMD_H

#include "Operands/Arithmetic.h"
#include "Operands/Codec.h"
#include "Operands/LossFormula.h"
#include "graft/Runtime/Tensor.h"
#include "graft/Support/Random.h"

namespace graft::runtime::cpu {

inline constexpr int64_t kCacheLineBytes = 64;

struct AdamWStep {
  float gradientFactor;
  float beta1, beta2;
  /// 1 - beta, taken before beta is rounded to fp32.
  float complement1, complement2;
  float epsilon;
  /// 1 - learning rate * weight decay.
  float decay;
  /// The learning rate over the first moment's bias correction.
  float stepSize;
  /// The square root of the second moment's bias correction.
  float rootCorrection;
};

inline constexpr int64_t kFetchBytes = 4 * kCacheLineBytes;

/// Pieces of `kFetchBytes` that a matmul brings into the cache, `pace` of them every few steps.
struct Fetches {
  const std::byte **next, **end;
  int64_t pace;
};

/// result = lhs · rhs + addend, for operands small enough to stay in cache. Strides count elements.
struct TileMatmul {
  int64_t rows, columns, depth;
  const float *lhs;
  int64_t lhsRowStride, lhsDepthStride;
  const float *rhs;
  int64_t rhsStride;
  /// Null, or laid out as the result.
  const float *addend;
  float *result;
  int64_t resultStride;
  Fetches *fetches = nullptr;
};

/// The rows of a strip, which is as many as a register block has.
inline constexpr int64_t kStripRows = 6;

/// Panels come in multiples of this many columns, which is whole vectors in every instruction set.
inline constexpr int64_t kColumnGroup = 16;

/// Some of a strip's depth.
struct StripPart {
  const float *values;
  int64_t stride, depth;
};

/// result = strip · panels + addend, for `kStripRows` rows. Strides count elements.
struct StripMatmul {
  /// `columns` is a multiple of `kColumnGroup`.
  int64_t columns, depth;
  /// Their depths add up to `depth`.
  const StripPart *parts, *partsEnd;
  /// Dense matrices of `depth` by `Simd::panelColumns`, one after another. The last may be
  /// narrower.
  const float *panels;
  /// May be null.
  const float *addend;
  int64_t addendStride;
  float *result;
  int64_t resultStride;
  /// It sets their pace so as to finish them.
  Fetches *fetches;
};

/// A part of a matrix of fp32, bf16 or 4-bit codes. `columns` is a multiple of `kColumnGroup`.
struct StoredBlock {
  int64_t bits;
  const std::byte *start;
  int64_t strideBytes, rows, columns;
  /// Only for codes. A column's scale in its row is `(phase + column) >> blockLog`.
  const float *levels = nullptr;
  const float *scales = nullptr;
  int64_t scalesInRow = 0, phase = 0, blockLog = 0;
  bool isHighHalfFirst = false;
};

/// The rows from `firstRow` on of panels of `depth`.
struct PanelPlace {
  float *panels;
  int64_t firstRow, depth;
};

/// Attention scores, with a row for each key and `Simd::queryTile` columns, one for each query.
struct ScoreTile {
  float *scores;
  int64_t keys;
  /// The columns in use, in whole groups. The others are neither read nor written.
  int64_t firstColumn, endColumn;
  /// Places in the packed row.
  int32_t firstKey, firstQuery;
  /// A query sees the keys that are less than this far behind it, and in its chunk unless that is
  /// 0.
  int32_t window, chunk;
  /// The scores come without these. A cap of zero is none.
  float scale, softCap;
  /// Each key's, `biasStride` apart. Null for none.
  const float *biases;
  int64_t biasStride;
  DropoutRate dropout;
  /// Each query's random key, or null without dropout.
  const uint64_t *randomKeys;
};

struct FormatLoops {
  /// Packs the codes of some of a block's values. Rounding is stochastic unless `noise` is null.
  void (*encode)(const float *values, const codec::BlockScale &scale, const uint32_t *noise,
                 uint8_t *codes, int64_t count);
  /// Decodes a tensor's elements from `first` on. `scales` starts at the block that holds `first`.
  void (*decode)(const uint8_t *codes, int64_t first, int64_t block, const float *scales,
                 float *result, int64_t count);
};

struct PairLoops;

struct Simd {
  const char *name;
  /// Null unless the CPU has bf16 matmuls.
  const PairLoops *pairs;
  int64_t queryTile;
  /// The columns of a register block.
  int64_t panelColumns;
  /// The largest tile of panels that leaves room for activations in the second-level cache.
  int64_t tileDepth, tileColumns;
  /// Whether `multiplyStrip` has been measured to beat oneDNN with this instruction set.
  bool hasTunedPanels;

  /// From a float type or i32.
  void (*widen)(ElementType type, const std::byte *source, float *result, int64_t count);
  /// To a float type, rounding to nearest even.
  void (*narrow)(ElementType type, const float *source, std::byte *result, int64_t count);
  /// Writes the transpose of a `rows` by `columns` matrix.
  void (*transpose)(const float *source, int64_t sourceStride, float *result, int64_t resultStride,
                    int64_t rows, int64_t columns);

  /// The bits of the largest magnitude, where NaN counts as larger than infinity.
  uint32_t (*largestMagnitudeBits)(const float *values, int64_t count);
  /// In the order of `kFormats`.
  FormatLoops formats[kFormatCount];

  void (*combine)(Arithmetic op, const float *lhs, const float *rhs, float *result, int64_t count);
  void (*scale)(const float *input, float factor, float *result, int64_t count);
  void (*addScaled)(const float *lhs, float lhsFactor, const float *rhs, float rhsFactor,
                    float *result, int64_t count);
  /// lhs * rhs, plus `addend` unless that is null.
  void (*multiplyAdd)(const float *lhs, const float *rhs, const float *addend, float *result,
                      int64_t count);
  void (*select)(const float *condition, const float *onPositive, const float *otherwise,
                 float *result, int64_t count);
  void (*maximum)(const float *lhs, const float *rhs, float *result, int64_t count);
  /// function(input), times `factors` unless that is null.
  void (*activate)(ScalarFunction function, const float *input, const float *factors, float *result,
                   int64_t count);
  void (*activateGrad)(ScalarFunction function, const float *gradient, const float *input,
                       float *result, int64_t count);
  void (*gatedGrad)(ScalarFunction function, const float *gradient, const float *gate,
                    const float *up, float *gateGradient, float *upGradient, int64_t count);
  /// The elements take the random bits of `randomKey` from `firstIndex` on.
  void (*dropout)(DropoutRate rate, uint64_t randomKey, int64_t firstIndex, const float *input,
                  float *result, int64_t count);
  /// Also clears the gradient.
  void (*adamW)(const AdamWStep &step, float *parameter, float *gradient, float *average,
                float *squareAverage, int64_t count);

  double (*sum)(const float *values, int64_t count);
  double (*dot)(const float *lhs, const float *rhs, int64_t count);
  /// `weight`, `bias` and `addend` may be null.
  void (*normalize)(const NormSettings &norm, const float *input, const float *weight,
                    const float *bias, float *result);
  void (*normalizeGrad)(const NormSettings &norm, const float *gradient, const float *input,
                        const float *weight, const float *addend, float *result);
  void (*softmax)(const float *input, float *result, int64_t count);
  /// Rotates `pairs` at the start of each of one token's `heads`. `sign` multiplies the sines.
  void (*rotateHalves)(const float *input, const float *cosines, const float *sines, float sign,
                       float *result, int64_t heads, int64_t headSize, int64_t pairs);
  /// As `rotateHalves`, with a cosine and a signed sine for each feature, not for each pair.
  void (*rotateNeighbours)(const float *input, const float *cosines, const float *sines,
                           float *result, int64_t heads, int64_t headSize, int64_t pairs);
  /// softcap * tanh(factor * logit)
  void (*capLogits)(const float *logits, float factor, float softcap, float *result, int64_t count);
  /// Passes over NaN.
  float (*largest)(const float *values, int64_t count);
  /// Returns the sum of e^(logit - largest), and writes its terms unless `weights` is null.
  double (*weighLogits)(const float *logits, float largest, float *weights, int64_t count);
  /// `slope.at` for each weight. `logits` are read only under a soft cap.
  void (*logitGradient)(const LogitSlope &slope, const float *weights, const float *logits,
                        float *result, int64_t count);

  void (*multiply)(const TileMatmul &product);
  void (*multiplyStrip)(const StripMatmul &product);
  /// Each row of the block becomes a step of the panels' depth.
  void (*packRows)(const StoredBlock &block, const PanelPlace &place);
  /// A block of `kColumnGroup` rows becomes as many columns of a panel that is `width` wide.
  /// `stage` has room for the block as fp32.
  void (*packColumns)(const StoredBlock &block, float *panel, int64_t width, float *stage);

  /// One step of the online softmax. Turns the scores into weights relative to each query's shift,
  /// which it keeps near the largest score so far. `totals` and the `headSize` rows of `outputs`
  /// follow the shift.
  void (*weighScores)(const ScoreTile &tile, float *shifts, float *totals, float *outputs,
                      int64_t headSize);
  /// Turns the scores into probabilities after dropout, and the `gradients` of those into the
  /// gradients of the scores. `deltas` has each query's output · its gradient.
  void (*weighScoresGrad)(const ScoreTile &tile, const float *logSumExp, const float *deltas,
                          float *gradients);
};

/// The table of the best instruction set that the CPU has and `GRAFT_SIMD` allows. The first call
/// throws `InputError` if that variable names no instruction set.
const Simd &simd();

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_SIMD_H
