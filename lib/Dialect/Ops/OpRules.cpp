#include "OpRules.h"

using namespace mlir;
using namespace graft;

LogicalResult graft::verifyShape(Operation *op, StringRef name, Value value,
                                 ArrayRef<int64_t> expected) {
  if (!value || shapeOf(value) == expected)
    return success();
  return op->emitOpError() << "needs its " << name << " to be "
                           << tensorTypeOf(value).clone(expected) << ", not " << value.getType();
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
                                     ArrayRef<NamedType> candidates) {
  if (wrt.size() != gradients.size())
    return op->emitOpError() << "names " << wrt.size() << " gradients, but has "
                             << gradients.size();
  for (auto [name, gradient] : llvm::zip(wrt.getAsValueRange<StringAttr>(), gradients)) {
    while (!candidates.empty() && candidates.front().first != name)
      candidates = candidates.drop_front();
    if (candidates.empty())
      return op->emitOpError() << "names '" << name
                               << "', which is unknown, repeated or out of order";
    // A gradient can be pending where its operand is not.
    if (withSharding(gradient.getType(), nullptr) !=
        withSharding(candidates.front().second, nullptr))
      return op->emitOpError() << "needs the gradient of '" << name << "' to be "
                               << candidates.front().second << ", not " << gradient.getType();
    candidates = candidates.drop_front();
  }
  return success();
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
