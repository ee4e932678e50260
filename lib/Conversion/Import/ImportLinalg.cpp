// Checks a function's signature, and puts the graph that `Importer` builds in its place.

#include "Importer.h"

#include "graft/Conversion/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

namespace graft {
#define GEN_PASS_DEF_IMPORTLINALGPASS
#include "graft/Conversion/Passes.h.inc"
} // namespace graft

using namespace mlir;

namespace graft::importing {

static func::FuncOp findEntry(ModuleOp module, StringRef name) {
  const auto candidates =
      llvm::filter_to_vector(module.getOps<func::FuncOp>(), [&](func::FuncOp it) {
        return name.empty() ? it.isPublic() : it.getName() == name;
      });
  if (!module.getOps<ParameterOp>().empty())
    emitError(module.getLoc()) << "this is a graph of Graft's already";
  else if (candidates.empty() && !name.empty())
    emitError(module.getLoc()) << "there is no function @" << name;
  else if (candidates.size() != 1)
    emitError(module.getLoc()) << "there are " << candidates.size()
                               << " public functions; name one with the option function";
  else if (func::FuncOp entry = candidates.front(); !entry.getBody().hasOneBlock())
    entry.emitError() << "must have a body of one block to be imported";
  else
    return entry;
  return nullptr;
}

static BlockArgument findTokens(func::FuncOp entry) {
  const auto integers = llvm::filter_to_vector(entry.getArguments(), [](BlockArgument argument) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    return type && type.getElementType().isInteger() && !argument.use_empty();
  });
  if (integers.size() != 1) {
    entry.emitError() << "must use one tensor of integers, the token ids, but uses "
                      << integers.size() << "; it takes no mask, positions or labels";
    return nullptr;
  }
  ArrayRef<int64_t> shape = shapeOf(integers.front());
  if (shape.empty() || llvm::any_of(shape.drop_back(), [](int64_t size) { return size != 1; }) ||
      (ShapedType::isStatic(shape.back()) && shape.back() < 2)) {
    entry.emitError() << "takes token ids of " << integers.front().getType()
                      << "; export it for one sequence of several tokens, and Graft will pack many";
    return nullptr;
  }
  return integers.front();
}

/// The first result, if it has the shape of the token ids and then a dim for the vocabulary.
static Value findLogits(func::FuncOp entry, Value tokens) {
  Operation *end = entry.front().getTerminator();
  auto type =
      end->getNumOperands() ? dyn_cast<RankedTensorType>(end->getOperand(0).getType()) : nullptr;
  if (type && type.getRank() >= 2 && isa<FloatType>(type.getElementType()) &&
      type.getShape().back() > 1 && type.getDimSize(type.getRank() - 2) == shapeOf(tokens).back() &&
      llvm::all_of(type.getShape().drop_back(2), [](int64_t size) { return size == 1; }))
    return end->getOperand(0);
  entry.emitError() << "must first return the logits of each token; Graft adds the loss";
  return nullptr;
}

/// Front ends compute a norm's mean twice, and patterns can only see that once it is one op.
static void removeRedundantOps(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, module);
  for (auto function : module.getOps<func::FuncOp>())
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(function.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
}

namespace {

struct ImportLinalgPass : graft::impl::ImportLinalgPassBase<ImportLinalgPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    func::FuncOp entry = findEntry(module, function);
    BlockArgument tokens = entry ? findTokens(entry) : nullptr;
    if (tokens)
      splitJoinedLoops(tokens);
    Value logits = tokens ? findLogits(entry, tokens) : nullptr;
    if (!logits)
      return failure();

    const int64_t vocabulary = shapeOf(logits).back();
    GraphBuilder layers(getContext(), vocabulary);
    Parameters parameters(layers);
    if (failed(parameters.nameArguments(entry.front(), *names)))
      return failure();
    Graph graph(layers, parameters, vocabulary);
    Value result = importLogits(graph, tokens, logits);
    if (!result)
      return failure();
    for (const std::string &name : llvm::concat<const std::string>(*trained, *frozen))
      if (!parameters.setTrained(name, !llvm::is_contained(frozen, name)))
        return emitError(entry.getLoc()) << "the function uses no weight '" << name << "'";
    const OwningOpRef<ModuleOp> imported = std::move(layers).finish(result);
    if (!imported || failed(parameters.finish(*imported)) || failed(saveWeights(parameters)))
      return failure();

    removeRedundantOps(*imported);
    module.getBodyRegion().takeBody(imported.get().getBodyRegion());
    module->setAttrs(imported.get()->getAttrDictionary());
    if (graph.maxPositions)
      getContext().getLoadedDialect<GraftDialect>()->getMaxPositionsAttrHelper().setAttr(
          module, Builder(module).getI64IntegerAttr(*graph.maxPositions));
    return success();
  }

  /// As `[tokens, vocabulary]`. Null after an error.
  static Value importLogits(Graph &graph, BlockArgument tokens, Value logits) {
    const auto classes = static_cast<Label>(shapeOf(logits).size() - 1);
    const Space space = {Shape(shapeOf(logits)), {.query = classes - 1}};
    try {
      const Element element = Importer(graph, tokens).run(logits);
      if (element.getRoles().query != space.roles.query || element.getRoles().key != kNone)
        refuse("must first return the logits of each token; Graft adds the loss");
      return graph.expand(element, {space.roles.query, classes}, space);
    } catch (const Refusal &refusal) {
      Operation *op = refusal.op ? refusal.op : tokens.getOwner()->getParentOp();
      Operation *located = op;
      while (isa<UnknownLoc>(located->getLoc()) && located->getParentOp())
        located = located->getParentOp();
      // Not the op's own `emitError`, which would print its whole body.
      emitError(located->getLoc())
          << "cannot import this " << op->getName() << ": it " << refusal.reason;
      return nullptr;
    }
  }

  LogicalResult saveWeights(const Parameters &parameters) {
    Location nowhere = UnknownLoc::get(&getContext());
    if (weights.empty()) {
      if (parameters.hasResources())
        emitWarning(nowhere)
            << "a graph holds no weights, so those that came as resources are left "
            << "out; weights=FILE.safetensors saves them";
      return success();
    }
    if (!parameters.hasResources())
      return emitError(nowhere) << "no weight came as a resource, so there is none to save";
    if (llvm::Error error = parameters.saveResources(weights))
      return emitError(nowhere) << "cannot save the weights: " << toString(std::move(error));
    return success();
  }
};

} // namespace
} // namespace graft::importing
