// The rules of the ops in EmbeddingOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

template <typename Op> static LogicalResult verifyLookup(Op op, Value table) {
  if (failed(verifyTablePart(op, table)))
    return failure();
  int64_t entries = op.getEntries().value_or(shapeOf(table).front());
  std::optional<int64_t> paddingIndex = op.getPaddingIndex();
  if (paddingIndex && *paddingIndex >= entries)
    return op->emitOpError() << "has padding index " << *paddingIndex << ", but only " << entries
                             << " entries";
  return success();
}

LogicalResult EmbeddingOp::verify() { return verifyLookup(*this, getTable()); }

LogicalResult EmbeddingGradOp::verify() { return verifyLookup(*this, getResult()); }

LogicalResult EmbeddingOp::differentiate(Adjoints &adjoints) {
  emit<EmbeddingGradOp>(adjoints, getTable(), adjoints.lookup(getResult()), getIndices(),
                        getPaddingIndexAttr(), getFirstIndexAttr(), getEntriesAttr());
  return success();
}

void EmbeddingOp::describeSharding(ShardingRule &rule) {
  // A table that is already a part is not divided again.
  if (!getEntries())
    addVocabulary(rule, 0);
  rule.addFactor({{0, 1}, {2, 1}});
}

void EmbeddingOp::adaptToRank(Operation *local, int64_t rank) {
  adaptTable<EmbeddingOp>(local, getTable(), rank);
}

void EmbeddingGradOp::describeSharding(ShardingRule &rule) {
  // It follows its table.
  if (!getEntries())
    addVocabulary(rule, 2).preferredGranularity = 0;
  rule.addFactor({{0, 1}, {2, 1}});
  rule.multiplicands = {0};
}

void EmbeddingGradOp::adaptToRank(Operation *local, int64_t rank) {
  adaptTable<EmbeddingGradOp>(local, getResult(), rank);
}
