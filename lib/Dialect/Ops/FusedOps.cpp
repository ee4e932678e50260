// The rules of the ops in FusedOps.td.

#include "OpRules.h"

using namespace mlir;
using namespace graft;

static Value findOperandOf(int64_t result, ArrayRef<int64_t> owners, OperandRange operands) {
  const int64_t *owner = llvm::find(owners, result);
  return owner == owners.end() ? nullptr : operands[owner - owners.begin()];
}

Value JointMatmulOp::getBiasOf(int64_t result) {
  return findOperandOf(result, getBiased(), getBiases());
}

Value JointMatmulOp::getAddendOf(int64_t result) {
  return findOperandOf(result, getAdded(), getAddends());
}

SmallVector<Value, 2> JointMatmulOp::getOverwritableOperands(unsigned resultIndex) {
  return {getAddendOf(resultIndex)};
}

static bool listsResults(ArrayRef<int64_t> owners, size_t operands, int64_t results) {
  return owners.size() == operands &&
         std::ranges::adjacent_find(owners, std::greater_equal()) == owners.end() &&
         (owners.empty() || (owners.front() >= 0 && owners.back() < results));
}

static LogicalResult verifyCounts(JointMatmulOp op) {
  int64_t results = op.getNumResults();
  if (results == 0 || std::ssize(op.getTerms()) != results || std::ssize(op.getScales()) != results)
    return op.emitOpError() << "needs a result, and for each a count of terms and a scale";
  int64_t terms = std::ssize(op.getInputs());
  auto isCount = [&](int64_t count) { return count >= 1 && count <= terms; };
  if (!llvm::all_of(op.getTerms(), isCount) || llvm::sum_of(op.getTerms()) != terms ||
      std::ssize(op.getWeights()) != terms)
    return op.emitOpError() << "needs a term for each result, and an input and a weight for each";
  if (!listsResults(op.getBiased(), op.getBiases().size(), results) ||
      !listsResults(op.getAdded(), op.getAddends().size(), results))
    return op.emitOpError() << "needs the result of each bias and addend, in order";
  auto isFinite = [](FloatAttr scale) { return scale.getValue().isFinite(); };
  if (!llvm::all_of(op.getScales().getAsRange<FloatAttr>(), isFinite))
    return op.emitOpError() << "needs finite scales";
  return success();
}

LogicalResult JointMatmulOp::verify() {
  if (failed(verifyCounts(*this)))
    return failure();
  Type element = elementTypeOf(getResult(0));
  if (!llvm::all_of(llvm::concat<Value>(getInputs(), getSums()),
                    [&](Value value) { return elementTypeOf(value) == element; }))
    return emitOpError() << "needs all inputs and results to be of " << element;

  int64_t term = 0;
  for (OpResult sum : getSums()) {
    int64_t index = sum.getResultNumber();
    int64_t outputs = shapeOf(sum)[1];
    for (int64_t end = term + getTerms()[index]; term < end; ++term) {
      int64_t depth = shapeOf(getInputs()[term])[1];
      Shape expected = getTransposed() ? Shape{outputs, depth} : Shape{depth, outputs};
      Value weight = getWeights()[term];
      if (shapeOf(weight) != ArrayRef(expected))
        return emitOpError() << "needs weight " << term << " to be "
                             << tensorTypeOf(weight).clone(expected) << ", not "
                             << weight.getType();
    }
    Value bias = getBiasOf(index);
    Value addend = getAddendOf(index);
    if ((bias && shapeOf(bias)[0] != outputs) || (addend && addend.getType() != sum.getType()))
      return emitOpError() << "needs the bias and addend of result " << index << " to fit "
                           << sum.getType();
  }
  return success();
}

OperandRange JointMatmulOp::getMatmulWeights() { return getWeights(); }
bool JointMatmulOp::transposesWeights() { return getTransposed(); }
Cost JointMatmulOp::getCost() { return countMatmuls(getWeights()); }

SmallVector<StringAttr, 1> JointMatmulOp::getModulePaths() {
  return llvm::to_vector<1>(getModules().getAsRange<StringAttr>());
}
