#include "Reductions.h"
#include "Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace graft::importing {

static void requireTokensKept(ArrayRef<Label> loops, Roles roles) {
  if (!llvm::is_contained(loops, roles.query))
    return;
  if (roles.key != kNone && !llvm::is_contained(loops, roles.key))
    throw KeysAreQueries();
  refuseMixing();
}

template <typename Op>
static Element reduceBy(Graph &graph, const Element &element, ArrayRef<Label> loops,
                        const Space &space) {
  const Element computed = graph.compute(element);
  Labels order = chooseOrder(computed, loops, space.roles);
  Value input = graph.expand(computed, order, space);
  Shape shape(shapeOf(input));
  for (auto [size, label] : llvm::zip_equal(shape, order)) {
    if (!llvm::is_contained(loops, label))
      continue;
    size = 1;
    label = kNone;
  }
  return computedIn(graph.create<Op>(shape, input), order, space.roles);
}

Element reduceElement(Graph &graph, Operation *combiner, const Element &element,
                      ArrayRef<Label> loops, const Space &space) {
  const bool isTruth = combiner->getResult(0).getType().isInteger(1);
  const bool isLargest = isa<arith::MaximumFOp, arith::MaxNumFOp>(combiner) ||
                         (isTruth && isa<arith::OrIOp>(combiner));
  const bool isSmallest = isa<arith::MinimumFOp, arith::MinNumFOp>(combiner) ||
                          (isTruth && isa<arith::AndIOp>(combiner));
  if (!isLargest && !isSmallest && !isa<arith::AddFOp>(combiner))
    refuse("reduces by " + combiner->getName().getStringRef() +
           ", and not by a sum, a maximum or a minimum");
  if (element.getScalar() && (isLargest || isSmallest))
    return element;
  requireTokensKept(loops, space.roles);
  if (isLargest)
    return reduceBy<MaxOp>(graph, element, loops, space);
  if (!isSmallest)
    return reduceBy<SumOp>(graph, element, loops, space);

  // PyTorch's attention asks whether all keys are masked, but a token always sees itself.
  const auto *computed = element.as<Computed>();
  if (computed && computed->testsMask && llvm::is_contained(loops, space.roles.key))
    return Element::of(graph.builder.getBoolAttr(false));
  const Element negated = negateElement(graph, element, space.roles);
  return negateElement(graph, reduceBy<MaxOp>(graph, negated, loops, space), space.roles);
}

Element softmaxElement(Graph &graph, const Element &element, Label label, const Space &space) {
  requireTokensKept(label, space.roles);
  const Element computed = graph.compute(element);
  Labels order = chooseOrder(computed, label, space.roles);
  if (space.roles.key != kNone && space.roles.key != label)
    refuse("is a softmax of attention's scores, but not over their keys");
  llvm::erase(order, label);
  order.push_back(label);
  Value input = graph.expand(computed, order, space);
  return computedIn(graph.create<SoftmaxOp>(shapeOf(input), input), order, space.roles);
}

namespace {

/// Sorts the loops over features by which factors have them, and builds the op that fits.
class Contraction {
public:
  Contraction(Graph &graph, const Element &lhs, const Element &rhs, ArrayRef<Label> loops,
              const Space &space)
      : graph(graph), lhs(lhs), rhs(rhs), space(space) {
    // In the order of the factor that is harder to transpose.
    const bool isWeight = rhs.getRoles().isEmpty();
    for (Label label : llvm::concat<const Label>((isWeight ? rhs : lhs).labels,
                                                 (isWeight ? lhs : rhs).labels, loops)) {
      if (label < 0 || space.roles.has(label))
        continue;
      Labels &group = llvm::is_contained(loops, label) ? summed
                      : !rhs.variesAlong(label)        ? ofLhs
                      : !lhs.variesAlong(label)        ? ofRhs
                                                       : shared;
      if (!llvm::is_contained(group, label))
        group.push_back(label);
    }
  }

  /// `lhs` has the queries, and `rhs` the keys.
  Element buildScores() {
    if (!ofRhs.empty())
      throw KeysAreQueries();
    const Labels heads = joined(shared, ofLhs);
    Value scores = graph.create<ScoresOp>(
        {ShapedType::kDynamic, count(heads), space.sizeOf(space.roles.key)},
        group(lhs, {heads, summed}), group(rhs, {shared, summed}), graph.layers.getRows());
    return ungroup(scores, joined(heads, space.roles.key));
  }

  /// `lhs` has a weight for each query and key, and `rhs` the values.
  Element buildMix() {
    if (!summed.empty())
      refuse("sums over attention's keys and over features at once");
    const Labels heads = joined(shared, ofLhs);
    Value mixed = graph.create<MixOp>({ShapedType::kDynamic, count(heads), count(ofRhs)},
                                      group(lhs, {heads, {space.roles.key}}),
                                      group(rhs, {shared, ofRhs}), graph.layers.getRows());
    return ungroup(mixed, joined(heads, ofRhs));
  }

  /// Whether `lhs` is one vector for each token, and `rhs` a matrix.
  bool isMatmul() const {
    return lhs.getRoles().query != kNone && rhs.getRoles().isEmpty() && space.roles.key == kNone &&
           shared.empty() && ofLhs.empty() && !ofRhs.empty();
  }

  Element buildMatmul() {
    Value input = group(lhs, {summed});
    const Shape shape = {ShapedType::kDynamic, count(ofRhs)};
    auto *first = llvm::find_if(rhs.labels, [](Label label) { return label != kNone; });
    const bool isLinear = llvm::is_contained(ofRhs, *first);
    Value weight = isLinear ? group(rhs, {ofRhs, summed}) : group(rhs, {summed, ofRhs});
    Value result = isLinear ? buildLinear(graph.builder, input, weight)
                            : graph.create<MatmulOp>(shape, input, weight, /*addend=*/nullptr,
                                                     /*module=*/nullptr);
    graph.parameters.nameLayer(result.getDefiningOp(), weight);
    return ungroup(result, ofRhs);
  }

private:
  static Labels joined(ArrayRef<Label> front, ArrayRef<Label> back) {
    return llvm::to_vector_of<Label, 4>(llvm::concat<const Label>(front, back));
  }

  int64_t count(ArrayRef<Label> labels) const {
    return llvm::product_of(llvm::map_range(labels, [&](Label it) { return space.sizeOf(it); }));
  }

  /// The factor with its token dim, if it has one, and then a dim for each group of loops.
  Value group(const Element &factor, ArrayRef<Labels> groups) {
    Space own = space;
    Labels order;
    Shape shape;
    if (Label tokens = factor.getRoles().query; tokens != kNone) {
      own.roles.query = tokens;
      order.push_back(tokens);
      shape.push_back(ShapedType::kDynamic);
    }
    for (const Labels &labels : groups) {
      llvm::append_range(order, labels);
      shape.push_back(count(labels));
    }
    return graph.reshape(graph.expand(factor, order, own), shape);
  }

  Element ungroup(Value value, ArrayRef<Label> features) {
    const Labels order = joined(space.roles.query, features);
    const auto shape = llvm::map_to_vector(order, [&](Label it) { return space.sizeOf(it); });
    return computedIn(graph.reshape(value, shape), order, space.roles);
  }

  Graph &graph;
  const Element &lhs, &rhs;
  const Space &space;
  Labels summed, shared, ofLhs, ofRhs;
};

} // namespace

Element contractElements(Graph &graph, const Element &lhs, const Element &rhs,
                         ArrayRef<Label> loops, const Space &space) {
  const Roles roles = space.roles, left = lhs.getRoles(), right = rhs.getRoles();
  if (left.query != roles.query && right.query == roles.query)
    return contractElements(graph, rhs, lhs, loops, space);
  requireTokensKept(loops, roles);

  Contraction contraction(graph, lhs, rhs, loops, space);
  if (roles.key != kNone && left.query == roles.query && right.query == roles.key) {
    if (right.key != kNone || llvm::is_contained(loops, roles.key) != (left.key != kNone))
      refuseMixing();
    return left.key == kNone ? contraction.buildScores() : contraction.buildMix();
  }
  if (contraction.isMatmul())
    return contraction.buildMatmul();
  return reduceBy<SumOp>(graph, multiplyElements(graph, lhs, rhs, roles), loops, space);
}

} // namespace graft::importing
