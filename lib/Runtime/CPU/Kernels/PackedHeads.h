// Attention's keys or values, copied to the workspace head after head, as its matmuls take them.

#ifndef GRAFT_LIB_RUNTIME_CPU_KERNELS_PACKEDHEADS_H
#define GRAFT_LIB_RUNTIME_CPU_KERNELS_PACKEDHEADS_H

#include "KernelBuilder.h"
#include "PairLoops.h"

namespace graft::runtime::cpu {

/// One head's vectors from some token on, as words: fp32 values, or pairs of bf16.
struct HeadVectors {
  /// For dots with queries: a row for each token.
  const float *forDots;
  /// For weighted sums over the tokens. A pair has one feature of two tokens.
  const float *forSums;
  int64_t featureStride, tokenStride;
  int64_t size;
};

class PackedHeads {
public:
  struct Uses {
    bool dots, sums;
  };

  static constexpr int64_t kTokensAtOnce = kBlockSide;

  /// Without `pairs`, the words are fp32.
  PackedHeads(KernelBuilder &builder, const Operand &source, const PairLoops *pairs, Uses uses);

  /// These count places from the token that a row starts at, so no pair has tokens of two rows.
  /// With pairs, the first place must be even.
  void pack(int64_t rowStart, Span places, std::byte *workspace) const;
  HeadVectors at(int64_t head, int64_t rowStart, int64_t place, std::byte *workspace) const;

private:
  Elements vectorOf(int64_t head, int64_t token) const {
    return source + (token * heads + head) * headSize;
  }
  float *rowOf(int64_t head, int64_t token, std::byte *workspace) const {
    return rowBuffer.in(workspace) + (head * capacity + token) * rowWords;
  }
  float *columnOf(int64_t head, int64_t rowStart, int64_t place, std::byte *workspace) const {
    return columnBuffer.in(workspace) + head * headSize * columnStride + rowStart + place / 2;
  }

  Elements source;
  const PairLoops *pairs;
  /// Rows are tokens. Only sums of pairs need columns.
  bool hasRows, hasColumns;
  int64_t heads, headSize, capacity, rowWords, columnStride, stageStride;
  Scratch<float> rowBuffer, columnBuffer, stageBuffer;
};

/// Copies `count` vectors that are `stride` apart to dense rows of words, which are pairs or fp32.
void copyAsWords(Elements vectors, int64_t stride, int64_t count, int64_t size, bool asPairs,
                 float *words);

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_KERNELS_PACKEDHEADS_H
