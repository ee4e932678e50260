// Imports a structured op by its indexing maps and its body, so named and generic ops are alike.

#include "Arithmetic.h"
#include "Importer.h"
#include "Reductions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace graft::importing {

/// Its ops are evaluated recursively.
static constexpr size_t kLargestBody = 512;

namespace {

/// The body of `nest` over a box of its iterations: `space`, from `starts` on. A value is evaluated
/// only if it is needed, so checks of bounds and the place of a maximum cost nothing.
class Body {
public:
  Body(Importer &importer, linalg::LinalgOp nest, Space space, Shape starts)
      : importer(importer), graph(importer.graph), nest(nest), space(std::move(space)),
        starts(std::move(starts)) {}

  Element evaluate(Value value) {
    if (auto found = values.find(value); found != values.end())
      return found->second;
    Operation *op = value.getDefiningOp();
    Element element;
    if (!nest->isAncestor(value.getParentRegion()->getParentOp()))
      element = importer.get(value);
    else if (!op)
      element = readOperand(*nest.getMatchingOpOperand(cast<BlockArgument>(value)));
    else
      element = atOp(graph, op, [&] { return evaluateResult(cast<OpResult>(value)); });
    return values[value] = std::move(element);
  }

private:
  Index indexOf(Label loop) const {
    return {space.sizes[loop] == 1 ? kNone : loop, {.start = starts[loop]}};
  }

  Element readOperand(OpOperand &operand) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      return importer.get(operand.get());
    SmallVector<Index, 4> indices;
    for (AffineExpr index : nest.getMatchingIndexingMap(&operand).getResults()) {
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        indices.push_back(indexOf(static_cast<Label>(loop.getPosition())));
      else if (auto constant = dyn_cast<AffineConstantExpr>(index))
        indices.push_back({.indices = {.start = constant.getValue()}});
      else
        refuse("has an index that is more than one loop's counter, as a convolution has");
    }
    return importer.gather(operand.get(), indices, space);
  }

  Element evaluateResult(OpResult result) {
    if (auto index = dyn_cast<linalg::IndexOp>(result.getOwner()))
      return count(static_cast<Label>(index.getDim()));
    if (auto choice = dyn_cast<scf::IfOp>(result.getOwner()))
      return choose(choice, result.getResultNumber());
    return importer.importScalar(result.getOwner(), [&](Value it) { return evaluate(it); }, space);
  }

  Element count(Label loop) {
    constexpr int64_t kLongestCount = int64_t{1} << 22;
    if (space.roles.has(loop))
      return Element::of(loop == space.roles.query ? Counter{.query = 1} : Counter{.key = 1},
                         space.roles);
    Known counts = {{space.sizeOf(loop)}, {}};
    if (counts.shape.front() > kLongestCount)
      refuse("counts to more than " + Twine(kLongestCount));
    for (int64_t index = 0; index < counts.shape.front(); ++index)
      counts.values.push_back(graph.builder.getIndexAttr(starts[loop] + index));
    return Element::of(std::move(counts), {loop});
  }

  /// StableHLO writes a concatenation as a choice by one loop's counter.
  Element choose(scf::IfOp choice, unsigned result) {
    auto branchOf = [&](Attribute truth) {
      return (numberOf(truth) != 0 ? choice.thenYield() : choice.elseYield()).getOperand(result);
    };
    const Element condition = evaluate(choice.getCondition());
    if (condition.getScalar())
      return evaluate(branchOf(condition.getScalar()));
    if (!condition.getRoles().isEmpty())
      refuseMixing();
    const auto *known = condition.as<Known>();
    if (!known || known->shape.size() != 1 || condition.variesAlong(kLength))
      refuse("chooses by something other than one loop's counter");

    const Label loop = condition.labels.front();
    SmallVector<Element, 2> parts;
    Shape sizes;
    for (ArrayRef<Attribute> rest = known->values; !rest.empty();) {
      const size_t size = rest.take_while([&](Attribute it) { return it == rest.front(); }).size();
      Body part(importer, nest, space, starts);
      part.starts[loop] += std::ssize(known->values) - std::ssize(rest);
      part.space.sizes[loop] = sizes.emplace_back(size);
      parts.push_back(part.evaluate(branchOf(rest.front())));
      rest = rest.drop_front(size);
    }
    return graph.join(parts, sizes, loop, space);
  }

  Importer &importer;
  Graph &graph;
  linalg::LinalgOp nest;
  Space space;
  Shape starts;
  DenseMap<Value, Element> values;
};

} // namespace

static Label loopAlong(AffineMap map, Label dim) {
  auto loop = dim == kNone ? nullptr : dyn_cast<AffineDimExpr>(map.getResult(dim));
  return loop ? static_cast<Label>(loop.getPosition()) : kNone;
}

/// The loop whose counter `index` seems to be. The lookup itself checks that it is.
static Label loopBehind(Value index) {
  // A dynamic dim is broadcast if its size is 1.
  while (auto guarded = index.getDefiningOp<arith::SelectOp>())
    index = guarded.getFalseValue();
  auto counter = index.getDefiningOp<linalg::IndexOp>();
  return counter ? static_cast<Label>(counter.getDim()) : kNone;
}

/// Finds the loops along which the nest reads tokens.
static Roles findRoles(Importer &importer, linalg::LinalgOp nest) {
  Roles ofScores;
  SetVector<Label> loops;
  auto note = [&](Value tensor, function_ref<Label(Label)> loopOf) {
    if (!importer.dependsOnTokens(tensor) ||
        nest->isAncestor(tensor.getParentRegion()->getParentOp()))
      return;
    const auto [query, key] = importer.get(tensor).getRoles();
    for (Label dim : {query, key})
      if (dim != kNone)
        loops.insert(loopOf(dim));
    if (query != kNone && key != kNone)
      ofScores = {loopOf(query), loopOf(key)};
  };
  for (OpOperand &operand : nest->getOpOperands())
    if (nest.payloadUsesValueFromOperand(&operand))
      note(operand.get(),
           [&](Label dim) { return loopAlong(nest.getMatchingIndexingMap(&operand), dim); });
  nest->walk([&](tensor::ExtractOp extract) {
    note(extract.getTensor(), [&](Label dim) { return loopBehind(extract.getIndices()[dim]); });
  });

  if (loops.contains(kNone) || loops.size() > 2)
    refuseMixing();
  if (!ofScores.isEmpty() || loops.empty())
    return ofScores;
  if (loops.size() == 1)
    return {.query = loops[0]};
  return importer.orient(nest, std::min(loops[0], loops[1]), std::max(loops[0], loops[1]));
}

/// Whether `value` of the body uses a result's running value.
static bool usesRunningValue(linalg::LinalgOp nest, Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    if (Operation *op = sources[next].getDefiningOp(); op && nest->isProperAncestor(op))
      op->walk([&](Operation *nested) { sources.insert_range(nested->getOperands()); });
  }
  return llvm::any_of(nest.getRegionOutputArgs(), [&](Value it) { return sources.contains(it); });
}

static Element importReduction(Graph &graph, Body &body, linalg::LinalgOp nest, OpOperand &init,
                               ArrayRef<Label> loops, const Space &space) {
  Value running = nest.getMatchingBlockArgument(&init);
  Operation *combiner = nest.getMatchingYieldValue(&init)->get().getDefiningOp();
  Value term;
  if (combiner && combiner->getNumOperands() == 2 &&
      llvm::is_contained(combiner->getOperands(), running))
    term = combiner->getOperand(combiner->getOperand(0) == running ? 1 : 0);
  if (!term || usesRunningValue(nest, term))
    refuse("reduces by something other than a sum, a maximum or a minimum");

  auto product = isa<arith::AddFOp>(combiner) ? term.getDefiningOp<arith::MulFOp>() : nullptr;
  const Element reduced = product
                              ? contractElements(graph, body.evaluate(product.getLhs()),
                                                 body.evaluate(product.getRhs()), loops, space)
                              : reduceElement(graph, combiner, body.evaluate(term), loops, space);
  return applyArithmetic(graph, combiner, {reduced, body.evaluate(running)}, space.roles);
}

Element importLoopNest(Importer &importer, OpResult result, Roles roles) {
  auto nest = cast<linalg::LinalgOp>(result.getOwner());
  size_t ops = 0;
  nest->walk([&](Operation *) { ++ops; });
  if (ops > kLargestBody)
    refuse("has more than " + Twine(kLargestBody) + " ops in its body");
  OpOperand &init = *nest.getDpsInitOperand(result.getResultNumber());
  const AffineMap map = nest.getMatchingIndexingMap(&init);
  Space space = {Shape(nest.getStaticLoopRanges()),
                 importer.dependsOnTokens(result)
                     ? findRoles(importer, nest)
                     : Roles{loopAlong(map, roles.query), loopAlong(map, roles.key)}};

  Labels dims(space.sizes.size(), kNone), reduced;
  for (auto [place, size] : llvm::enumerate(shapeOf(result))) {
    const auto dim = static_cast<Label>(place);
    const Label loop = loopAlong(map, dim);
    if (loop == kNone ? size != 1 : std::exchange(dims[loop], dim) != kNone)
      refuse("writes only a part of its result");
  }
  for (auto [loop, size] : llvm::enumerate(space.sizes))
    if (dims[loop] == kNone && size != 1)
      reduced.push_back(static_cast<Label>(loop));

  Body body(importer, nest, space, Shape(space.sizes.size(), 0));
  const Element element = reduced.empty()
                              ? body.evaluate(nest.getMatchingYieldValue(&init)->get())
                              : importReduction(importer.graph, body, nest, init, reduced, space);
  return element.relabel(dims);
}

} // namespace graft::importing
