// The last step of a matmul of pairs, from fp32 sums to the result.

#ifndef GRAFT_LIB_RUNTIME_CPU_PAIRS_ROWEPILOGUE_H
#define GRAFT_LIB_RUNTIME_CPU_PAIRS_ROWEPILOGUE_H

#include "Pairs/Halves.h"

namespace graft::runtime::cpu::GRAFT_ISA {

/// A `Epilogue` for at most `kBlockSide` of the columns.
class RowEpilogue {
public:
  RowEpilogue() = default;
  RowEpilogue(const Epilogue &whole, int64_t column, int64_t columns)
      : epilogue(whole), lanes(firstLanes(columns)) {
    const int64_t offset = column * (whole.type == ElementType::F32 ? 4 : 2);
    epilogue.addend = whole.addend ? whole.addend + offset : nullptr;
    epilogue.result = whole.result + offset;
    if (whole.bias) {
      lowBias = _mm512_maskz_loadu_ps(lowLanes(), whole.bias + column);
      highBias = _mm512_maskz_loadu_ps(highLanes(), whole.bias + column + kLanes);
    }
  }

  void write(int64_t row, Floats low, Floats high) const {
    if (epilogue.type == ElementType::F32)
      writeFloats(low + lowBias, high + highBias, row * epilogue.strideBytes);
    else
      writeHalves(low + lowBias, high + highBias, row * epilogue.strideBytes);
  }

private:
  __mmask16 lowLanes() const { return static_cast<__mmask16>(lanes); }
  __mmask16 highLanes() const { return static_cast<__mmask16>(lanes >> kLanes); }

  void writeFloats(Floats low, Floats high, int64_t at) const {
    if (epilogue.addend) {
      low += _mm512_maskz_loadu_ps(lowLanes(), epilogue.addend + at);
      high += _mm512_maskz_loadu_ps(highLanes(), epilogue.addend + at + sizeof low);
    }
    _mm512_mask_storeu_ps(epilogue.result + at, lowLanes(), low * epilogue.scale);
    _mm512_mask_storeu_ps(epilogue.result + at + sizeof low, highLanes(), high * epilogue.scale);
  }

  void writeHalves(Floats low, Floats high, int64_t at) const {
    const auto widened = [](__mmask16 mask, const std::byte *source) {
      const auto halves = __builtin_bit_cast(Shorts, _mm256_maskz_loadu_epi16(mask, source));
      return fromBits(extend(halves) << 16);
    };
    if (epilogue.addend) {
      low += widened(lowLanes(), epilogue.addend + at);
      high += widened(highLanes(), epilogue.addend + at + sizeof(Shorts));
    }
    _mm512_mask_storeu_epi16(epilogue.result + at, lanes,
                             narrowBoth(low * epilogue.scale, high * epilogue.scale));
  }

  Floats lowBias{}, highBias{};
  Epilogue epilogue{};
  __mmask32 lanes = 0;
};

} // namespace graft::runtime::cpu::GRAFT_ISA

#endif // GRAFT_LIB_RUNTIME_CPU_PAIRS_ROWEPILOGUE_H
