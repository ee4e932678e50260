// Each op's sharding rule. Tensors are numbered: the operands, and then the results. Every op can
// be divided by tokens unless it says that it mixes them.

#include "graft/Dialect/Functions.h"
#include "graft/Dialect/ShardingRule.h"

#include <numeric>

using namespace mlir;
using namespace graft;

/// A quantization block, and a whole number of vectors on any machine.
static constexpr int64_t kFeatureGranularity = 64;

/// The first index that `rank` holds of `value`, if that is split along `dim`.
static std::optional<int64_t> findFirstIndex(Value value, int64_t dim, int64_t rank) {
  ShardingAttr sharding = shardingOf(value);
  if (!splitsDim(sharding) || sharding.getDim() != dim)
    return std::nullopt;
  return getParts(sharding)[rank].front();
}

static void addIfPresent(SmallVectorImpl<unsigned> &tensors, OperandRange optional) {
  if (!optional.empty())
    tensors.push_back(optional.getBeginOperandIndex());
}

static void addIfPresent(Factor &factor, OperandRange optional, int64_t dim) {
  if (!optional.empty())
    factor.dims.push_back({.tensor = optional.getBeginOperandIndex(), .dim = dim});
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

static void describeMap(ShardingRule &rule, ArrayRef<unsigned> multiplicands) {
  rule.addBroadcastFactors();
  rule.multiplicands.assign(multiplicands);
}

static void describeSum(ShardingRule &rule) {
  rule.addBroadcastFactors();
  rule.summands = {0, 1};
}

/// An activation stands between two products, which need no exchange if it is split.
static void describeActivation(ShardingRule &rule, Function function,
                               ArrayRef<unsigned> multiplicands) {
  describeMap(rule, multiplicands);
  if (isActivation(function) && hasTokenDim(rule.getTensor(0).getType()) &&
      rule.factors.size() == 1)
    rule.factors.front().preferredGranularity = kFeatureGranularity;
}

void AddOp::describeSharding(ShardingRule &rule) { describeSum(rule); }
void SubOp::describeSharding(ShardingRule &rule) { describeSum(rule); }
void MulOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0, 1}); }
void DivOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void PowOp::describeSharding(ShardingRule &rule) { describeMap(rule, {}); }
void CastOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void UnaryGradOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void GatedGradOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void GatedOp::describeSharding(ShardingRule &rule) { describeActivation(rule, getFunction(), {1}); }

void UnaryOp::describeSharding(ShardingRule &rule) {
  describeActivation(rule, getFunction(), {});
  if (getFunction() == Function::Neg)
    rule.multiplicands = {0};
}

void DropoutOp::describeSharding(ShardingRule &rule) {
  rule.multiplicands = {0};
  // Only then is a rank's part one run of each token's elements.
  if (shapeOf(getInput()).size() > 1)
    rule.addFactor({{0, 1}, {rule.getResultTensor(0), 1}}).needsIntervals = true;
}

void DropoutOp::adaptToRank(Operation *local, int64_t rank) {
  if (std::optional<int64_t> first = findFirstIndex(getInput(), 1, rank))
    cast<DropoutOp>(local).setFirstElement(*first *
                                           countStaticElements(shapeOf(getInput()).drop_front(2)));
}

//===----------------------------------------------------------------------===//
// Shape ops
//===----------------------------------------------------------------------===//

/// Two dims that start at the same stride share their outermost indices.
void ReshapeOp::describeSharding(ShardingRule &rule) {
  rule.multiplicands = {0};
  ArrayRef<int64_t> from = shapeOf(getInput());
  ArrayRef<int64_t> to = getType().getShape();
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    for (int64_t j = 0; j < std::ssize(to); ++j) {
      if (from[i] <= 1 || to[j] <= 1 ||
          countStaticElements(from.take_front(i)) != countStaticElements(to.take_front(j)))
        continue;
      int64_t shared = std::gcd(from[i], to[j]);
      rule.addFactor({{.tensor = 0, .dim = i, .scale = from[i] / shared},
                      {.tensor = 1, .dim = j, .scale = to[j] / shared}});
    }
  }
}

void TransposeOp::describeSharding(ShardingRule &rule) {
  rule.multiplicands = {0};
  for (auto [resultDim, inputDim] : llvm::enumerate(getPermutation()))
    if (!getType().isDynamicDim(resultDim))
      rule.addFactor({{0, inputDim}, {1, static_cast<int64_t>(resultDim)}});
}

/// The factors of an op whose tensors differ only in `dim`.
static void addOtherDims(ShardingRule &rule, int64_t dim) {
  int64_t rank = tensorTypeOf(rule.getTensor(0)).getRank();
  rule.addBroadcastFactors([&](int64_t fromEnd) { return rank + fromEnd == dim; });
}

void SliceOp::describeSharding(ShardingRule &rule) {
  rule.multiplicands = {0};
  addOtherDims(rule, getDim());
  rule.addFactor({{0, getDim()}, {.tensor = 1, .dim = getDim(), .offset = -getStart()}});
}

void SliceOp::adaptToRank(Operation *local, int64_t rank) {
  if (findFirstIndex(getInput(), getDim(), rank))
    cast<SliceOp>(local).setStart(getParts(shardingOf(getInput()))[rank].countBelow(getStart()));
}

void PadOp::describeSharding(ShardingRule &rule) {
  rule.multiplicands = {0};
  addOtherDims(rule, getDim());
}

void ConcatOp::describeSharding(ShardingRule &rule) {
  addOtherDims(rule, getDim());
  Factor &joined = rule.addFactor({{rule.getResultTensor(0), getDim()}});
  int64_t start = 0;
  for (OpOperand &input : getInputsMutable()) {
    rule.summands.push_back(input.getOperandNumber());
    joined.dims.push_back({.tensor = input.getOperandNumber(), .dim = getDim(), .offset = -start});
    start += shapeOf(input.get())[getDim()];
  }
}

void BroadcastOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }
void SumOp::describeSharding(ShardingRule &rule) { describeMap(rule, {0}); }

void MeanOp::describeSharding(ShardingRule &rule) {
  describeMap(rule, {0});
  // The means of uneven parts do not add up to the whole's.
  llvm::erase_if(rule.factors, [](const Factor &factor) { return factor.dims.size() == 1; });
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

void LinearOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {1, 1}});
  Factor &outputs = rule.addFactor({{1, 0}, {rule.getResultTensor(0), 1}});
  addIfPresent(outputs, getBiasMutable(), 0);
  addIfPresent(outputs, getAddendMutable(), 1);
  rule.multiplicands = {0};
  addIfPresent(rule.summands, getBiasMutable());
  addIfPresent(rule.summands, getAddendMutable());
}

void MatmulOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {1, 0}});
  addIfPresent(rule.addFactor({{1, 1}, {rule.getResultTensor(0), 1}}), getAddendMutable(), 1);
  rule.multiplicands = {0};
  addIfPresent(rule.summands, getAddendMutable());
}

void WeightGradOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {2, 0}});
  rule.addFactor({{1, 1}, {2, 1}});
  rule.multiplicands = {0, 1};
}

void SquaredNormsOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 0}, {1, 0}});
  rule.addFactor({{0, 1}, {2, 1}});
  rule.factors[1 - getDim()].dims.push_back({.tensor = rule.getResultTensor(0), .dim = 0});
}

/// A part would have other blocks than the whole, and so other scales.
void QuantizeOp::describeSharding(ShardingRule &) {}

void DequantizeOp::describeSharding(ShardingRule &rule) {
  // Only a parameter can be had in parts, since it is cut as it is loaded.
  if (!getInput().getDefiningOp<QuantizeOp>())
    rule.addBroadcastFactors();
}

static Factor &addVocabulary(ShardingRule &rule, unsigned table) {
  Factor &vocabulary = rule.addFactor({{table, 0}});
  vocabulary.needsIntervals = true;
  vocabulary.preferredGranularity = kFeatureGranularity;
  return vocabulary;
}

template <typename Op> static void adaptTable(Operation *local, Value table, int64_t rank) {
  if (std::optional<int64_t> first = findFirstIndex(table, 0, rank)) {
    cast<Op>(local).setFirstIndex(first);
    cast<Op>(local).setEntries(shapeOf(table).front());
  }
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

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

static void describeNorm(ShardingRule &rule) {
  rule.addBroadcastFactors([](int64_t fromEnd) { return fromEnd == -1; });
}

template <typename Op> static void describeNormGrad(Op op, ShardingRule &rule) {
  describeNorm(rule);
  rule.multiplicands = {0};
  addIfPresent(rule.summands, op.getAddendMutable());
}

void RmsNormOp::describeSharding(ShardingRule &rule) { describeNorm(rule); }
void LayerNormOp::describeSharding(ShardingRule &rule) { describeNorm(rule); }
void RmsNormGradOp::describeSharding(ShardingRule &rule) { describeNormGrad(*this, rule); }
void LayerNormGradOp::describeSharding(ShardingRule &rule) { describeNormGrad(*this, rule); }

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

void RotaryTableOp::describeSharding(ShardingRule &) {}

void RopeOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {rule.getResultTensor(0), 1}});
  rule.multiplicands = {0};
}

template <typename Op> static int64_t getGroupSize(Op op) {
  return shapeOf(op.getQuery())[1] / shapeOf(op.getKey())[1];
}

/// Dim 1 of every tensor counts query heads, or key-value heads that groups of them share.
template <typename Op> static Factor &describeAttention(Op op, ShardingRule &rule) {
  rule.mixesTokens = true;
  SmallVector<FactorDim> dims;
  for (unsigned tensor = 0; tensor < rule.countTensors(); ++tensor) {
    Value value = rule.getTensor(tensor);
    if (value == op.getRows())
      continue;
    bool isShared = shapeOf(value)[1] != shapeOf(op.getQuery())[1];
    dims.push_back({.tensor = tensor, .dim = 1, .group = isShared ? getGroupSize(op) : 1});
  }
  Factor &heads = rule.addFactor(dims);
  heads.needsIntervals = true;
  return heads;
}

template <typename Op> static void adaptAttention(Op op, Operation *local, int64_t rank) {
  if (std::optional<int64_t> first = findFirstIndex(op.getQuery(), 1, rank)) {
    cast<Op>(local).setFirstHead(first);
    cast<Op>(local).setGroup(getGroupSize(op));
  }
}

void AttentionOp::describeSharding(ShardingRule &rule) {
  describeAttention(*this, rule).preferredGranularity = 1;
}

void AttentionOp::adaptToRank(Operation *local, int64_t rank) {
  adaptAttention(*this, local, rank);
}

void AttentionGradOp::describeSharding(ShardingRule &rule) { describeAttention(*this, rule); }

void AttentionGradOp::adaptToRank(Operation *local, int64_t rank) {
  adaptAttention(*this, local, rank);
}

//===----------------------------------------------------------------------===//
// Losses
//===----------------------------------------------------------------------===//

void CrossEntropyOp::describeSharding(ShardingRule &) {}
void CrossEntropyGradOp::describeSharding(ShardingRule &) {}

void LinearCrossEntropyOp::describeSharding(ShardingRule &rule) {
  rule.exchangedResult = 0;
  Factor &vocabulary = addVocabulary(rule, 1);
  addIfPresent(vocabulary, getBiasMutable(), 0);
  addIfPresent(vocabulary, getGainMutable(), 0);
  addIfPresent(vocabulary, getAdapterWeightMutable(), 0);
  for (OpResult gradient : getGradients())
    if (!hasTokenDim(gradient.getType()))
      vocabulary.dims.push_back({rule.getResultTensor(gradient.getResultNumber()), 0});
}

void LinearCrossEntropyOp::adaptToRank(Operation *local, int64_t rank) {
  adaptTable<LinearCrossEntropyOp>(local, getWeight(), rank);
}
