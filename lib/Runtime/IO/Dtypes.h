// The safetensors dtypes that the runtime reads or writes.

#ifndef GRAFT_LIB_RUNTIME_IO_DTYPES_H
#define GRAFT_LIB_RUNTIME_IO_DTYPES_H

#include "graft/Runtime/Tensor.h"

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

namespace graft::runtime {

static_assert(std::endian::native == std::endian::little, "files are read without swapping bytes");

/// None for a dtype that the runtime has no use for.
constexpr std::optional<int64_t> dtypeBytes(std::string_view dtype) {
  if (dtype == "U8")
    return 1;
  if (dtype == "F16" || dtype == "BF16")
    return 2;
  if (dtype == "F32" || dtype == "I32")
    return 4;
  if (dtype == "I64")
    return 8;
  return std::nullopt;
}

/// A quantized tensor is stored as its bytes.
constexpr const char *dtypeOf(ElementType type) {
  switch (type) {
  case ElementType::F32:
    return "F32";
  case ElementType::BF16:
    return "BF16";
  case ElementType::F16:
    return "F16";
  case ElementType::I32:
    return "I32";
  default:
    return "U8";
  }
}

constexpr float widenBFloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

constexpr float widenFloat16(uint16_t bits) {
  const uint32_t exponent = (bits >> 10) & 0x1fU;
  const uint32_t mantissa = bits & 0x3ffU;
  const uint32_t wideExponent = exponent == 0x1f ? 0xff : exponent + (127 - 15);
  const float magnitude = exponent == 0 ? static_cast<float>(mantissa) * 0x1p-24F
                                        : std::bit_cast<float>(wideExponent << 23 | mantissa << 13);
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_IO_DTYPES_H
