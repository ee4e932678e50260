// The rules of the ops in ShapeOps.td.

#include "OpRules.h"

#include <numeric>

using namespace mlir;
using namespace graft;

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

/// `part` must be a range of `whole` along `dim`.
static LogicalResult verifyRange(Operation *op, Value part, Value whole, int64_t dim,
                                 int64_t start) {
  if (failed(verifyStaticDim(op, whole, dim)) || failed(verifyStaticDim(op, part, dim)))
    return failure();
  Shape expected(shapeOf(whole));
  expected[dim] = shapeOf(part)[dim];
  if (shapeOf(part) != ArrayRef(expected) || start > shapeOf(whole)[dim] - expected[dim])
    return op->emitOpError() << "needs " << part.getType() << " to fit in " << whole.getType()
                             << " from " << start << " in dim " << dim;
  return success();
}

static LogicalResult verifyBroadcast(Operation *op, Value small, Value large) {
  if (broadcastShapes(shapeOf(small), shapeOf(large)) == Shape(shapeOf(large)))
    return success();
  return op->emitOpError() << "needs " << small.getType() << " to broadcast to " << large.getType();
}

LogicalResult ReshapeOp::verify() {
  if (hasTokenDim(getInput().getType()) != hasTokenDim(getType()) ||
      countStaticElements(shapeOf(getInput())) != countStaticElements(getType().getShape()))
    return emitOpError() << "must keep the token dim and the number of elements";
  return success();
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> shape = shapeOf(getInput());
  ArrayRef<int64_t> permutation = getPermutation();
  auto dims = llvm::seq(static_cast<int64_t>(shape.size()));
  if (!std::is_permutation(permutation.begin(), permutation.end(), dims.begin(), dims.end()))
    return emitOpError() << "needs a permutation of " << shape.size() << " dims";
  if (hasTokenDim(getInput().getType()) && permutation.front() != 0)
    return emitOpError() << "cannot move the token dim";
  Shape expected = llvm::map_to_vector<4>(permutation, [&](int64_t dim) { return shape[dim]; });
  return verifyShape(*this, "result", getResult(), expected);
}

LogicalResult SliceOp::verify() {
  return verifyRange(*this, getResult(), getInput(), getDim(), getStart());
}

LogicalResult PadOp::verify() {
  return verifyRange(*this, getInput(), getResult(), getDim(), getStart());
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return emitOpError() << "needs at least one input";
  int64_t end = 0;
  for (Value input : getInputs()) {
    if (failed(verifyRange(*this, input, getResult(), getDim(), end)))
      return failure();
    end += shapeOf(input)[getDim()];
  }
  if (end != getType().getDimSize(getDim()))
    return emitOpError() << "fills only " << end << " of dim " << getDim() << " of " << getType();
  return success();
}

LogicalResult BroadcastOp::verify() { return verifyBroadcast(*this, getInput(), getResult()); }

LogicalResult SumOp::verify() { return verifyBroadcast(*this, getResult(), getInput()); }

template <typename Op> static LogicalResult verifyKeepsTokens(Op op, StringRef action) {
  if (hasTokenDim(op.getInput().getType()) != hasTokenDim(op.getType()))
    return op.emitOpError() << "cannot " << action << " over the token dim, where rows are packed";
  return verifyBroadcast(op, op.getResult(), op.getInput());
}

LogicalResult MeanOp::verify() { return verifyKeepsTokens(*this, "average"); }
LogicalResult MaxOp::verify() { return verifyKeepsTokens(*this, "take the maximum"); }

//===----------------------------------------------------------------------===//
// Folds
//===----------------------------------------------------------------------===//

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) {
  if (auto constant = dyn_cast_or_null<DenseFPElementsAttr>(adaptor.getInput()))
    if (constant.getElementType().isF32())
      return constant.reshape(getType());
  if (auto inner = getInput().getDefiningOp<ReshapeOp>()) {
    getInputMutable().assign(inner.getInput());
    return getInput().getType() == getType() ? getInput() : getResult();
  }
  return foldTo(*this, getInput());
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  return llvm::is_sorted(getPermutation()) ? foldTo(*this, getInput()) : nullptr;
}

OpFoldResult ConcatOp::fold(FoldAdaptor) { return foldTo(*this, getInputs().front()); }
OpFoldResult SliceOp::fold(FoldAdaptor) { return foldTo(*this, getInput()); }
OpFoldResult PadOp::fold(FoldAdaptor) { return foldTo(*this, getInput()); }
OpFoldResult BroadcastOp::fold(FoldAdaptor) { return foldTo(*this, getInput()); }
OpFoldResult SumOp::fold(FoldAdaptor) { return foldTo(*this, getInput()); }
OpFoldResult MeanOp::fold(FoldAdaptor) { return foldTo(*this, getInput()); }
OpFoldResult MaxOp::fold(FoldAdaptor) { return foldTo(*this, getInput()); }

//===----------------------------------------------------------------------===//
// Derivatives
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

LogicalResult MaxOp::differentiate(Adjoints &adjoints) {
  ImplicitLocOpBuilder &builder = adjoints.getBuilder();
  Type wide = tensorTypeOf(getInput()).clone(builder.getF32Type());
  Type reduced = getType().clone(builder.getF32Type());
  // A maximum that was rounded might equal no element.
  Value largest = getResult();
  if (getType() != reduced)
    largest = MaxOp::create(builder, reduced, getInput());
  // An infinite maximum less itself is NaN, which is not positive either.
  Value gap = SubOp::create(builder, wide, largest, getInput());
  Value zero = buildScalar(builder, 0);
  Value ties = SelectOp::create(builder, wide, gap, zero, buildScalar(builder, 1));
  Value share = DivOp::create(builder, reduced, adjoints.lookup(getResult()),
                              SumOp::create(builder, reduced, ties));
  emit<MulOp>(adjoints, getInput(), ties, share);
  return success();
}

//===----------------------------------------------------------------------===//
// Sharding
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

/// The dims that are reduced stay whole, since the results of their parts do not add up.
static void describeKeptDims(ShardingRule &rule, ArrayRef<unsigned> multiplicands) {
  describeMap(rule, multiplicands);
  llvm::erase_if(rule.factors, [](const Factor &factor) { return factor.dims.size() == 1; });
}

void MeanOp::describeSharding(ShardingRule &rule) { describeKeptDims(rule, {0}); }
void MaxOp::describeSharding(ShardingRule &rule) { describeKeptDims(rule, {}); }
