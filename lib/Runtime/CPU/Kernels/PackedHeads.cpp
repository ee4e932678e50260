#include "Kernels/PackedHeads.h"

namespace graft::runtime::cpu {

PackedHeads::PackedHeads(KernelBuilder &builder, const Operand &source, const PairLoops *pairs,
                         Uses uses)
    : source(source), pairs(pairs), hasRows(uses.dots || !pairs), hasColumns(uses.sums && pairs),
      heads(source.dim(1)), headSize(source.dim(2)), capacity(builder.tokenCapacity()),
      rowWords(pairs ? ceilDiv(headSize, 2) : headSize),
      // An odd number of cache lines, so that the features fall into different sets.
      columnStride(roundUp(capacity, 2 * kRegisterSide) + kRegisterSide),
      stageStride(roundUp(headSize, kRegisterSide)) {
  if (hasRows)
    rowBuffer = builder.shared<float>(heads * capacity * rowWords);
  if (hasColumns) {
    columnBuffer = builder.shared<float>(heads * headSize * columnStride);
    stageBuffer = builder.perThread<float>(kTokensAtOnce / 2 * stageStride);
  }
}

void PackedHeads::pack(int64_t rowStart, Span places, std::byte *workspace) const {
  const int64_t token = rowStart + places.first, stride = heads * headSize;
  for (int64_t head = 0; head < heads; ++head) {
    const Elements vectors = vectorOf(head, token);
    if (hasRows)
      copyAsWords(vectors, stride, places.count, headSize, pairs != nullptr,
                  rowOf(head, token, workspace));
    if (hasColumns) {
      float *stage = stageBuffer.in(workspace);
      pairs->interleaveRows({vectors.data, 2 * stride, places.count, headSize}, stage, stageStride,
                            kRegisterSide);
      simd().transpose(stage, stageStride, columnOf(head, rowStart, places.first, workspace),
                       columnStride, ceilDiv(places.count, 2), headSize);
    }
  }
}

HeadVectors PackedHeads::at(int64_t head, int64_t rowStart, int64_t place,
                            std::byte *workspace) const {
  const float *rows = hasRows ? rowOf(head, rowStart + place, workspace) : nullptr;
  if (hasColumns)
    return {rows, columnOf(head, rowStart, place, workspace), columnStride, 1, headSize};
  return {rows, pairs ? nullptr : rows, 1, rowWords, headSize};
}

void copyAsWords(Elements vectors, int64_t stride, int64_t count, int64_t size, bool asPairs,
                 float *words) {
  const int64_t rowWords = asPairs ? ceilDiv(size, 2) : size;
  for (int64_t index = 0; index < count; ++index, words += rowWords) {
    const Elements vector = vectors + index * stride;
    if (asPairs) {
      // An odd size leaves half of the last pair.
      words[rowWords - 1] = 0;
      std::memcpy(words, vector.data, 2 * size);
    } else {
      vector.widenTo(words, size);
    }
  }
}

} // namespace graft::runtime::cpu
