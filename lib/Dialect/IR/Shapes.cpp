#include "graft/Dialect/Shapes.h"

#include "graft/Dialect/Sharding.h"
#include "graft/Support/Layout.h"

using namespace mlir;

namespace graft {

bool hasValidShape(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getRank() > kMaxRank)
    return false;
  int64_t elements = 1;
  for (int64_t extent : tensor.getShape().drop_front(hasTokenDim(type) ? 1 : 0)) {
    if (extent < 1 || extent > kMaxStaticElements / elements)
      return false;
    elements *= extent;
  }
  return !tensor.getEncoding() || fitsShape(shardingOf(type), tensor.getShape());
}

bool hasTokenDim(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() > 0 && tensor.isDynamicDim(0);
}

bool isFloatTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isa<FloatType>(tensor.getElementType());
}

int64_t countStaticElements(ArrayRef<int64_t> shape) {
  int64_t count = 1;
  for (int64_t extent : shape)
    if (!ShapedType::isDynamic(extent))
      count *= extent;
  return count;
}

std::optional<Shape> broadcastShapes(ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) {
  if (lhs.size() < rhs.size())
    std::swap(lhs, rhs);
  Shape result(lhs);
  for (auto [extent, other] : llvm::zip(llvm::reverse(result), llvm::reverse(rhs))) {
    if (extent == 1)
      extent = other;
    else if (other != 1 && other != extent)
      return std::nullopt;
  }
  return result;
}

int64_t getBufferBytes(RankedTensorType type, int64_t tokenCapacity) {
  int64_t elements = countStaticElements(type.getShape());
  if (auto quantized = dyn_cast<QuantizedType>(type.getElementType()))
    return roundUp(quantized.countBytes(elements), kBufferAlignment);
  if (ShardingAttr sharding = shardingOf(type); splitsTokens(sharding))
    tokenCapacity = ceilDiv(tokenCapacity, sharding.getTokenShares());
  if (hasTokenDim(type))
    elements *= roundUp(tokenCapacity, kTokenAlignment);
  return roundUp(elements * (type.getElementTypeBitWidth() / 8), kBufferAlignment);
}

} // namespace graft
