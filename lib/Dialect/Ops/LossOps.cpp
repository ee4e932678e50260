// The rules of the ops in LossOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

LogicalResult CrossEntropyOp::verify() {
  if (isSummed())
    return getCorrect() ? emitOpError() << "gives a sum, so it cannot say which tokens are correct"
                        : success();
  return verifyShape(*this, "losses", getLosses(), {ShapedType::kDynamic});
}

LogicalResult LinearCrossEntropyOp::verify() {
  if (failed(verifyTablePart(*this, getWeight())))
    return failure();
  if (!getAdapterInput() != !getAdapterWeight())
    return emitOpError() << "needs both the input and the weight of an adapter, or neither";
  for (auto [name, operand] : getGradientCandidates())
    if (hasTokenDim(operand.getType()) && elementTypeOf(operand) != elementTypeOf(getInput()))
      return emitOpError() << "needs its " << name << " to have the input's element type";
  return verifyGradients(*this, getWrt(), getGradients(), getGradientCandidates(),
                         Float32Type::get(getContext()));
}

LogicalResult MetricOp::verify() {
  if (isReservedMetricName(getName()))
    return emitOpError() << "cannot be named '" << getName() << "', which the log uses itself";
  return success();
}

//===----------------------------------------------------------------------===//
// Derivatives
//===----------------------------------------------------------------------===//

LogicalResult CrossEntropyOp::differentiate(Adjoints &adjoints) {
  if (failed(requireNoGradient(*this, adjoints, getResults().drop_front())))
    return failure();
  emit<CrossEntropyGradOp>(adjoints, getLogits(), adjoints.lookup(getLosses()), getLogits(),
                           getLabels(), getLabelSmoothingAttr(), getZLossAttr());
  return success();
}

LogicalResult SequenceMeanOp::differentiate(Adjoints &adjoints) {
  emit<SequenceMeanOp>(adjoints, getInput(), adjoints.lookup(getResult()), getRows());
  return success();
}

/// A copy of `head` that forms the gradients of the operands for which `isWanted` holds.
static LinearCrossEntropyOp formGradients(OpBuilder &builder, LinearCrossEntropyOp head,
                                          function_ref<bool(Value)> isWanted, Value tokenWeights) {
  SmallVector<StringRef> names;
  SmallVector<Type> types = {head.getLosses().getType(), head.getCorrect().getType()};
  for (auto [name, operand] : head.getGradientCandidates()) {
    if (isWanted(operand)) {
      names.push_back(name);
      types.push_back(tensorTypeOf(operand).clone(builder.getF32Type()));
    }
  }
  auto copy = LinearCrossEntropyOp::create(builder, head.getLoc(), types, head.getOperands(),
                                           head.getProperties());
  copy.setWrtAttr(builder.getStrArrayAttr(names));
  copy.getTokenWeightsMutable().assign(tokenWeights ? ValueRange(tokenWeights) : ValueRange());
  return copy;
}

/// Null if `head` does not form it.
static Value findFormedGradient(LinearCrossEntropyOp head, StringRef name) {
  for (auto [formed, gradient] :
       llvm::zip(head.getWrt().getAsValueRange<StringAttr>(), head.getGradients()))
    if (formed == name)
      return gradient;
  return nullptr;
}

/// Whether all that happens to `values` is that they are summed to a scalar.
static bool isOnlySummed(Value values) {
  auto sum = values.hasOneUse() ? dyn_cast<SumOp>(*values.user_begin()) : nullptr;
  return sum && sum.getType().getRank() == 0;
}

/// What the objective multiplies the losses by before it sums them, if that is known before `head`.
static Value findKnownWeights(LinearCrossEntropyOp head, function_ref<bool(Value)> isActive) {
  Value losses = head.getLosses();
  auto weighted = losses.hasOneUse() ? dyn_cast<MulOp>(*losses.user_begin()) : nullptr;
  if (!weighted || !isOnlySummed(weighted))
    return nullptr;
  Value weights = weighted.getLhs() == losses ? weighted.getRhs() : weighted.getLhs();
  Operation *producer = weights.getDefiningOp();
  bool isKnown = !isActive(weights) && (!producer || producer->isBeforeInBlock(head));
  return isKnown && weights.getType() == losses.getType() ? weights : nullptr;
}

Operation *LinearCrossEntropyOp::augmentForward(OpBuilder &builder,
                                                function_ref<bool(Value)> isActive) {
  if (!getGradients().empty())
    return *this;
  if (isOnlySummed(getLosses()))
    return formGradients(builder, *this, isActive, /*tokenWeights=*/nullptr);
  if (Value weights = findKnownWeights(*this, isActive))
    return formGradients(builder, *this, isActive, weights);
  // A gradient that sums over the tokens cannot be weighted afterwards.
  bool trainsHead = llvm::any_of(getGradientCandidates(), [&](const NamedValue &operand) {
    return isActive(operand.value) && !hasTokenDim(operand.value.getType());
  });
  return trainsHead ? *this : formGradients(builder, *this, isActive, /*tokenWeights=*/nullptr);
}

/// The scalar s, if `gradient` is s * `weights`. Null weights count as ones.
static Value findCommonFactor(Value gradient, Value weights) {
  if (weights) {
    auto weighted = gradient.getDefiningOp<MulOp>();
    if (!weighted || weighted.getRhs() != weights)
      return nullptr;
    gradient = weighted.getLhs();
  }
  auto repeated = gradient.getDefiningOp<BroadcastOp>();
  return repeated && shapeOf(repeated.getInput()).empty() ? repeated.getInput() : Value();
}

LogicalResult LinearCrossEntropyOp::differentiate(Adjoints &adjoints) {
  if (failed(requireNoGradient(*this, adjoints, getResults().drop_front())))
    return failure();
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  auto isWanted = [&](Value operand) { return adjoints.wants(operand); };
  auto wanted = llvm::filter_to_vector(
      getGradientCandidates(), [&](const NamedValue &operand) { return isWanted(operand.value); });
  Value gradient = adjoints.lookup(getLosses());

  Value factor = findCommonFactor(gradient, getTokenWeights());
  bool canScale = llvm::all_of(wanted, [&](const NamedValue &operand) {
    return findFormedGradient(*this, operand.name) &&
           (factor || (!getTokenWeights() && hasTokenDim(operand.value.getType())));
  });
  if (!canScale) {
    LinearCrossEntropyOp again = formGradients(builder, *this, isWanted, gradient);
    for (auto [name, operand] : wanted)
      adjoints.add(operand, findFormedGradient(again, name));
    return success();
  }
  if (!factor)
    factor = ReshapeOp::create(builder, getMatmulType(gradient, 1), gradient);
  for (auto [name, operand] : wanted)
    emit<MulOp>(adjoints, operand, findFormedGradient(*this, name), factor);
  return success();
}

//===----------------------------------------------------------------------===//
// Sharding
//===----------------------------------------------------------------------===//

void CrossEntropyOp::describeSharding(ShardingRule &) {}
void CrossEntropyGradOp::describeSharding(ShardingRule &) {}

void LinearCrossEntropyOp::describeSharding(ShardingRule &rule) {
  rule.exchangedResults = getNumResults() - getGradients().size();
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

Axis LinearCrossEntropyOp::getCommunicationAxis() {
  return getEntries() ? Axis::Tensor : Axis::None;
}

/// The ranks trade their numbers once for each chunk.
bool LinearCrossEntropyOp::matchesPeer(Operation *peer) {
  return getChunk() == cast<LinearCrossEntropyOp>(peer).getChunk();
}

void SequenceMeanOp::describeSharding(ShardingRule &rule) {
  rule.addFactor({{0, 1}, {rule.getResultTensor(0), 1}});
  rule.multiplicands = {0};
  rule.mixesTokens = true;
}

void MetricOp::describeSharding(ShardingRule &rule) {
  rule.summands = {0};
  rule.needsPartialSums = true;
}

//===----------------------------------------------------------------------===//
// Costs
//===----------------------------------------------------------------------===//

Cost LinearCrossEntropyOp::getCost() {
  // The gradient of either factor takes one more matmul.
  auto count = [&](Value input, StringRef inputName, Value weight, StringRef weightName) {
    int matmuls = 1 + (findFormedGradient(*this, inputName) ? 1 : 0) +
                  (findFormedGradient(*this, weightName) ? 1 : 0);
    return input ? 2 * matmuls * countElements(weight) : 0;
  };
  return {.flopsPerToken =
              count(getInput(), "input", getWeight(), "weight") +
              count(getAdapterInput(), "adapter_input", getAdapterWeight(), "adapter_weight") +
              count(getBypass(), "bypass", getWeight(), "weight"),
          .skipsUnlabelled = true};
}
