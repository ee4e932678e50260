#include "MixerParts.h"

using namespace mlir;
using namespace graft;

RankedTensorType TensorParts::getType(Type whole, int64_t rank) const {
  auto type = cast<RankedTensorType>(whole);
  if (dim == kNoDim)
    return type;
  Shape shape(type.getShape());
  shape[dim] = held[rank].size();
  return type.clone(shape);
}

bool graft::needsWholeSequences(Operation *op) {
  if (isa<TokenMixerOpInterface>(op))
    return true;
  auto shardable = dyn_cast<ShardableOpInterface>(op);
  return shardable && llvm::any_of(op->getOperandTypes(), llvm::IsaPred<RowsType>) &&
         ShardingRule(shardable).mixesTokens;
}

static int64_t countHeads(Operation *mixer) {
  if (auto ofBlock = dyn_cast<TokenMixerOpInterface>(mixer))
    return ofBlock.countHeads();
  const ShardingRule rule(cast<ShardableOpInterface>(mixer));
  return rule.factors.empty() ? 1 : rule.factors.front().extent;
}

static const Factor *findHeadFactor(const ShardingRule &rule, Operation *mixer) {
  const auto *factor = std::ranges::find(rule.factors, countHeads(mixer), &Factor::extent);
  return factor == rule.factors.end() ? nullptr : factor;
}

LogicalResult graft::verifyDivisible(Operation *mixer) {
  if (auto shardable = dyn_cast<ShardableOpInterface>(mixer)) {
    const ShardingRule rule(shardable);
    const Factor *heads = findHeadFactor(rule, mixer);
    auto isShifted = [](const FactorDim &dim) { return dim.offset != 0; };
    if (heads && llvm::none_of(heads->dims, isShifted) && rule.summands.empty() &&
        rule.exchangedResults == 0)
      return success();
  }
  return mixer->emitOpError() << "mixes tokens, so context parallelism needs a sharding rule that "
                              << "divides its " << countHeads(mixer) << " heads";
}

SmallVector<TensorParts, 0> graft::divideMixer(Operation *mixer, int64_t ranks) {
  const ShardingRule rule(cast<ShardableOpInterface>(mixer));
  const Factor &heads = *findHeadFactor(rule, mixer);
  const Parts counted = splitEvenly(heads.extent, ranks, /*granularity=*/1);
  // There are no empty tensors.
  Parts held = counted;
  std::ranges::replace(held, IndexSet(), IndexSet(0, 1));

  SmallVector<TensorParts, 0> parts(rule.countTensors(), {.held = held, .counted = counted});
  for (const FactorDim &dim : heads.dims)
    parts[dim.tensor] = {
        .dim = dim.dim, .held = rule.project(held, dim), .counted = rule.project(counted, dim)};
  return parts;
}

// An op reads its rank's place from shardings, so a stand-in with those is asked.
void graft::adaptMixer(Operation *mixer, ArrayRef<TensorParts> parts, Operation *local,
                       int64_t rank) {
  auto withParts = [&](Type type, const TensorParts &of) -> Type {
    if (of.dim == kNoDim)
      return type;
    return withSharding(type,
                        getSplitSharding(type.getContext(), of.dim, of.held, /*partial=*/false));
  };
  Block operands;
  const OwningOpRef<Operation *> sharded = mixer->clone();
  for (auto [operand, of] : llvm::zip(sharded.get()->getOpOperands(), parts))
    operand.set(operands.addArgument(withParts(operand.get().getType(), of), mixer->getLoc()));
  for (auto [result, of] :
       llvm::zip(sharded.get()->getResults(), parts.take_back(mixer->getNumResults())))
    result.setType(withParts(result.getType(), of));
  cast<ShardableOpInterface>(sharded.get()).adaptToRank(local, rank);
}
