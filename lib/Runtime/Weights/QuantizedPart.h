#ifndef GRAFT_LIB_RUNTIME_WEIGHTS_QUANTIZEDPART_H
#define GRAFT_LIB_RUNTIME_WEIGHTS_QUANTIZEDPART_H

#include "PackedSource.h"

namespace graft::runtime {

/// What a rank holds of a quantized tensor.
struct QuantizedPart {
  std::optional<Split> split;
  TensorType type;
  /// The bytes that it holds of a buffer of `type`. They may go past the end.
  Interval bytes;
  /// The indices of dim 0 that it has, if not all. Those past the whole's last are left out.
  std::optional<Interval> experts = std::nullopt;
};

/// Takes bytes and where they go, counted from the first that the rank holds.
using ByteWriter = std::function<void(int64_t offset, std::span<const std::byte> bytes)>;

/// Gives `write` the part's codes and scales, a bounded piece at a time, but no padding. They are
/// those of `whole`. Throws `InputError` if a block of the part spans two of the whole.
void writePart(PackedSource &whole, const QuantizedPart &part, const ByteWriter &write);

/// `Backend::store` for a quantized tensor.
void storeQuantized(Backend &backend, const Tensor &destination, const ElementReader &read);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_WEIGHTS_QUANTIZEDPART_H
