#include "Quantization.h"

namespace graft::runtime {

QuantizeOperands readQuantize(OperandReader &reader) {
  const ops::Quantize op(reader);
  const TensorType &packed = op.result.type;
  reader.require(packed.nested == 0, "result must be quantized, without nested scales");
  // Blocks that are encoded side by side must not share a byte of codes.
  reader.require(packed.block % kCodesPerWord == 0, "the block must be a multiple of ",
                 kCodesPerWord, ", but is ", packed.block);
  // No op has this. The runtime sets it when it quantizes a weight piece by piece.
  const int64_t firstElement = reader.has("first_element") ? reader.integer("first_element", 0) : 0;
  reader.require(firstElement <= kMaxStaticElements, "first_element is too large");
  return {op.input,
          op.result,
          {.isStochastic = op.seed.has_value(),
           .seed = static_cast<uint64_t>(op.seed.value_or(0)),
           .firstElement = firstElement}};
}

} // namespace graft::runtime
