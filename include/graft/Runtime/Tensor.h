#ifndef GRAFT_RUNTIME_TENSOR_H
#define GRAFT_RUNTIME_TENSOR_H

#include "graft/Support/Extent.h"
#include "graft/Support/Formats.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graft::runtime {

/// The quantized ones come last, in the order of `kFormats`.
enum class ElementType : uint8_t {
  F32,
  BF16,
  F16,
  I32,
  U8,
  NF4,
  FP4,
  FP6,
  FP8,
  FP8E5M2,
  FP12,
  MXFP4
};

/// As programs spell it.
std::string_view nameOf(ElementType type);
/// All of them, by name.
std::vector<std::pair<std::string_view, ElementType>> elementTypesByName();
bool isFloat(ElementType type);
bool isQuantized(ElementType type);
/// Only for quantized types.
int formatIndexOf(ElementType type);
const Format &formatOf(ElementType type);
/// Not for quantized types.
int64_t elementBytes(ElementType type);

/// Stands for the token dim in a shape. Only dim 0 may be that.
inline constexpr int64_t kTokenDim = -1;

/// The type of a dense, row-major tensor.
struct TensorType {
  ElementType element = ElementType::F32;
  std::vector<int64_t> shape;
  /// For quantized elements: see `PackedLayout`.
  int64_t block = 0;
  int64_t nested = 0;
  /// That of the token dim. A kernel is given the default, but for routed rows beside tokens.
  Extent extent = {};

  bool operator==(const TensorType &) const = default;

  int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  bool hasTokenDim() const { return !shape.empty() && shape.front() < 0; }
  /// The product of the dims other than the token dim.
  int64_t staticElements() const;
  int64_t elements(int64_t tokens) const { return staticElements() * (hasTokenDim() ? tokens : 1); }
  /// The buffer's size, the token dim's padding included, in a program of this capacity.
  int64_t bytes(int64_t tokenCapacity) const;
  /// Only for quantized elements.
  PackedLayout layout() const;
  /// Such as `?x576xbf16`, or `?<tokens/2>x576xbf16`.
  std::string str() const;
};

/// A view of a back end's memory.
struct Tensor {
  TensorType type;
  std::byte *data = nullptr;

  template <typename T> T *as() const { return reinterpret_cast<T *>(data); }
};

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_TENSOR_H
