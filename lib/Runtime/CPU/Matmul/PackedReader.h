#ifndef GRAFT_LIB_RUNTIME_CPU_MATMUL_PACKEDREADER_H
#define GRAFT_LIB_RUNTIME_CPU_MATMUL_PACKEDREADER_H

#include "Lookahead.h"
#include "graft/Runtime/NestedScales.h"

#include <optional>

namespace graft::runtime::cpu {

/// A view of a quantized tensor.
class PackedReader {
public:
  explicit PackedReader(const Tensor &tensor) : PackedReader(tensor, tensor.type.layout()) {}

  /// Runs on this thread.
  void decode(int64_t first, int64_t count, float *values) const;
  /// Describes some rows of a matrix of `stride` columns, if the loops that pack panels can read
  /// them. `scales` needs room for an eighth of their elements.
  std::optional<StoredBlock> describe(int64_t first, int64_t stride, int64_t rows, int64_t columns,
                                      float *scales) const;
  /// Lists the memory of some codes.
  void list(int64_t first, int64_t stride, int64_t rows, int64_t columns, Lookahead &ahead) const;

private:
  PackedReader(const Tensor &tensor, const PackedLayout &layout);

  void decodeScales(int64_t firstBlock, std::span<float> scales) const;

  FormatLoops loops;
  const Format *format;
  int64_t block;
  uint8_t *codes;
  /// Two views of the same bytes, of which the type's `nested` picks one.
  const void *plainScales;
  NestedScales nestedScales;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_MATMUL_PACKEDREADER_H
