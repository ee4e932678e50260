// The operands of `quantize`.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_QUANTIZATION_H
#define GRAFT_LIB_RUNTIME_OPERANDS_QUANTIZATION_H

#include "Codec.h"
#include "Ops.h"
#include "graft/Runtime/Random.h"

namespace graft::runtime {

/// An element's random bits depend on the seed and on its place in the whole tensor alone.
struct Rounding {
  bool isStochastic;
  uint64_t seed;
  /// The place of the operand's first element.
  int64_t firstElement;

  constexpr uint32_t noiseAt(int64_t element) const {
    return static_cast<uint32_t>(deriveKey(seed, firstElement + element) >>
                                 (64 - codec::kNoiseBits));
  }
};

struct QuantizeOperands {
  Operand input, result;
  Rounding rounding;
};
QuantizeOperands readQuantize(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_QUANTIZATION_H
