#include "Tables.h"

namespace graft::runtime {

void refuseIndex(int64_t index, int64_t entries) {
  throw InputError("index ", index, " is outside a table of ", entries, " rows");
}

void refuseLabel(int64_t label, int64_t entries) {
  throw InputError("label ", label, " is outside a vocabulary of ", entries);
}

EmbeddingOperands readEmbedding(OperandReader &reader) {
  const ops::Embedding op(reader);
  return {op.table, op.indices, op.result, readTablePart(reader, op, op.table.dim(0))};
}

EmbeddingGradOperands readEmbeddingGrad(OperandReader &reader) {
  const ops::EmbeddingGrad op(reader);
  TablePart part = readTablePart(reader, op, op.result.dim(0));
  return {op.gradient, op.indices, op.result, part, op.paddingIndex.value_or(part.entries)};
}

} // namespace graft::runtime
