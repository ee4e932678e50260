// The operands of embeddings, and what the losses share with them.

#ifndef GRAFT_LIB_RUNTIME_OPERANDS_TABLES_H
#define GRAFT_LIB_RUNTIME_OPERANDS_TABLES_H

#include "Ops.h"

namespace graft::runtime {

/// The rows that this rank holds of a table: all of them, unless the op has `entries`.
struct TablePart {
  int64_t first, rows;
  /// The rows of the whole table.
  int64_t entries;
  bool isSplit;

  constexpr bool holds(int64_t index) const { return index >= first && index - first < rows; }
};

template <typename Op>
TablePart readTablePart(const OperandReader &reader, const Op &op, int64_t rows) {
  TablePart part{op.firstIndex.value_or(0), rows, op.entries.value_or(rows),
                 op.entries.has_value()};
  reader.require(part.first <= part.entries - rows, rows, " rows from ", part.first,
                 " do not fit in a table of ", part.entries);
  return part;
}

[[noreturn]] void refuseIndex(int64_t index, int64_t entries);
[[noreturn]] void refuseLabel(int64_t label, int64_t entries);

struct EmbeddingOperands {
  Operand table, indices, result;
  TablePart part;
};
EmbeddingOperands readEmbedding(OperandReader &reader);

struct EmbeddingGradOperands {
  Operand gradient, indices, result;
  TablePart part;
  /// Outside the table if there is none.
  int64_t paddingIndex;
};
EmbeddingGradOperands readEmbeddingGrad(OperandReader &reader);

} // namespace graft::runtime

#endif // GRAFT_LIB_RUNTIME_OPERANDS_TABLES_H
