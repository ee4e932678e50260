#include "graft/Runtime/Tensor.h"

namespace graft::runtime {

static constexpr int kFirstQuantized = static_cast<int>(ElementType::NF4);
static_assert(static_cast<int>(ElementType::MXFP4) + 1 == kFirstQuantized + kFormatCount);

std::string_view nameOf(ElementType type) {
  switch (type) {
  case ElementType::F32:
    return "f32";
  case ElementType::BF16:
    return "bf16";
  case ElementType::F16:
    return "f16";
  case ElementType::I32:
    return "i32";
  case ElementType::U8:
    return "u8";
  default:
    return formatOf(type).name;
  }
}

std::vector<std::pair<std::string_view, ElementType>> elementTypesByName() {
  std::vector<std::pair<std::string_view, ElementType>> types;
  for (int index = 0; index < kFirstQuantized + kFormatCount; ++index) {
    const auto type = static_cast<ElementType>(index);
    types.emplace_back(nameOf(type), type);
  }
  return types;
}

bool isQuantized(ElementType type) { return formatIndexOf(type) >= 0; }

int formatIndexOf(ElementType type) { return static_cast<int>(type) - kFirstQuantized; }

const Format &formatOf(ElementType type) { return kFormats[formatIndexOf(type)]; }

bool isFloat(ElementType type) {
  return type == ElementType::F32 || type == ElementType::BF16 || type == ElementType::F16;
}

int64_t elementBytes(ElementType type) {
  if (type == ElementType::U8)
    return 1;
  return type == ElementType::BF16 || type == ElementType::F16 ? 2 : 4;
}

int64_t TensorType::staticElements() const {
  int64_t count = 1;
  for (int64_t size : shape)
    if (size >= 0)
      count *= size;
  return count;
}

int64_t TensorType::bytes(int64_t tokenCapacity) const {
  if (isQuantized(element))
    return layout().bytes;
  return elements(roundUp(extent.capacity(tokenCapacity), kTokenAlignment)) * elementBytes(element);
}

PackedLayout TensorType::layout() const {
  return {formatOf(element), staticElements(), block, nested};
}

std::string TensorType::str() const {
  std::string text;
  const std::string tokenDim =
      extent == Extent() ? "?" : std::string("?<").append(extent.str()).append(">");
  for (int64_t size : shape)
    text.append(size >= 0 ? std::to_string(size) : tokenDim).append("x");
  return text.append(nameOf(element));
}

} // namespace graft::runtime
