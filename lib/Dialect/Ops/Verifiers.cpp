// The rules on shapes that ODS cannot state.

#include "graft/Dialect/Ops.h"
#include "graft/Dialect/Sharding.h"
#include "graft/Support/Formats.h"

using namespace mlir;
using namespace graft;

static constexpr int64_t kTokens = ShapedType::kDynamic;

/// An absent `value` passes.
static LogicalResult verifyShape(Operation *op, StringRef name, Value value,
                                 ArrayRef<int64_t> expected) {
  if (!value || shapeOf(value) == expected)
    return success();
  return op->emitOpError() << "needs its " << name << " to be "
                           << tensorTypeOf(value).clone(expected) << ", not " << value.getType();
}

static LogicalResult verifyAddend(Operation *op, Value addend) {
  Type expected = op->getResult(0).getType();
  if (!addend || addend.getType() == expected)
    return success();
  return op->emitOpError() << "needs its addend to be " << expected << ", not " << addend.getType();
}

using NamedType = std::pair<StringRef, Type>;

/// `wrt` must pick from `candidates` in order, and `gradients` must have the types of the picks.
static LogicalResult verifyGradients(Operation *op, ArrayAttr wrt, ValueRange gradients,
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

//===----------------------------------------------------------------------===//
// Elementwise ops
//===----------------------------------------------------------------------===//

template <typename Op> static LogicalResult verifyBinary(Op op) {
  std::optional<Shape> shape = broadcastShapes(shapeOf(op.getLhs()), shapeOf(op.getRhs()));
  if (!shape)
    return op.emitOpError() << "cannot broadcast " << op.getLhs().getType() << " with "
                            << op.getRhs().getType();
  return verifyShape(op, "result", op.getResult(), *shape);
}

LogicalResult AddOp::verify() { return verifyBinary(*this); }
LogicalResult SubOp::verify() { return verifyBinary(*this); }
LogicalResult MulOp::verify() { return verifyBinary(*this); }
LogicalResult DivOp::verify() { return verifyBinary(*this); }

LogicalResult graft::verifySameShapes(Operation *op) {
  ArrayRef<int64_t> expected = shapeOf(op->getOperand(0));
  for (Value operand : op->getOperands())
    if (failed(verifyShape(op, "operands", operand, expected)))
      return failure();
  for (Value result : op->getResults())
    if (failed(verifyShape(op, "result", result, expected)))
      return failure();
  return success();
}

//===----------------------------------------------------------------------===//
// Shape ops
//===----------------------------------------------------------------------===//

static LogicalResult verifyStaticDim(Operation *op, Value value, int64_t dim) {
  if (dim >= tensorTypeOf(value).getRank())
    return op->emitOpError() << "has dim " << dim << ", which " << value.getType() << " lacks";
  if (tensorTypeOf(value).isDynamicDim(dim))
    return op->emitOpError() << "cannot work along the token dim, where rows are packed";
  return success();
}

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

LogicalResult MeanOp::verify() {
  if (hasTokenDim(getInput().getType()) != hasTokenDim(getType()))
    return emitOpError() << "cannot average over the token dim, where rows are packed";
  return verifyBroadcast(*this, getResult(), getInput());
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static int64_t featuresOf(Value value) { return shapeOf(value).back(); }

LogicalResult LinearOp::verify() {
  int64_t out = featuresOf(getResult());
  return success(
      succeeded(verifyShape(*this, "weight", getWeight(), {out, featuresOf(getInput())})) &&
      succeeded(verifyShape(*this, "bias", getBias(), {out})) &&
      succeeded(verifyAddend(*this, getAddend())));
}

LogicalResult MatmulOp::verify() {
  if (failed(verifyAddend(*this, getAddend())))
    return failure();
  return verifyShape(*this, "weight", getWeight(),
                     {featuresOf(getInput()), featuresOf(getResult())});
}

LogicalResult WeightGradOp::verify() {
  return verifyShape(*this, "result", getResult(), {featuresOf(getLhs()), featuresOf(getRhs())});
}

LogicalResult SquaredNormsOp::verify() {
  if (failed(verifyStaticDim(*this, getWeight(), getDim())))
    return failure();
  ArrayRef<int64_t> shape = shapeOf(getWeight());
  int64_t rank = featuresOf(getLeft());
  return success(succeeded(verifyShape(*this, "left factor", getLeft(), {shape[0], rank})) &&
                 succeeded(verifyShape(*this, "right factor", getRight(), {rank, shape[1]})) &&
                 succeeded(verifyShape(*this, "result", getResult(), {shape[1 - getDim()]})));
}

template <typename Op> static LogicalResult verifyTablePart(Op op, Value table) {
  int64_t rows = shapeOf(table).front();
  int64_t entries = op.getEntries().value_or(rows);
  if (op.getFirstIndex().value_or(0) > entries - rows)
    return op.emitOpError() << "has " << rows << " rows from " << op.getFirstIndex().value_or(0)
                            << " of a table of only " << entries << " entries";
  return success();
}

template <typename Op> static LogicalResult verifyLookup(Op op, Value table, Value rows) {
  if (failed(verifyTablePart(op, table)))
    return failure();
  int64_t entries = op.getEntries().value_or(shapeOf(table).front());
  std::optional<int64_t> paddingIndex = op.getPaddingIndex();
  if (paddingIndex && *paddingIndex >= entries)
    return op->emitOpError() << "has padding index " << *paddingIndex << ", but only " << entries
                             << " entries";
  return verifyShape(op, "table", table, {shapeOf(table).front(), featuresOf(rows)});
}

LogicalResult QuantizeOp::verify() {
  auto element = cast<QuantizedType>(elementTypeOf(getResult()));
  if (element.getNested() != 0 || element.getBlock() % kCodesPerWord != 0)
    return emitOpError() << "needs a block that is a multiple of " << kCodesPerWord
                         << ", and no nested scales";
  return success();
}

LogicalResult EmbeddingOp::verify() { return verifyLookup(*this, getTable(), getResult()); }

LogicalResult EmbeddingGradOp::verify() { return verifyLookup(*this, getResult(), getGradient()); }

//===----------------------------------------------------------------------===//
// Norms
//===----------------------------------------------------------------------===//

template <typename Op> static LogicalResult verifyNorm(Op op) {
  if (shapeOf(op.getInput()).size() < 2)
    return op.emitOpError() << "cannot normalize over the token dim, where rows are packed";
  return verifyShape(op, "weight", op.getWeight(), {featuresOf(op.getInput())});
}

LogicalResult RmsNormOp::verify() { return verifyNorm(*this); }

LogicalResult LayerNormOp::verify() {
  if (failed(verifyNorm(*this)))
    return failure();
  return verifyShape(*this, "bias", getBias(), {featuresOf(getInput())});
}

LogicalResult RmsNormGradOp::verify() {
  return success(succeeded(verifyNorm(*this)) && succeeded(verifyAddend(*this, getAddend())));
}

LogicalResult LayerNormGradOp::verify() {
  return success(succeeded(verifyNorm(*this)) && succeeded(verifyAddend(*this, getAddend())));
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

LogicalResult RotaryTableOp::verify() {
  return verifyShape(*this, "results", getCos(), {kTokens, featuresOf(getFrequencies())});
}

LogicalResult RopeOp::verify() {
  int64_t headSize = featuresOf(getInput());
  if (headSize % 2 != 0)
    return emitOpError() << "needs an even head size, not " << headSize;
  return verifyShape(*this, "tables", getCos(),
                     {kTokens, std::min(featuresOf(getCos()), headSize / 2)});
}

template <typename Op> static LogicalResult verifyAttention(Op op) {
  int64_t heads = shapeOf(op.getQuery())[1];
  int64_t keyHeads = shapeOf(op.getKey())[1];
  int64_t firstHead = op.getFirstHead().value_or(0);
  std::optional<int64_t> group = op.getGroup();
  if (group ? (firstHead % *group + heads - 1) / *group + 1 != keyHeads : heads % keyHeads != 0)
    return op.emitOpError() << "cannot share " << keyHeads << " key-value heads among " << heads
                            << " query heads";
  if (failed(verifyShape(op, "key", op.getKey(), {kTokens, keyHeads, featuresOf(op.getQuery())})))
    return failure();
  return verifyShape(op, "logsumexp", op.getLogsumexp(), {kTokens, heads});
}

LogicalResult AttentionOp::verify() { return verifyAttention(*this); }

LogicalResult AttentionGradOp::verify() {
  if (failed(verifyAttention(*this)))
    return failure();
  return verifyGradients(*this, getWrt(), getGradients(),
                         {{"query", getQuery().getType()},
                          {"key", getKey().getType()},
                          {"value", getValue().getType()}});
}

//===----------------------------------------------------------------------===//
// Loss and optimizer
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

LogicalResult GlobalNormOp::verify() {
  if (getInputs().empty())
    return emitOpError() << "needs at least one input";
  return success();
}
