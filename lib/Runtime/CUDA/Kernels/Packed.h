#ifndef GRAFT_LIB_RUNTIME_CUDA_KERNELS_PACKED_H
#define GRAFT_LIB_RUNTIME_CUDA_KERNELS_PACKED_H

#include "CUDA/Elements.h"
#include "CUDA/Matmul/Gemm.h"
#include "Operands/Codec.h"

#include <algorithm>
#include <bit>

namespace graft::runtime::cuda {

static_assert(kPackElements == kCodesPerWord);

/// A quantized tensor, which reads like an `Array`. Its format is a branch that all threads take
/// alike.
class Packed {
public:
  /// `levels` are those of `MatmulPlans`.
  Packed(const Tensor &tensor, const float *levels)
      : format(formatOf(tensor.type.element)), codes(tensor.as<uint8_t>()), nestedLevels(levels),
        table(levels + offsetOfTable(formatIndexOf(tensor.type.element))), block(tensor.type.block),
        nested(tensor.type.nested), layout(tensor.type.layout()) {}

  /// What lies past `count` is not defined.
  __device__ __forceinline__ Pack loadPack(int64_t first, int count) const {
    if (first % kPackElements != 0 || block % kPackElements != 0)
      return makePack([&](int index) { return index < count ? load(first + index) : 0; });
    const Word word = loadWord(first);
    const float scale = scaleAt(first);
    return makePack([&](int index) {
      const uint64_t half = index < kHalf ? word.low : word.high;
      return valueOf(static_cast<uint32_t>(half >> format.firstBitOf(index % kHalf))) * scale;
    });
  }

private:
  template <bool, ScaleKind, bool> friend class PackedTable;

  static constexpr int kHalf = kPackElements / 2;

  /// A pack's codes, with half of them at the low end of each.
  struct Word {
    uint64_t low = 0, high = 0;
  };

  /// Codes are padded, so all of the last pack's bytes can be read.
  __device__ __forceinline__ Word loadWord(int64_t first) const {
    const uint8_t *start = codes + first / kPackElements * format.bits;
    if (format.bits > 8)
      return {loadBytes<uint16_t>(start, format.bits / 2),
              loadBytes<uint16_t>(start + format.bits / 2, format.bits / 2)};
    const uint64_t all = format.bits % 4 == 0 ? loadBytes<uint32_t>(start, format.bits)
                                              : loadBytes<uint16_t>(start, format.bits);
    return {all, all >> (kHalf * format.bits)};
  }

  /// Up to eight, which are aligned as `Unit` is.
  template <typename Unit>
  __device__ __forceinline__ static uint64_t loadBytes(const uint8_t *start, int count) {
    constexpr int kUnitBytes = sizeof(Unit);
    uint64_t bytes = 0;
    GRAFT_UNROLL
    for (int offset = 0; offset < 8; offset += kUnitBytes)
      if (offset < count)
        bytes |= uint64_t{*reinterpret_cast<const Unit *>(start + offset)} << (8 * offset);
    return bytes;
  }

  __device__ __forceinline__ float load(int64_t element) const {
    return valueOf(codec::readCode(format, codes, element)) * scaleAt(element);
  }

  /// Bits above the code's are ignored.
  __device__ __forceinline__ float valueOf(uint32_t code) const {
    return format.hasLevels() ? table[code % kTableCodes]
                              : codec::decodeSmallFloat<float>(format, code);
  }

  /// A division of 64 bits is slow, and real sizes are powers of two.
  __device__ __forceinline__ static int64_t divide(int64_t value, int64_t divisor) {
    const auto narrow = static_cast<int32_t>(divisor);
    return narrow == divisor && (divisor & (divisor - 1)) == 0 ? value >> (__ffs(narrow) - 1)
                                                               : value / divisor;
  }

  __device__ __forceinline__ float scaleAt(int64_t element) const {
    const int64_t index = divide(element, block);
    return nested == 0 ? codec::readScale(format, codes + layout.scalesOffset, index)
                       : nestedScale(index, divide(index, nested));
  }

  __device__ __forceinline__ float nestedScale(int64_t index, int64_t outerIndex) const {
    const auto *outer = reinterpret_cast<const float *>(codes + layout.nestedScalesOffset);
    // Rounded twice, as bitsandbytes does.
    return __fadd_rn(__fmul_rn(nestedLevels[codes[layout.scalesOffset + index]], outer[outerIndex]),
                     outer[layout.nestedBlocks]);
  }

  Format format;
  const uint8_t *codes;
  /// Threads look up different entries, which a kernel's arguments would serve one at a time.
  const float *nestedLevels, *table;
  int64_t block, nested;
  PackedLayout layout;
};

/// A `Packed` of 4-bit codes whose blocks are powers of two, as QLoRA's are. It reads whole packs
/// with no branch, so that a thread can have several under way.
template <bool IsHighHalfFirst, ScaleKind Scales, bool IsNested> class PackedTable {
public:
  explicit PackedTable(const Packed &packed)
      : packed(packed), blockShift(std::countr_zero(static_cast<uint64_t>(packed.block))),
        nestedShift(std::countr_zero(static_cast<uint64_t>(packed.nested))) {}

  static bool takes(const Packed &packed) {
    return packed.format.hasLevels() && packed.format.isHighHalfFirst == IsHighHalfFirst &&
           packed.format.scaleKind == Scales && packed.block >= kPackElements &&
           std::has_single_bit(static_cast<uint64_t>(packed.block)) &&
           (IsNested ? std::has_single_bit(static_cast<uint64_t>(packed.nested))
                     : packed.nested == 0);
  }

  __device__ __forceinline__ Pack loadPack(int64_t first, int) const {
    constexpr Format kTable{{.bits = 4, .isHighHalfFirst = IsHighHalfFirst}, "", Scales};
    const uint32_t word = reinterpret_cast<const uint32_t *>(packed.codes)[first / kPackElements];
    const int64_t block = first >> blockShift;
    const float scale =
        IsNested ? packed.nestedScale(block, block >> nestedShift)
                 : codec::readScale(kTable, packed.codes + packed.layout.scalesOffset, block);
    return makePack([&](int index) {
      return packed.table[(word >> kTable.firstBitOf(index)) % kTableCodes] * scale;
    });
  }

private:
  Packed packed;
  int blockShift, nestedShift;
};

using NestedNibbles = PackedTable<true, ScaleKind::Largest, true>;
using PlainNibbles = PackedTable<true, ScaleKind::Largest, false>;
using MicroscaledNibbles = PackedTable<false, ScaleKind::PowerOfTwo, false>;

/// `loadWord` reads the wider formats in halves of whole 16-bit units.
static_assert(std::ranges::all_of(kFormats, [](const Format &format) {
  return format.bits % (format.bits > 8 ? 4 : 2) == 0;
}));

} // namespace graft::runtime::cuda

#endif // GRAFT_LIB_RUNTIME_CUDA_KERNELS_PACKED_H
