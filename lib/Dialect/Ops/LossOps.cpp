// The rules of the ops in LossOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

LogicalResult LinearCrossEntropyOp::verify() {
  int64_t vocabulary = shapeOf(getWeight()).front();
  if (failed(verifyShape(*this, "weight", getWeight(), {vocabulary, featuresOf(getInput())})) ||
      failed(verifyShape(*this, "bias", getBias(), {vocabulary})) ||
      failed(verifyShape(*this, "gain", getGain(), {vocabulary})) ||
      failed(verifyShape(*this, "bypass", getBypass(), shapeOf(getInput()))) ||
      failed(verifyTablePart(*this, getWeight())))
    return failure();
  if (!getAdapterInput() != !getAdapterWeight())
    return emitOpError() << "needs both the input and the weight of an adapter, or neither";
  if (getAdapterInput() && failed(verifyShape(*this, "adapter's weight", getAdapterWeight(),
                                              {vocabulary, featuresOf(getAdapterInput())})))
    return failure();

  SmallVector<NamedType> candidates;
  for (auto [name, operand] : getFloatOperands()) {
    if (hasTokenDim(operand.getType()) && elementTypeOf(operand) != elementTypeOf(getInput()))
      return emitOpError() << "needs its " << name << " to have the input's element type";
    candidates.emplace_back(name, tensorTypeOf(operand).clone(Float32Type::get(getContext())));
  }
  return verifyGradients(*this, getWrt(), getGradients(), candidates);
}

//===----------------------------------------------------------------------===//
// Derivatives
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

//===----------------------------------------------------------------------===//
// Sharding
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
