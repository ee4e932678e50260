#include "Weight.h"

namespace graft::runtime::cpu {

WeightReader::WeightReader(const Weight &weight)
    : stored(weight.stored), stride(weight.storedColumns()), inputType(weight.inputType),
      origin(weight.rows.first * stride) {
  if (isQuantized(stored.type))
    quantized.emplace(weight.stored);
  else
    stored = weight.elements();
}

std::optional<StoredBlock> WeightReader::describe(int64_t first, int64_t rows, int64_t columns,
                                                  float *scales) const {
  if (needsRounding() || columns % kColumnGroup != 0)
    return std::nullopt;
  if (quantized)
    return describeCodes(first, rows, columns, scales);
  int64_t bytes = elementBytes(stored.type);
  // Pairs of bf16 are moved as aligned words.
  if (!stored.isF32() && (stored.type != ElementType::BF16 || stride % 2 != 0 || first % 2 != 0))
    return std::nullopt;
  return StoredBlock{8 * bytes, (stored + first).data, stride * bytes, rows, columns};
}

std::optional<StoredBlock> WeightReader::describeCodes(int64_t first, int64_t rows, int64_t columns,
                                                       float *scales) const {
  if (!quantized || columns % kColumnGroup != 0)
    return std::nullopt;
  return quantized->describe(origin + first, stride, rows, columns, scales);
}

void WeightReader::list(int64_t first, int64_t rows, int64_t columns, Lookahead &ahead) const {
  if (quantized)
    quantized->list(origin + first, stride, rows, columns, ahead);
  else
    ahead.addRows(stored + first, rows, stride, columns);
}

void WeightReader::widen(int64_t first, int64_t count, float *values) const {
  if (quantized)
    quantized->decode(origin + first, count, values);
  else
    (stored + first).widenTo(values, count);
}

void WeightReader::expand(int64_t first, int64_t count, Elements result) const {
  bool roundsInF32 = result.isF32() && needsRounding();
  if (result.isF32() && !roundsInF32) {
    widen(first, count, result.floats());
    return;
  }
  forEachPiece(count, kStageElements, [&](int64_t offset, int64_t length) {
    Stage stage;
    Elements piece = result + offset;
    float *values = piece.target(stage.data());
    widen(first + offset, length, values);
    if (roundsInF32) {
      Elements rounded(inputType, reinterpret_cast<std::byte *>(stage.data()));
      rounded.write(values, length);
      rounded.widenTo(values, length);
    }
    piece.write(values, length);
  });
}

} // namespace graft::runtime::cpu
