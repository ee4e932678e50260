// How a tensor lies on the tensor-parallel ranks. A null `ShardingAttr` means replicated.

#ifndef GRAFT_DIALECT_SHARDING_H
#define GRAFT_DIALECT_SHARDING_H

#include "graft/Dialect/Dialect.h"
#include "graft/Dialect/IndexSet.h"

namespace graft {

/// Asks `graft-partition` for the sharding of a parameter, or of an op's first result.
inline constexpr llvm::StringLiteral kShardingAttr = "graft.sharding";

/// `ShardingAttr::getDim` of a sharding that splits no static dim.
inline constexpr int64_t kNoDim = -1;

ShardingAttr getPartialSharding(mlir::MLIRContext *context);
ShardingAttr getTokenSharding(mlir::MLIRContext *context, int64_t ranks);
/// In its simplest form: not `partial` if no ranks overlap, and no split if all hold the same.
ShardingAttr getSplitSharding(mlir::MLIRContext *context, int64_t dim,
                              llvm::ArrayRef<IndexSet> parts, bool partial);
/// The sharding of terms that sum to a tensor of `sharding`, as its gradient's do.
ShardingAttr getShardingOfTerms(mlir::MLIRContext *context, ShardingAttr sharding);

inline bool isPartial(ShardingAttr sharding) { return sharding && sharding.getPartial(); }
inline bool splitsTokens(ShardingAttr sharding) {
  return sharding && sharding.getTokenShares() != 0;
}
inline bool splitsDim(ShardingAttr sharding) { return sharding && sharding.getDim() != kNoDim; }

/// Empty unless it splits a dim.
llvm::ArrayRef<IndexSet> getParts(ShardingAttr sharding);

/// Whether a tensor of this shape can have this encoding.
bool fitsShape(ShardingAttr sharding, llvm::ArrayRef<int64_t> shape);
/// Whether it is for this many ranks.
bool fitsRanks(ShardingAttr sharding, int64_t ranks);

/// Null for a type that is not a tensor.
ShardingAttr shardingOf(mlir::Type type);
inline ShardingAttr shardingOf(mlir::Value value) { return shardingOf(value.getType()); }
mlir::RankedTensorType withSharding(mlir::Type tensor, ShardingAttr sharding);

/// The type of what `rank` holds. Only a share of the tokens keeps its sharding.
mlir::Type getLocalType(mlir::Type type, int64_t rank);

/// What each of `ranks` holds of a static tensor under ZeRO: rows, or bytes if it is quantized.
mlir::RankedTensorType getDataParallelShard(mlir::RankedTensorType type, int64_t ranks);
/// What each of `ranks` holds of a tensor that has an expert for each index of dim 0.
mlir::RankedTensorType getExpertsPart(mlir::RankedTensorType type, int64_t ranks);

/// The collective that a reshard needs, if any.
std::optional<Collective> findCollective(ShardingAttr from, ShardingAttr to);

} // namespace graft

#endif // GRAFT_DIALECT_SHARDING_H
