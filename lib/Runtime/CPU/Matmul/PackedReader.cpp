#include "PackedReader.h"

#include <bit>

namespace graft::runtime::cpu {

PackedReader::PackedReader(const Tensor &tensor, const PackedLayout &layout)
    : loops(simd().formats[formatIndexOf(tensor.type.element)]),
      format(&formatOf(tensor.type.element)), block(tensor.type.block), codes(tensor.as<uint8_t>()),
      plainScales(tensor.data + layout.scalesOffset),
      nestedScales{layout.blocks, tensor.type.nested, codes + layout.scalesOffset,
                   reinterpret_cast<float *>(tensor.data + layout.nestedScalesOffset)} {}

void PackedReader::decodeScales(int64_t firstBlock, std::span<float> scales) const {
  if (nestedScales.nested != 0)
    nestedScales.decode(firstBlock, scales);
  else
    codec::readScales(*format, plainScales, firstBlock, std::ssize(scales), scales.data());
}

void PackedReader::decode(int64_t first, int64_t count, float *values) const {
  if (nestedScales.nested == 0 && format->scaleKind != ScaleKind::PowerOfTwo) {
    loops.decode(codes, first, block, static_cast<const float *>(plainScales) + first / block,
                 values, count);
    return;
  }
  constexpr int64_t kPieceBlocks = 64;
  forEachPiece(count, kPieceBlocks * block, [&](int64_t offset, int64_t length) {
    // A piece that starts inside a block touches one more.
    std::array<float, kPieceBlocks + 1> scales;
    int64_t start = first + offset;
    decodeScales(start / block,
                 std::span(scales).first(ceilDiv(start + length, block) - start / block));
    loops.decode(codes, start, block, scales.data(), values + offset, length);
  });
}

std::optional<StoredBlock> PackedReader::describe(int64_t first, int64_t stride, int64_t rows,
                                                  int64_t columns, float *scales) const {
  // Then every row starts at the same place in a block, and no vector has two scales.
  auto size = static_cast<uint64_t>(block);
  if (!format->hasLevels() || !std::has_single_bit(size) || block < kColumnGroup ||
      stride % block != 0 || first % kColumnGroup != 0)
    return std::nullopt;
  int64_t blockLog = std::countr_zero(size);
  int64_t phase = first & (block - 1);
  int64_t scalesInRow = (phase + columns + block - 1) >> blockLog;
  for (int64_t row = 0; row < rows; ++row)
    decodeScales((first + row * stride) >> blockLog,
                 std::span(scales + row * scalesInRow, scalesInRow));
  return StoredBlock{.bits = format->bits,
                     .start = reinterpret_cast<const std::byte *>(codes) + first / 2,
                     .strideBytes = stride / 2,
                     .rows = rows,
                     .columns = columns,
                     .levels = format->levels,
                     .scales = scales,
                     .scalesInRow = scalesInRow,
                     .phase = phase,
                     .blockLog = blockLog,
                     .isHighHalfFirst = format->isHighHalfFirst};
}

void PackedReader::list(int64_t first, int64_t stride, int64_t rows, int64_t columns,
                        Lookahead &ahead) const {
  int64_t bits = format->bits;
  ahead.add(reinterpret_cast<const std::byte *>(codes) + first * bits / 8, rows, stride * bits / 8,
            columns * bits / 8);
}

} // namespace graft::runtime::cpu
