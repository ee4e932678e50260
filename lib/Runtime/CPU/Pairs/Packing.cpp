// Puts bf16 values into the layouts that matmuls of pairs read.

#include "Pairs/Halves.h"

namespace graft::runtime::cpu::GRAFT_ISA {
namespace {

/// Up to `kBlockSide` values, with zeros for those outside the block.
__m512i loadHalves(const HalfBlock &block, int64_t row, int64_t column) {
  if (row >= block.rows)
    return _mm512_setzero_si512();
  return _mm512_maskz_loadu_epi16(firstLanes(block.columns - column),
                                  block.start + row * block.strideBytes + 2 * column);
}

void copySlice(const HalfBlock &given, std::byte *slice) {
  // Here and below: a copy, which no store can be taken to change.
  const HalfBlock block = given;
  for (int64_t row = 0; row < block.rows; ++row)
    _mm512_storeu_si512(slice + row * kRegisterRowBytes, loadHalves(block, row, 0));
}

void interleaveRows(const HalfBlock &given, float *registers, int64_t rowStride, int64_t stride) {
  const HalfBlock block = given;
  const auto sourcesFrom = [](int32_t column) {
    const Ints first = laneIndices() + column;
    return __builtin_bit_cast(__m512i, first | ((first + int32_t{kBlockSide}) << 16));
  };
  const __m512i low = sourcesFrom(0), high = sourcesFrom(kRegisterSide);
  for (int64_t column = 0; column < block.columns; column += kBlockSide, registers += 2 * stride)
    for (int64_t pair = 0; pair < kRegisterSide; ++pair) {
      const __m512i even = loadHalves(block, 2 * pair, column);
      const __m512i odd = loadHalves(block, 2 * pair + 1, column);
      float *to = registers + pair * rowStride;
      _mm512_storeu_si512(to, _mm512_permutex2var_epi16(even, low, odd));
      if (block.columns - column > kRegisterSide)
        _mm512_storeu_si512(to + stride, _mm512_permutex2var_epi16(even, high, odd));
    }
}

/// Scaling and rounding the sixteen levels leaves one shuffle for every 32 codes.
template <bool IsHighHalfFirst>
void expandNibblesInOrder(const StoredBlock block, std::byte *result, int64_t strideBytes) {
  const Floats levels = load(block.levels);
  for (int64_t row = 0; row < block.rows; ++row, result += strideBytes) {
    const std::byte *codes = block.start + row * block.strideBytes;
    const float *scale = block.scales + row * block.scalesInRow;
    int64_t blockEnd = (int64_t{1} << block.blockLog) - block.phase;
    for (int64_t column = 0; column < block.columns; blockEnd += int64_t{1} << block.blockLog) {
      // Twice, since the shuffle reads a fifth bit of each code.
      const Floats scaled = levels * *scale++;
      const __m512i table = narrowBoth(scaled, scaled);
      for (; column < lesser(blockEnd, block.columns); column += kBlockSide) {
        const auto bytes = __builtin_bit_cast(
            Bits, _mm512_maskz_cvtepu8_epi32(0xffff, loadAs<__m128i>(codes + column / 2)));
        const auto pairs = __builtin_bit_cast(
            __m512i, IsHighHalfFirst ? (bytes >> 4) | (bytes << 16) : bytes | (bytes << 12));
        _mm512_storeu_si512(result + 2 * column, _mm512_permutexvar_epi16(pairs, table));
      }
    }
  }
}

void expandNibbles(const StoredBlock &block, std::byte *result, int64_t strideBytes) {
  if (block.isHighHalfFirst)
    expandNibblesInOrder<true>(block, result, strideBytes);
  else
    expandNibblesInOrder<false>(block, result, strideBytes);
}

void pairRows(const FloatBlock &given, float *pairs, int64_t stride) {
  const FloatBlock block = given;
  const auto sources =
      __builtin_bit_cast(__m512i, laneIndices() | ((laneIndices() + int32_t{kRegisterSide}) << 16));
  for (int64_t row = 0; row < block.rows; row += 2, pairs += stride) {
    const float *even = block.start + row * block.stride;
    for (int64_t column = 0; column < block.columns; column += kLanes) {
      const Floats odd = row + 1 < block.rows ? load(even + block.stride + column) : Floats{};
      _mm512_storeu_si512(pairs + column,
                          _mm512_permutexvar_epi16(sources, narrowBoth(load(even + column), odd)));
    }
  }
}

void pairColumns(const FloatBlock &given, float *pairs, int64_t stride) {
  const FloatBlock block = given;
  for (int64_t row = 0; row < block.rows; ++row, pairs += stride)
    for (int64_t column = 0; column < block.columns; column += 2 * kLanes) {
      const float *low = block.start + row * block.stride + column;
      const Floats high = column + kLanes < block.columns ? load(low + kLanes) : Floats{};
      _mm512_storeu_si512(pairs + column / 2, narrowBoth(load(low), high));
    }
}

} // namespace

void installPacking(PairLoops &table) {
  table.copySlice = copySlice;
  table.interleaveRows = interleaveRows;
  table.expandNibbles = expandNibbles;
  table.pairRows = pairRows;
  table.pairColumns = pairColumns;
}

} // namespace graft::runtime::cpu::GRAFT_ISA
