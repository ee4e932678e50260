#ifndef GRAFT_LIB_RUNTIME_CPU_MATMUL_WEIGHT_H
#define GRAFT_LIB_RUNTIME_CPU_MATMUL_WEIGHT_H

#include "Elements.h"
#include "PackedReader.h"

#include <optional>

namespace graft::runtime::cpu {

/// A stored matrix as the right factor of a matmul: dequantized or rounded to the input's type.
struct Weight {
  Tensor stored;
  /// Whether it is stored as `[out, in]`, as a `linear` has it.
  bool transposed;
  ElementType inputType;
  /// The stored rows that it is made of.
  Span rows = {0, stored.type.shape[0]};

  int64_t storedRows() const { return rows.count; }
  int64_t storedColumns() const { return stored.type.shape[1]; }
  int64_t inputs() const { return transposed ? storedColumns() : storedRows(); }
  int64_t outputs() const { return transposed ? storedRows() : storedColumns(); }

  /// Not for a quantized weight.
  Elements elements() const { return Elements(stored) + rows.first * storedColumns(); }

  /// Whether the stored elements are already what a `WeightReader` would write as `type`.
  bool isStoredAs(ElementType type) const {
    return stored.type.element == type && inputType == type;
  }
};

/// Gives a weight's values in the order that they are stored in, on this thread.
class WeightReader {
public:
  explicit WeightReader(const Weight &weight);

  Elements elements() const { return stored; }
  int64_t storedColumns() const { return stride; }

  /// `result` is fp32 or of the input's type.
  void expand(int64_t first, int64_t count, Elements result) const;
  /// Describes some of the stored rows from the element `first` on, if the loops that pack panels
  /// can read them as they lie. `scales` needs room for an eighth of their elements.
  std::optional<StoredBlock> describe(int64_t first, int64_t rows, int64_t columns,
                                      float *scales) const;
  /// The same for codes alone, whose values the caller must round to the input's type.
  std::optional<StoredBlock> describeCodes(int64_t first, int64_t rows, int64_t columns,
                                           float *scales) const;
  /// Lists the memory of some stored rows, from the element `first` on.
  void list(int64_t first, int64_t rows, int64_t columns, Lookahead &ahead) const;

private:
  /// Whether the input's type cannot hold every stored value.
  bool needsRounding() const { return inputType != ElementType::F32 && inputType != stored.type; }
  void widen(int64_t first, int64_t count, float *values) const;

  Elements stored;
  int64_t stride;
  ElementType inputType;
  std::optional<PackedReader> quantized;
  /// Where the weight starts among the elements of `quantized`.
  int64_t origin;
};

} // namespace graft::runtime::cpu

#endif // GRAFT_LIB_RUNTIME_CPU_MATMUL_WEIGHT_H
