#include "OpRules.h"

#include "graft/Support/NamedDims.h"

using namespace mlir;
using namespace graft;

LogicalResult graft::verifyShape(Operation *op, StringRef name, Value value,
                                 ArrayRef<int64_t> expected) {
  if (!value || shapeOf(value) == expected)
    return success();
  return op->emitOpError() << "needs its " << name << " to be "
                           << tensorTypeOf(value).clone(expected) << ", not " << value.getType();
}

LogicalResult graft::verifyNamedDims(Operation *op, ArrayRef<TensorWithDims> tensors) {
  NamedDims dims;
  for (const auto &[name, value, letters] : tensors)
    if (value && failed(verifyShape(op, name, value, dims.expect(letters, shapeOf(value)))))
      return failure();
  return success();
}

SmallVector<NamedValue, 8> graft::keepPresent(ArrayRef<NamedValue> values) {
  return llvm::filter_to_vector<8>(values,
                                   [](const NamedValue &it) { return it.value != nullptr; });
}

Cost graft::countMatmuls(ValueRange matrices) {
  return {.flopsPerToken = 2 * llvm::sum_of(llvm::map_range(matrices, countElements))};
}

Cost graft::countWeightGrad(Value lhs, Value rhs) {
  return {.flopsPerToken = 2 * countElements(lhs) * countElements(rhs)};
}

LogicalResult graft::verifyAddend(Operation *op, Value addend) {
  Type expected = op->getResult(0).getType();
  if (!addend || addend.getType() == expected)
    return success();
  return op->emitOpError() << "needs its addend to be " << expected << ", not " << addend.getType();
}

LogicalResult graft::verifyStaticDim(Operation *op, Value value, int64_t dim) {
  if (dim >= tensorTypeOf(value).getRank())
    return op->emitOpError() << "has dim " << dim << ", which " << value.getType() << " lacks";
  if (tensorTypeOf(value).isDynamicDim(dim))
    return op->emitOpError() << "cannot work along the token dim, where rows are packed";
  return success();
}

LogicalResult graft::verifyGradients(Operation *op, ArrayAttr wrt, ValueRange gradients,
                                     ArrayRef<NamedValue> candidates, Type element) {
  if (wrt.size() != gradients.size())
    return op->emitOpError() << "names " << wrt.size() << " gradients, but has "
                             << gradients.size();
  for (auto [name, gradient] : llvm::zip(wrt.getAsValueRange<StringAttr>(), gradients)) {
    while (!candidates.empty() && candidates.front().name != name)
      candidates = candidates.drop_front();
    if (candidates.empty())
      return op->emitOpError() << "names '" << name
                               << "', which is unknown, repeated or out of order";
    RankedTensorType expected = tensorTypeOf(candidates.front().value);
    if (element)
      expected = expected.clone(element);
    // A gradient can be partial where its operand is not.
    if (withSharding(gradient.getType(), nullptr) != withSharding(expected, nullptr))
      return op->emitOpError() << "needs the gradient of '" << name << "' to be " << expected
                               << ", not " << gradient.getType();
    candidates = candidates.drop_front();
  }
  return success();
}

Wanted graft::findWanted(Adjoints &adjoints, ArrayRef<NamedValue> candidates) {
  SmallVector<StringRef> names;
  SmallVector<Value> operands;
  for (const auto &[name, operand] : candidates) {
    if (adjoints.wants(operand)) {
      names.push_back(name);
      operands.push_back(operand);
    }
  }
  return {adjoints.getBuilder().getStrArrayAttr(names), operands};
}

LogicalResult graft::requireNoGradient(Operation *op, Adjoints &adjoints, ValueRange sideResults) {
  if (llvm::any_of(sideResults, [&](Value result) { return adjoints.lookup(result); }))
    return op->emitOpError() << "has a derivative rule for its first result only";
  return success();
}

std::optional<int64_t> graft::findFirstIndex(Value value, int64_t dim, int64_t rank) {
  ShardingAttr sharding = shardingOf(value);
  if (!splitsDim(sharding) || sharding.getDim() != dim)
    return std::nullopt;
  return getParts(sharding)[rank].front();
}

void graft::addIfPresent(SmallVectorImpl<unsigned> &tensors, OperandRange optional) {
  if (!optional.empty())
    tensors.push_back(optional.getBeginOperandIndex());
}

void graft::addIfPresent(Factor &factor, OperandRange optional, int64_t dim) {
  if (!optional.empty())
    factor.dims.push_back({.tensor = optional.getBeginOperandIndex(), .dim = dim});
}

void graft::describeMap(ShardingRule &rule, ArrayRef<unsigned> multiplicands) {
  rule.addBroadcastFactors();
  rule.multiplicands.assign(multiplicands);
}

Factor &graft::addVocabulary(ShardingRule &rule, unsigned table) {
  Factor &vocabulary = rule.addFactor({{table, 0}});
  vocabulary.needsIntervals = true;
  vocabulary.preferredGranularity = kFeatureGranularity;
  return vocabulary;
}
