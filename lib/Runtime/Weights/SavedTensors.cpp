#include "SavedTensors.h"

#include "IO/Dtypes.h"

#include <cmath>
#include <cstring>

namespace graft::runtime {
namespace {

float floatAt(const std::vector<std::byte> &bytes, ElementType type, int64_t index) {
  uint32_t bits = 0;
  std::memcpy(&bits, &bytes[index * elementBytes(type)], elementBytes(type));
  if (type == ElementType::F32)
    return std::bit_cast<float>(bits);
  const auto half = static_cast<uint16_t>(bits);
  return type == ElementType::BF16 ? widenBFloat16(half) : widenFloat16(half);
}

/// Each of the matrices that `bytes` has, whose elements have this `width`.
std::vector<std::byte> transposeEach(const std::vector<std::byte> &bytes, int64_t rows,
                                     int64_t columns, int64_t width) {
  std::vector<std::byte> result(bytes.size());
  for (int64_t start = 0; start < std::ssize(bytes); start += rows * columns * width)
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        std::memcpy(&result[start + (column * rows + row) * width],
                    &bytes[start + (row * columns + column) * width], width);
  return result;
}

/// `bytes` are all of a parameter of `type`, or one expert.
std::vector<std::byte> convertForSaving(std::vector<std::byte> bytes, const std::string &name,
                                        const TensorType &type, const FileLayout &layout) {
  const int64_t width = elementBytes(type.element);
  for (int64_t index = 0, count = std::ssize(bytes) / width; index < count; ++index)
    if (!std::isfinite(floatAt(bytes, type.element, index)))
      throw Error("nothing was saved, since ", name, " is not finite");
  const std::vector<int64_t> &shape = type.shape;
  if (layout.stacking == Stacking::Elements)
    return transposeEach(bytes, shape[0], shape[1] * shape[2], width);
  if (layout.transposed)
    return transposeEach(bytes, shape[shape.size() - 2], shape.back(), width);
  return bytes;
}

} // namespace

std::vector<TensorToWrite> describeSaved(const std::string &name, const std::string &key,
                                         const TensorType &type, const FileLayout &layout,
                                         const ParameterFetcher &fetch) {
  const auto convert = std::make_shared<ParameterFetcher>([=](std::optional<int64_t> expert) {
    return convertForSaving(fetch(expert), name, type, layout);
  });
  const std::vector<int64_t> shape = layout.arrange(type.shape);
  if (layout.pieces.empty())
    return {{key, dtypeOf(type.element), shape, [convert] { return (*convert)(std::nullopt); }}};

  const int64_t each = std::ssize(layout.pieces);
  const int64_t count = shape.front() * each;
  std::vector<TensorToWrite> tensors;
  tensors.reserve(count);
  for (int64_t index = 0; index < count; ++index)
    tensors.push_back({layout.keyOfPiece(index), dtypeOf(type.element), getPieceShape(shape, count),
                       [convert, index, each] {
                         const std::vector<std::byte> expert = (*convert)(index / each);
                         const int64_t size = std::ssize(expert) / each;
                         const auto start = expert.begin() + index % each * size;
                         return std::vector(start, start + size);
                       }});
  return tensors;
}

} // namespace graft::runtime
