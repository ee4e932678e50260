// Quantizes and dequantizes matrices on any back end. See docs/reference/quantization-formats.md.
//
// Tensors are in the back end's memory. Each call waits for its result, and throws `InputError` for
// operands that its op would refuse.

#ifndef GRAFT_RUNTIME_QUANTIZER_H
#define GRAFT_RUNTIME_QUANTIZER_H

#include "graft/Runtime/Backend.h"

namespace graft::runtime {

/// It must not outlive its back end.
struct OwnedTensor : Tensor {
  Backend::Memory memory;
};

/// Zeroed. With a token dim it has room for so many `rows`.
OwnedTensor allocateTensor(Backend &backend, const TensorType &type, int64_t rows = 0);

/// A float matrix in `format`, with a scale for every `block` elements. With a `seed`, which is not
/// negative, rounding is stochastic. A block with a value that is not finite decodes as NaN.
OwnedTensor quantize(Backend &backend, const Tensor &matrix, ElementType format, int64_t block,
                     std::optional<int64_t> seed = std::nullopt);

OwnedTensor dequantize(Backend &backend, const Tensor &packed,
                       ElementType element = ElementType::F32);

/// Expands only `rows`, which are in host memory. The result has the token dim, and a row for each.
OwnedTensor dequantizeRows(Backend &backend, const Tensor &packed, std::span<const int32_t> rows,
                           ElementType element = ElementType::F32);

} // namespace graft::runtime

#endif // GRAFT_RUNTIME_QUANTIZER_H
