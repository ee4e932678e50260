#include "Adapters.h"
#include "Raising/Raise.h"

#include "graft/Support/Layout.h"

namespace graft {
#define GEN_PASS_DEF_RESIZEVOCABULARYPASS
#include "graft/Transforms/Passes.h.inc"
} // namespace graft

using namespace mlir;
using namespace graft;
using func::FuncOp;

static RankedTensorType withDimSize(RankedTensorType type, int64_t dim, int64_t extent) {
  SmallVector<int64_t> shape(type.getShape());
  shape[dim] = extent;
  return type.clone(shape);
}

namespace {

class Resizer {
public:
  Resizer(ModuleOp module, int64_t size)
      : symbols(module), reads(collectParameterReads(module)), size(size) {}

  LogicalResult resize(FuncOp forward);

private:
  LogicalResult resizeParameter(Value read);
  LogicalResult resizeLogits(Value logits);

  SymbolTable symbols;
  ParameterReads reads;
  int64_t size;
  /// The ops that have taken the new size into account.
  DenseSet<Operation *> adapted;
  SetVector<ParameterOp> resized;
};

struct ResizeVocabularyPass : graft::impl::ResizeVocabularyPassBase<ResizeVocabularyPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) override {
    if (size < 1 || size > std::numeric_limits<int32_t>::max())
      return emitModuleError(module) << "a vocabulary cannot have " << size.getValue() << " tokens";
    FuncOp forward = getForward(module, getArgument());
    if (!forward)
      return failure();
    raiseLinears(module);
    if (failed(Resizer(module, size).resize(forward)))
      return failure();
    module->setDiscardableAttr(GraftDialect::VocabularyAttrHelper::getNameStr(),
                               Builder(module).getI64IntegerAttr(size));
    return success();
  }
};

} // namespace

LogicalResult Resizer::resizeParameter(Value read) {
  ParameterOp parameter = getReadParameter(read, symbols);
  if (!parameter || parameter.getTransposed() || shapeOf(read).empty())
    return emitError(read.getLoc())
           << "cannot resize the vocabulary: this is not a parameter with a row for each token";
  if (size > kMaxStaticElements / countStaticElements(shapeOf(read).drop_front()))
    return emitError(read.getLoc()) << "a vocabulary of " << size << " tokens is too large";
  parameter.setResized(true);
  setParameterType(parameter, reads[parameter], withDimSize(parameter.getTensorType(), 0, size));
  resized.insert(parameter);
  return success();
}

/// Follows them through the scales, biases and caps that come before the loss.
LogicalResult Resizer::resizeLogits(Value logits) {
  logits.setType(withDimSize(tensorTypeOf(logits), 1, size));
  for (Operation *user : logits.getUsers()) {
    if (isa<TokenLossOpInterface>(user) || !adapted.insert(user).second)
      continue;
    if (!isa<AddOp, SubOp, MulOp, DivOp, UnaryOp, CastOp>(user) ||
        shapeOf(user->getResult(0)).size() != 2)
      return user->emitOpError() << "takes the logits, so the vocabulary cannot be resized";
    for (Value operand : user->getOperands())
      if (!hasTokenDim(operand.getType()) && countStaticElements(shapeOf(operand)) > 1 &&
          failed(resizeParameter(operand)))
        return failure();
    if (failed(resizeLogits(user->getResult(0))))
      return failure();
  }
  return success();
}

LogicalResult Resizer::resize(FuncOp forward) {
  SmallVector<EmbeddingOp> embeddings = findTokenEmbeddings(forward);
  SetVector<Operation *> heads = findHeads(forward);
  if (embeddings.empty() || heads.empty())
    return emitError(forward.getLoc())
           << "cannot resize the vocabulary of a model without an embedding and a linear head";

  for (EmbeddingOp embedding : embeddings) {
    adapted.insert(embedding);
    if (failed(resizeParameter(embedding.getTable())))
      return failure();
  }
  for (Operation *op : heads) {
    auto head = cast<LinearOp>(op);
    adapted.insert(head);
    if (failed(resizeParameter(head.getWeight())) ||
        (head.getBias() && failed(resizeParameter(head.getBias()))) || failed(resizeLogits(head)))
      return failure();
  }
  for (ParameterOp parameter : resized)
    for (ReadOp read : reads[parameter])
      for (Operation *user : read->getUsers())
        if (!adapted.contains(user))
          return user->emitOpError() << "also uses " << parameter.getSymName()
                                     << ", so the vocabulary cannot be resized";
  return success();
}
