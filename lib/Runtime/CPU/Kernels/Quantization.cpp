// `quantize` and `dequantize`.

#include "Operands/Quantization.h"
#include "Kernels.h"
#include "Matmul/Weight.h"

namespace graft::runtime::cpu {

/// NaN, or infinity, if a value is not finite.
static float largestMagnitude(Elements values, int64_t count) {
  uint32_t largest = 0;
  forEachPiece(count, kStageElements, [&](int64_t first, int64_t length) {
    Stage stage;
    largest = std::max(
        largest, simd().largestMagnitudeBits((values + first).read(length, stage.data()), length));
  });
  return std::bit_cast<float>(largest);
}

/// Returns the scale of the block from the element `first` on.
static float quantizeBlock(const QuantizeOperands &op, int64_t first, int64_t count) {
  const TensorType &type = op.result.type;
  const Format &format = formatOf(type.element);
  Elements values = Elements(op.input) + first;
  codec::BlockScale scale =
      codec::scaleBlock(format, largestMagnitude(values, count), count == type.block);
  forEachPiece(count, kStageElements, [&](int64_t offset, int64_t length) {
    Stage stage;
    std::array<uint32_t, kStageElements> noise;
    if (op.rounding.isStochastic)
      for (int64_t index = 0; index < length; ++index)
        noise[index] = op.rounding.noiseAt(first + offset + index);
    simd().formats[formatIndexOf(type.element)].encode(
        (values + offset).read(length, stage.data()), scale,
        op.rounding.isStochastic ? noise.data() : nullptr,
        op.result.as<uint8_t>() + (first + offset) * format.bits / 8, length);
  });
  return scale.scale;
}

Launch buildQuantize(KernelBuilder &builder) {
  QuantizeOperands op = readQuantize(builder);
  int64_t elements = op.result.type.staticElements();
  int64_t block = op.result.type.block;
  PackedLayout layout = op.result.type.layout();
  return [=](const Rows &, std::byte *) {
    forEachRow(layout.blocks, block, [&](int64_t index) {
      const float scale =
          quantizeBlock(op, index * block, std::min(block, elements - index * block));
      codec::writeScale(formatOf(op.result.type.element), op.result.data + layout.scalesOffset,
                        index, scale);
    });
  };
}

Launch buildDequantize(KernelBuilder &builder) {
  const ops::Dequantize op(builder);
  WeightReader reader({op.input, /*transposed=*/false, op.result.type.element});
  return [=](const Rows &, std::byte *) {
    forEachRange(op.input.type.staticElements(), kTaskElements, [&](int64_t first, int64_t count) {
      reader.expand(first, count, Elements(op.result) + first);
    });
  };
}

} // namespace graft::runtime::cpu
