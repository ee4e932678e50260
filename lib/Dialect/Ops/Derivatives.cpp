// Reverse-mode rules. A rule is called only if some operand is wanted and some result has a
// gradient, and it builds nothing for the operands that are not wanted.

#include "graft/Dialect/Adjoints.h"
#include "graft/Dialect/Builders.h"

using namespace mlir;
using namespace graft;

static RankedTensorType gradientType(Value value) { return Adjoints::getGradientType(value); }

/// Builds an `Op` of the gradient's type, and adds it to the gradient of `operand` if that is
/// wanted.
template <typename Op, typename... Arguments>
static void emit(Adjoints &adjoints, Value operand, Arguments... arguments) {
  if (adjoints.wants(operand))
    adjoints.add(operand, Op::create(adjoints.getBuilder(), gradientType(operand), arguments...));
}

/// As `emit`, for an `operand` that may have been broadcast to the shape of `gradient`.
template <typename Op>
static void emitBroadcast(Adjoints &adjoints, Value operand, Value gradient, Value other) {
  if (!adjoints.wants(operand))
    return;
  Type type = gradientType(operand).clone(shapeOf(gradient));
  adjoints.add(operand, Op::create(adjoints.getBuilder(), type, gradient, other));
}

static LogicalResult requireNoGradient(Operation *op, Adjoints &adjoints, ValueRange sideResults) {
  if (llvm::any_of(sideResults, [&](Value result) { return adjoints.lookup(result); }))
    return op->emitOpError() << "has a derivative rule for its first result only";
  return success();
}

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

LogicalResult AddOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  adjoints.add(getLhs(), gradient);
  adjoints.add(getRhs(), gradient);
  return success();
}

LogicalResult SubOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  adjoints.add(getLhs(), gradient);
  if (adjoints.wants(getRhs()))
    adjoints.add(getRhs(), buildScaled(adjoints.getBuilder(), gradient, -1));
  return success();
}

LogicalResult MulOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  emitBroadcast<MulOp>(adjoints, getLhs(), gradient, getRhs());
  emitBroadcast<MulOp>(adjoints, getRhs(), gradient, getLhs());
  return success();
}

LogicalResult DivOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  emitBroadcast<DivOp>(adjoints, getLhs(), gradient, getRhs());
  if (adjoints.wants(getRhs())) {
    ImplicitLocOpBuilder &builder = adjoints.getBuilder();
    Value product = MulOp::create(builder, gradient.getType(), gradient, getResult());
    emitBroadcast<DivOp>(adjoints, getRhs(), buildScaled(builder, product, -1), getRhs());
  }
  return success();
}

LogicalResult PowOp::differentiate(Adjoints &adjoints) {
  // The general formula would be 0 * infinity at an input of zero.
  if (getExponent() == 0)
    return success();
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  Value power = PowOp::create(builder, getType(), getInput(), getExponent() - 1);
  Value slope = buildScaled(builder, power, getExponent());
  emit<MulOp>(adjoints, getInput(), adjoints.lookup(getResult()), slope);
  return success();
}

LogicalResult CastOp::differentiate(Adjoints &adjoints) {
  adjoints.add(getInput(), adjoints.lookup(getResult()));
  return success();
}

LogicalResult UnaryOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  // Its slope is constant, so the input need not be saved.
  if (getFunction() == Function::Neg)
    emit<UnaryOp>(adjoints, getInput(), Function::Neg, gradient);
  else
    emit<UnaryGradOp>(adjoints, getInput(), getFunction(), gradient, getInput());
  return success();
}

LogicalResult GatedOp::differentiate(Adjoints &adjoints) {
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  Value gradient = adjoints.lookup(getResult());
  if (!adjoints.wants(getGate())) {
    emit<GatedOp>(adjoints, getUp(), getFunction(), getGate(), gradient);
  } else if (!adjoints.wants(getUp())) {
    Value scaled = MulOp::create(builder, gradient.getType(), gradient, getUp());
    emit<UnaryGradOp>(adjoints, getGate(), getFunction(), scaled, getGate());
  } else {
    auto both = GatedGradOp::create(builder, getGate().getType(), getUp().getType(), getFunction(),
                                    gradient, getGate(), getUp());
    adjoints.add(getGate(), both.getGateGradient());
    adjoints.add(getUp(), both.getUpGradient());
  }
  return success();
}

LogicalResult DropoutOp::differentiate(Adjoints &adjoints) {
  emit<DropoutOp>(adjoints, getInput(), adjoints.lookup(getResult()), getRows(), getProbability(),
                  getSite(), getFirstElementAttr());
  return success();
}

//===----------------------------------------------------------------------===//
// Shape ops
//===----------------------------------------------------------------------===//

LogicalResult ReshapeOp::differentiate(Adjoints &adjoints) {
  emit<ReshapeOp>(adjoints, getInput(), adjoints.lookup(getResult()));
  return success();
}

LogicalResult TransposeOp::differentiate(Adjoints &adjoints) {
  Shape inverse(getPermutation().size());
  for (auto [resultDim, inputDim] : llvm::enumerate(getPermutation()))
    inverse[inputDim] = static_cast<int64_t>(resultDim);
  emit<TransposeOp>(adjoints, getInput(), adjoints.lookup(getResult()), ArrayRef(inverse));
  return success();
}

LogicalResult SliceOp::differentiate(Adjoints &adjoints) {
  emit<PadOp>(adjoints, getInput(), adjoints.lookup(getResult()), getDim(), getStart());
  return success();
}

LogicalResult PadOp::differentiate(Adjoints &adjoints) {
  emit<SliceOp>(adjoints, getInput(), adjoints.lookup(getResult()), getDim(), getStart());
  return success();
}

LogicalResult ConcatOp::differentiate(Adjoints &adjoints) {
  int64_t start = 0;
  for (Value input : getInputs()) {
    emit<SliceOp>(adjoints, input, adjoints.lookup(getResult()), getDim(), start);
    start += shapeOf(input)[getDim()];
  }
  return success();
}

LogicalResult BroadcastOp::differentiate(Adjoints &adjoints) {
  adjoints.add(getInput(), adjoints.lookup(getResult()));
  return success();
}

LogicalResult SumOp::differentiate(Adjoints &adjoints) {
  emit<BroadcastOp>(adjoints, getInput(), adjoints.lookup(getResult()));
  return success();
}

LogicalResult MeanOp::differentiate(Adjoints &adjoints) {
  int64_t count = countStaticElements(shapeOf(getInput())) / countStaticElements(shapeOf(*this));
  Value share = buildScaled(adjoints.getBuilder(), adjoints.lookup(getResult()),
                            1 / static_cast<double>(count));
  emit<BroadcastOp>(adjoints, getInput(), share);
  return success();
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

// In both products the weight's gradient comes first. It is the last use of the saved input, whose
// memory the input's gradient can then take.

LogicalResult LinearOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  adjoints.add(getAddend(), gradient);
  adjoints.add(getBias(), gradient);
  emit<WeightGradOp>(adjoints, getWeight(), gradient, getInput());
  emit<MatmulOp>(adjoints, getInput(), gradient, getWeight(), /*addend=*/Value(),
                 /*module=*/StringAttr());
  return success();
}

LogicalResult MatmulOp::differentiate(Adjoints &adjoints) {
  Value gradient = adjoints.lookup(getResult());
  adjoints.add(getAddend(), gradient);
  emit<WeightGradOp>(adjoints, getWeight(), getInput(), gradient);
  if (adjoints.wants(getInput()))
    adjoints.add(getInput(), buildLinear(adjoints.getBuilder(), gradient, getWeight()));
  return success();
}

LogicalResult EmbeddingOp::differentiate(Adjoints &adjoints) {
  emit<EmbeddingGradOp>(adjoints, getTable(), adjoints.lookup(getResult()), getIndices(),
                        getPaddingIndexAttr(), getFirstIndexAttr(), getEntriesAttr());
  return success();
}

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

template <typename GradOp, typename Op>
static LogicalResult differentiateNorm(Op op, Adjoints &adjoints) {
  Value gradient = adjoints.lookup(op.getResult());
  if (adjoints.wants(op.getWeight())) {
    Op normalized = cast<Op>(adjoints.getBuilder().clone(*op));
    normalized.getWeightMutable().clear();
    if constexpr (std::is_same_v<Op, LayerNormOp>)
      normalized.getBiasMutable().clear();
    emitBroadcast<MulOp>(adjoints, op.getWeight(), gradient, normalized);
  }
  emit<GradOp>(adjoints, op.getInput(), gradient, op.getInput(), op.getWeight(),
               /*addend=*/Value(), op.getEpsilon());
  return success();
}

LogicalResult RmsNormOp::differentiate(Adjoints &adjoints) {
  return differentiateNorm<RmsNormGradOp>(*this, adjoints);
}

LogicalResult LayerNormOp::differentiate(Adjoints &adjoints) {
  adjoints.add(getBias(), adjoints.lookup(getResult()));
  return differentiateNorm<LayerNormGradOp>(*this, adjoints);
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

LogicalResult RopeOp::differentiate(Adjoints &adjoints) {
  if (adjoints.wants(getCos()) || adjoints.wants(getSin()))
    return emitOpError() << "has no derivative rule for its tables";
  emit<RopeOp>(adjoints, getInput(), adjoints.lookup(getResult()), getCos(), getSin(),
               !getInverse());
  return success();
}

LogicalResult AttentionOp::differentiate(Adjoints &adjoints) {
  if (failed(requireNoGradient(*this, adjoints, getLogsumexp())))
    return failure();
  SmallVector<StringRef> names;
  SmallVector<Value> wanted;
  for (auto [name, operand] : {std::pair("query", getQuery()), std::pair("key", getKey()),
                               std::pair("value", getValue())}) {
    if (adjoints.wants(operand)) {
      names.push_back(name);
      wanted.push_back(operand);
    }
  }
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  auto backward = AttentionGradOp::create(
      builder, ValueRange(wanted).getTypes(), adjoints.lookup(getResult()), getQuery(), getKey(),
      getValue(), getResult(), getLogsumexp(), getRows(), builder.getStrArrayAttr(names),
      getScale(), getWindow(), getProbability(), getSite(), getFirstHeadAttr(), getGroupAttr(),
      getSoftcapAttr());
  backward.setRoundWeights(getRoundWeights());
  for (auto [operand, gradient] : llvm::zip(wanted, backward.getGradients()))
    adjoints.add(operand, gradient);
  return success();
}

//===----------------------------------------------------------------------===//
// Losses
//===----------------------------------------------------------------------===//

LogicalResult CrossEntropyOp::differentiate(Adjoints &adjoints) {
  emit<CrossEntropyGradOp>(adjoints, getLogits(), adjoints.lookup(getLoss()), getLogits(),
                           getLabels(), getLabelSmoothingAttr(), getZLossAttr());
  return success();
}

SmallVector<std::pair<StringRef, Value>> LinearCrossEntropyOp::getFloatOperands() {
  SmallVector<std::pair<StringRef, Value>> operands = {{"input", getInput()},
                                                       {"weight", getWeight()},
                                                       {"bias", getBias()},
                                                       {"gain", getGain()},
                                                       {"adapter_input", getAdapterInput()},
                                                       {"adapter_weight", getAdapterWeight()},
                                                       {"bypass", getBypass()}};
  llvm::erase_if(operands, [](const auto &named) { return !named.second; });
  return operands;
}

Operation *LinearCrossEntropyOp::augmentForward(OpBuilder &builder,
                                                function_ref<bool(Value)> isActive) {
  if (!getGradients().empty())
    return *this;
  SmallVector<StringRef> names;
  SmallVector<Type> types = {getLoss().getType()};
  for (auto [name, operand] : getFloatOperands()) {
    if (isActive(operand)) {
      names.push_back(name);
      types.push_back(tensorTypeOf(operand).clone(builder.getF32Type()));
    }
  }
  Properties properties = getProperties();
  properties.setWrt(builder.getStrArrayAttr(names));
  return LinearCrossEntropyOp::create(builder, getLoc(), types, getOperands(), properties);
}

LogicalResult LinearCrossEntropyOp::differentiate(Adjoints &adjoints) {
  if (failed(requireNoGradient(*this, adjoints, getGradients())))
    return failure();
  auto names = llvm::to_vector(getWrt().getAsValueRange<StringAttr>());
  for (auto [name, operand] : getFloatOperands()) {
    if (!adjoints.wants(operand))
      continue;
    auto *position = llvm::find(names, name);
    if (position == names.end())
      return emitOpError() << "does not form the gradient of '" << name << "'";
    emit<MulOp>(adjoints, operand, getGradients()[position - names.begin()],
                adjoints.lookup(getLoss()));
  }
  return success();
}
