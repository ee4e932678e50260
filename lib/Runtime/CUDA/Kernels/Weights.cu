#include "Weights.h"

#include "CUDA/Matmul/Gemm.h"
#include "Copies.h"

namespace graft::runtime::cuda {

void storeFloats(Context &context, const Tensor &destination, const ElementReader &read) {
  const int64_t elements = destination.type.staticElements();
  const int64_t pieceElements = std::min(elements, int64_t{1} << 18);
  std::vector<float> values(pieceElements);
  const DeviceBytes scratch = context.allocate(pieceElements * static_cast<int64_t>(sizeof(float)));
  auto *piece = reinterpret_cast<float *>(scratch.get());
  for (int64_t first = 0; first < elements; first += pieceElements) {
    const int64_t count = std::min(pieceElements, elements - first);
    read(first, std::span(values).first(count));
    context.upload(scratch.get(), std::as_bytes(std::span(values).first(count)));
    copyRows(context.getStream(), {Array(piece)}, {Array(destination), first}, 1, count);
  }
  // The scratch is about to be freed.
  context.synchronize();
}

WeightFactor::WeightFactor(KernelBuilder &builder, const Operand &weight, ElementType type)
    : context(&builder.context()), levels(builder.products().getLevels()), weight(weight),
      type(type) {
  if (weight.type.element != type)
    copy = builder.scratch<std::byte>(weight.type.staticElements() * elementBytes(type));
}

WeightFactor::WeightFactor(KernelBuilder &builder, const Operand &weight, ElementType type,
                           Scratch<std::byte> place)
    : context(&builder.context()), levels(builder.products().getLevels()), weight(weight),
      type(type), copy(place) {}

const void *WeightFactor::expand(std::byte *workspace) const {
  if (!copy)
    return weight.data;
  const int64_t elements = weight.type.staticElements();
  const Array result(type, copy->in(workspace));
  if (isQuantized(weight.type.element))
    dequantizeInto(*context, levels, weight, result);
  else
    copyRows(context->getStream(), {Array(weight)}, {result}, 1, elements);
  return copy->in(workspace);
}

} // namespace graft::runtime::cuda
