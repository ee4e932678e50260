#include "graft/Dialect/ShardingRule.h"

#include "graft/Support/Layout.h"

using namespace mlir;
using namespace graft;

ShardingRule::ShardingRule(ShardableOpInterface op)
    : mixesTokens(isa<TokenMixerOpInterface>(*op)), op(op) {
  op.describeSharding(*this);
}

Value ShardingRule::getTensor(unsigned tensor) const {
  unsigned operands = op->getNumOperands();
  return tensor < operands ? op->getOperand(tensor) : op->getResult(tensor - operands);
}

Factor &ShardingRule::addFactor(ArrayRef<FactorDim> dims) {
  factors.push_back({.extent = 0, .dims = llvm::to_vector(dims)});
  if (!dims.empty() && hasStaticDim(dims.front()))
    factors.back().extent = shapeOf(getTensor(dims[0].tensor))[dims[0].dim] / dims[0].scale;
  return factors.back();
}

bool ShardingRule::hasStaticDim(const FactorDim &dim) const {
  auto type = dim.tensor < countTensors()
                  ? dyn_cast<RankedTensorType>(getTensor(dim.tensor).getType())
                  : nullptr;
  return type && dim.dim >= 0 && dim.dim < type.getRank() && !type.isDynamicDim(dim.dim) &&
         dim.scale > 0 && dim.group > 0;
}

LogicalResult ShardingRule::verify() const {
  for (const Factor &factor : factors) {
    if (factor.dims.empty())
      return op->emitOpError() << "has a sharding rule with a factor without dims";
    for (const FactorDim &dim : factor.dims)
      if (!hasStaticDim(dim))
        return op->emitOpError() << "has a sharding rule that names dim " << dim.dim
                                 << " of tensor " << dim.tensor << ", but its " << countTensors()
                                 << " operands and results have no such static dim";
  }
  for (unsigned operand : llvm::concat<const unsigned>(multiplicands, summands))
    if (operand >= op->getNumOperands())
      return op->emitOpError() << "has a sharding rule that names operand " << operand
                               << ", but it has " << op->getNumOperands();
  return success();
}

void ShardingRule::addBroadcastFactors(function_ref<bool(int64_t)> skip) {
  for (int64_t fromEnd = -kMaxRank; fromEnd < 0; ++fromEnd) {
    SmallVector<FactorDim> dims;
    for (unsigned tensor = 0; tensor < countTensors(); ++tensor) {
      auto type = dyn_cast<RankedTensorType>(getTensor(tensor).getType());
      int64_t dim = type ? type.getRank() + fromEnd : -1;
      if (dim >= 0 && type.getDimSize(dim) > 1)
        dims.push_back({.tensor = tensor, .dim = dim});
    }
    if (!dims.empty() && !(skip && skip(fromEnd)))
      addFactor(dims);
  }
}

Parts ShardingRule::project(ArrayRef<IndexSet> parts, const FactorDim &dim) const {
  const int64_t extent = shapeOf(getTensor(dim.tensor))[dim.dim];
  auto shift = [&](int64_t index) { return std::clamp<int64_t>(index + dim.offset, 0, extent); };
  Parts projected(parts.size());
  for (auto [indices, part] : llvm::zip(projected, parts))
    for (Interval interval : part.getIntervals())
      indices.insert({.begin = shift((interval.begin * dim.scale + dim.phase) / dim.group),
                      .end = shift(ceilDiv(interval.end * dim.scale + dim.phase, dim.group))});
  return projected;
}

std::optional<Division> ShardingRule::divideLike(unsigned tensor, ShardingAttr split) const {
  if (!splitsDim(split))
    return std::nullopt;
  ArrayRef<IndexSet> wanted = getParts(split);
  for (auto [index, factor] : llvm::enumerate(factors)) {
    for (const FactorDim &dim : factor.dims) {
      // Several indices of the factor go with each of a grouped dim, so that does not decide them.
      if (dim.tensor != tensor || dim.dim != split.getDim() || dim.group != 1)
        continue;
      Division division = {.factor = index, .parts = Parts(wanted.size())};
      for (auto [part, indices] : llvm::zip(division.parts, wanted))
        for (Interval interval : indices.getIntervals())
          part.insert({.begin = (interval.begin - dim.offset) / dim.scale,
                       .end = (interval.end - dim.offset) / dim.scale});
      if (llvm::equal(project(division.parts, dim), wanted))
        return division;
    }
  }
  return std::nullopt;
}

static const FactorDim *findDim(const Factor &factor, unsigned tensor) {
  const auto *dim =
      llvm::find_if(factor.dims, [&](const FactorDim &other) { return other.tensor == tensor; });
  return dim == factor.dims.end() ? nullptr : dim;
}

bool ShardingRule::isPossible(const Division &division) const {
  // Rows that are sorted by expert would only have to be gathered for the next matmul.
  auto canBeShared = [](Type type) {
    return hasTokenDim(type) && !extentOf(type).isSortedByExpert();
  };
  if (division.tokenShares != 0)
    return !mixesTokens && (llvm::any_of(op->getOperandTypes(), canBeShared) ||
                            llvm::any_of(op->getResultTypes(), canBeShared));
  if (!division.factor)
    return true;

  const Factor &factor = factors[*division.factor];
  if (findCovered(division.parts) != IndexSet(0, factor.extent))
    return false;
  auto isOneInterval = [](const IndexSet &part) { return part.getIntervals().size() == 1; };
  if (factor.needsIntervals &&
      (!llvm::all_of(division.parts, isOneInterval) || !findShared(division.parts).empty()))
    return false;
  // There are no empty tensors.
  return llvm::all_of(factor.dims, [&](const FactorDim &dim) {
    return llvm::none_of(project(division.parts, dim), std::mem_fn(&IndexSet::empty));
  });
}

/// Whether the tensor has what the division divides. With nothing divided, all do.
bool ShardingRule::isDivided(const Division &division, unsigned tensor) const {
  if (division.tokenShares != 0)
    return hasTokenDim(getTensor(tensor).getType());
  return !division.factor || findDim(factors[*division.factor], tensor);
}

ShardingAttr ShardingRule::getSharding(const Division &division, unsigned tensor,
                                       bool partial) const {
  MLIRContext *context = op->getContext();
  if (division.tokenShares != 0 && isDivided(division, tensor))
    return getTokenSharding(context, division.tokenShares);
  const FactorDim *dim = division.factor ? findDim(factors[*division.factor], tensor) : nullptr;
  if (!dim)
    return partial ? getPartialSharding(context) : nullptr;
  // A grouped result sums over its group, of which a rank may have only some.
  partial |= dim->group != 1 && tensor >= op->getNumOperands();
  return getSplitSharding(context, dim->dim, project(division.parts, *dim), partial);
}

/// With `keepsTerms`, the multiplicand and the summands are partial, and so are the results.
std::optional<Shardings> ShardingRule::getShardings(const Division &division, bool keepsTerms,
                                                    std::optional<unsigned> multiplicand) const {
  bool sumsOverRanks = !isDivided(division, getResultTensor(0));
  // Ranks that overlap would each add the same.
  if (!keepsTerms && sumsOverRanks && !findShared(division.parts).empty())
    return std::nullopt;

  Shardings shardings;
  for (unsigned tensor = 0; tensor < op->getNumOperands(); ++tensor) {
    bool isSummand = llvm::is_contained(summands, tensor);
    bool isTerm = keepsTerms && (isSummand || tensor == multiplicand);
    // Each rank's term would then meet only that rank's part of the rest.
    if (isTerm && !isDivided(division, tensor) && !(isSummand && sumsOverRanks))
      return std::nullopt;
    shardings.push_back(getSharding(division, tensor, isTerm || (isSummand && sumsOverRanks)));
  }
  for (unsigned result = 0; result < op->getNumResults(); ++result) {
    unsigned tensor = getResultTensor(result);
    bool isExchanged = division.factor && result < exchangedResults;
    bool partial = keepsTerms || (!isDivided(division, tensor) && !isExchanged);
    shardings.push_back(getSharding(division, tensor, partial));
  }
  return shardings;
}

SmallVector<Shardings, 2> ShardingRule::getShardings(const Division &division) const {
  SmallVector<Shardings, 2> choices;
  if (!isPossible(division))
    return choices;
  auto add = [&](bool keepsTerms, std::optional<unsigned> multiplicand) {
    std::optional<Shardings> choice = getShardings(division, keepsTerms, multiplicand);
    if (choice && !llvm::is_contained(choices, *choice))
      choices.push_back(*choice);
  };
  if (!needsPartialSums)
    add(/*keepsTerms=*/false, std::nullopt);
  for (unsigned multiplicand : multiplicands)
    add(/*keepsTerms=*/true, multiplicand);
  if (multiplicands.empty() && !summands.empty())
    add(/*keepsTerms=*/true, std::nullopt);
  return choices;
}

bool ShardingRule::admitsTypes(int64_t ranks) const {
  Shardings present;
  for (unsigned tensor = 0; tensor < countTensors(); ++tensor)
    present.push_back(shardingOf(getTensor(tensor)));
  auto admits = [&](const Division &division) {
    return llvm::is_contained(getShardings(division), present);
  };
  for (unsigned tensor = 0; tensor < countTensors(); ++tensor)
    if (auto division = divideLike(tensor, present[tensor]); division && admits(*division))
      return true;
  return admits({}) || admits({.tokenShares = ranks});
}
